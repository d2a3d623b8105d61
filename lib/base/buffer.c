#include "lib/base/buffer.h"

#include <string.h>

#include "lib/base/allocator.h"

#define INITIAL_CAPACITY 2048

uint8_t *kp_buffer_reserve(struct kp_buffer *buffer, size_t size)
{
	if (buffer->out_of_memory)
		return nullptr;
	if (buffer->bytes && size <= buffer->capacity - buffer->size)
		return buffer->bytes + buffer->size;

	const size_t doubled = KP_MAX(2 * buffer->capacity, INITIAL_CAPACITY);
	const size_t capacity = KP_MAX(buffer->size + size, doubled);
	uint8_t *bytes = kp_memory_resize(buffer->bytes, buffer->capacity, capacity);

	if (!bytes) {
		buffer->out_of_memory = true;
		return nullptr;
	}
	buffer->bytes = bytes;
	buffer->capacity = capacity;
	return bytes + buffer->size;
}

void kp_buffer_append(struct kp_buffer *buffer, const void *bytes, size_t size)
{
	uint8_t *destination = kp_buffer_reserve(buffer, size);

	if (!destination)
		return;
	memcpy(destination, bytes, size);
	buffer->size += size;
}

void kp_buffer_release(struct kp_buffer *buffer)
{
	kp_memory_free(buffer->bytes, buffer->capacity);
	*buffer = (struct kp_buffer){ 0 };
}
