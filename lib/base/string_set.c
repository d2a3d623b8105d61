#include "lib/base/string_set.h"

#include <string.h>

#include "lib/base/allocator.h"

#define STRING_LAYOUT KP_ROW_LAYOUT(struct kp_string, length)
#define INITIAL_CHUNK_BYTES 1024U
#define CHUNK_MAX_BYTES (1U << 20)

struct kp_string_chunk {
	struct kp_string_chunk *previous;
	size_t size; /* with this header, as is `used` */
	size_t used;
};

static bool reserve_bytes(struct kp_string_set *strings, size_t byte_count)
{
	struct kp_string_chunk *current = strings->current;

	if (current && byte_count <= current->size - current->used)
		return true;
	const size_t default_size =
		current ? KP_MIN(2 * current->size, CHUNK_MAX_BYTES) : INITIAL_CHUNK_BYTES;
	const size_t size = KP_MAX(default_size, sizeof *current + byte_count);
	struct kp_string_chunk *chunk = kp_memory_allocate(size);

	if (!chunk)
		return false;
	*chunk = (struct kp_string_chunk){ current, size, sizeof *chunk };
	strings->current = chunk;
	return true;
}

static struct kp_string make_key_row(const char *text, size_t length)
{
	return (struct kp_string){ .hash = kp_hash_bytes(text, length,
							 (uintptr_t)kp_string_set_add),
				   .length = (uint32_t)length };
}

kp_id kp_string_set_add(struct kp_string_set *strings, const char *text, size_t length)
{
	if (!reserve_bytes(strings, length + 1))
		return KP_NONE;
	for (struct kp_string key_row = make_key_row(text, length);; key_row.collision_index++) {
		const kp_id id = kp_table_intern(&strings->index.rows, STRING_LAYOUT, &key_row);

		if (id == KP_NONE)
			return id;

		struct kp_string *row = &strings->index.at[id];

		if (!row->text) {
			row->text = memcpy((char *)strings->current + strings->current->used, text,
					   length);
			strings->current->used += length + 1;
		}
		if (row->length == length && memcmp(row->text, text, length) == 0)
			return id;
	}
}

void kp_string_set_prefetch(const struct kp_string_set *strings, const char *text)
{
	const struct kp_string key_row = make_key_row(text, strlen(text));

	kp_table_prefetch(&strings->index.rows, STRING_LAYOUT, &key_row);
}

void kp_string_set_reserve(struct kp_string_set *strings, size_t extra_count)
{
	kp_table_reserve(&strings->index.rows, STRING_LAYOUT, strings->index.count + extra_count);
}

void kp_string_set_release(struct kp_string_set *strings)
{
	while (strings->current) {
		struct kp_string_chunk *chunk = strings->current;

		strings->current = chunk->previous;
		kp_memory_free(chunk, chunk->size);
	}
	kp_table_release(&strings->index.rows, STRING_LAYOUT);
}
