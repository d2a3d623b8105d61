#include "ctl/export/protobuf.h"

#include <string.h>

#include "ctl/base/memory.h"

static constexpr int MAX_VARINT_SIZE = 10;
static constexpr int WITH_GZIP_HEADER = 16;
static constexpr int ZLIB_MEMORY_LEVEL = 8;

enum wire_type : unsigned {
	WIRE_VARINT = 0,
	WIRE_BYTES = 2,
};

void kp_protobuf_add_varint(struct kp_buffer *array, uint64_t value)
{
	uint8_t *next = kp_check_alloc(kp_buffer_reserve(array, MAX_VARINT_SIZE));

	for (; value >= 0x80; value >>= 7)
		*next++ = (uint8_t)(value | 0x80);
	*next++ = (uint8_t)value;
	array->size = (size_t)(next - array->bytes);
}

void kp_protobuf_add_uint(struct kp_buffer *message, unsigned field, uint64_t value)
{
	kp_protobuf_add_varint(message, field << 3 | WIRE_VARINT);
	kp_protobuf_add_varint(message, value);
}

static void add_bytes(struct kp_buffer *message, unsigned field, const void *bytes, size_t size)
{
	kp_protobuf_add_varint(message, field << 3 | WIRE_BYTES);
	kp_protobuf_add_varint(message, size);
	if (size == 0)
		return;
	memcpy(kp_check_alloc(kp_buffer_reserve(message, size)), bytes, size);
	message->size += size;
}

void kp_protobuf_add_string(struct kp_buffer *message, unsigned field, const char *text)
{
	add_bytes(message, field, text, strlen(text));
}

void kp_protobuf_add_message(struct kp_buffer *message, unsigned field, struct kp_buffer *inner)
{
	add_bytes(message, field, inner->bytes, inner->size);
	inner->size = 0;
}

void kp_gzip_begin(z_stream *gzip)
{
	*gzip = (z_stream){ 0 };
	if (deflateInit2(gzip, Z_BEST_SPEED, Z_DEFLATED, MAX_WBITS + WITH_GZIP_HEADER,
			 ZLIB_MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
		kp_check_alloc(nullptr);
}

void kp_gzip_write(z_stream *gzip, struct kp_buffer *message, bool is_last, FILE *out)
{
	unsigned char compressed[16 * 1024];

	gzip->next_in = message->bytes;
	gzip->avail_in = (uInt)message->size;
	do {
		gzip->next_out = compressed;
		gzip->avail_out = sizeof(compressed);
		deflate(gzip, is_last ? Z_FINISH : Z_NO_FLUSH);
		fwrite(compressed, 1, sizeof(compressed) - gzip->avail_out, out);
	} while (gzip->avail_out == 0);
	message->size = 0;
	if (is_last)
		deflateEnd(gzip);
}
