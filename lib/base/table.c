#include "lib/base/table.h"

#include <string.h>

#include "lib/base/allocator.h"

#define INITIAL_CAPACITY 8U
#define MAX_ROWS (1U << 30)

struct kp_slot {
	uint32_t hash;
	uint32_t row; /* its id + 1; 0 is an empty slot */
};

static uint64_t mix_hash(uint64_t hash, uint64_t word)
{
	const unsigned __int128 product = (unsigned __int128)(hash ^ word) * 0x9e3779b97f4a7c15ULL;

	return (uint64_t)product ^ (uint64_t)(product >> 64);
}

uint64_t kp_hash_bytes(const void *bytes, size_t size, uint64_t seed)
{
	const uint8_t *next = bytes;
	uint64_t hash = seed + size;
	uint64_t word;

	for (; size >= sizeof word; size -= sizeof word, next += sizeof word) {
		memcpy(&word, next, sizeof word);
		hash = mix_hash(hash, word);
	}
	if (size != 0 && next != bytes) { /* One load that overlaps the last word gives the same. */
		memcpy(&word, next + size - sizeof word, sizeof word);
		return mix_hash(hash, word >> 8 * (sizeof word - size));
	}
	for (word = 0; size > 0; size--)
		word = word << 8 | next[size - 1];
	return mix_hash(hash, word);
}

/* The seed varies with ASLR, so no file can be built to collide. */
static uint32_t hash_key(const void *key, struct kp_row_layout layout)
{
	return (uint32_t)kp_hash_bytes(key, layout.key_size, (uintptr_t)kp_table_intern);
}

static uint8_t *get_row(const struct kp_table *table, struct kp_row_layout layout, kp_id id)
{
	return (uint8_t *)table->at + (size_t)id * layout.size;
}

/* Keys are so short that this is faster than calling memcmp. */
static bool is_same_key(const uint8_t *a, const uint8_t *b, struct kp_row_layout layout)
{
	for (size_t at = 0; at < layout.key_size; at += sizeof(uint32_t))
		if (__builtin_memcmp(a + at, b + at, sizeof(uint32_t)) != 0)
			return false;
	return true;
}

/* Returns the slot that holds the key, or the empty one where it belongs. */
static struct kp_slot *find_slot(const struct kp_table *table, struct kp_row_layout layout,
				 const void *key, uint32_t hash)
{
	for (uint32_t position = hash;; position++) {
		struct kp_slot *slot = &table->slots[position & (table->slot_count - 1)];

		if (slot->row == 0 ||
		    (slot->hash == hash &&
		     is_same_key(get_row(table, layout, slot->row - 1), key, layout)))
			return slot;
	}
}

static void drop_index(struct kp_table *table)
{
	kp_memory_free(table->slots, table->slot_count * sizeof *table->slots);
	table->slots = nullptr;
	table->slot_count = 0;
}

static bool grow_index(struct kp_table *table)
{
	uint32_t count = KP_MAX(table->slot_count, 2 * INITIAL_CAPACITY);

	while (count / 2 <= table->count || count / 2 < table->capacity)
		count *= 2;

	struct kp_slot *slots = kp_memory_allocate(count * sizeof *slots);

	if (!slots)
		return false;
	for (uint32_t old = 0; old < table->slot_count; old++) {
		uint32_t position = table->slots[old].hash;

		if (table->slots[old].row == 0)
			continue;
		while (slots[position & (count - 1)].row != 0)
			position++;
		slots[position & (count - 1)] = table->slots[old];
	}
	drop_index(table);
	table->slots = slots;
	table->slot_count = count;
	return true;
}

/* Makes the index cover all rows, with capacity for one more. */
static bool update_index(struct kp_table *table, struct kp_row_layout layout)
{
	if (table->slot_count / 2 <= table->count && !grow_index(table))
		return false;
	for (; table->indexed < table->count; table->indexed++) {
		const uint8_t *row = get_row(table, layout, table->indexed);
		const uint32_t hash = hash_key(row, layout);
		struct kp_slot *slot = find_slot(table, layout, row, hash);

		if (slot->row == 0)
			*slot = (struct kp_slot){ hash, table->indexed + 1 };
	}
	return true;
}

bool kp_table_reserve(struct kp_table *table, struct kp_row_layout layout, size_t count)
{
	const size_t capacity = KP_MAX(count, KP_MAX(2 * table->capacity, INITIAL_CAPACITY));

	if (count <= table->capacity)
		return true;
	if (capacity >= MAX_ROWS)
		return false;

	void *rows = kp_memory_resize(table->at, (size_t)table->capacity * layout.size,
				      capacity * layout.size);

	if (!rows)
		return false;
	table->at = rows;
	table->capacity = (uint32_t)capacity;
	return true;
}

kp_id kp_table_append(struct kp_table *table, struct kp_row_layout layout, const void *row)
{
	if (table->count == table->capacity && !kp_table_reserve(table, layout, table->count + 1))
		return KP_NONE;
	memcpy(get_row(table, layout, table->count), row, layout.size);
	return table->count++;
}

kp_id kp_table_intern(struct kp_table *table, struct kp_row_layout layout, const void *row)
{
	if ((table->indexed < table->count || table->count >= table->slot_count / 2) &&
	    !update_index(table, layout))
		return KP_NONE;

	const uint32_t hash = hash_key(row, layout);
	struct kp_slot *slot = find_slot(table, layout, row, hash);

	if (slot->row == 0 && kp_table_append(table, layout, row) != KP_NONE)
		*slot = (struct kp_slot){ hash, ++table->indexed };
	return slot->row - 1;
}

kp_id kp_table_find(struct kp_table *table, struct kp_row_layout layout, const void *key)
{
	if (table->count == 0 || (table->indexed < table->count && !update_index(table, layout)))
		return KP_NONE;
	return find_slot(table, layout, key, hash_key(key, layout))->row - 1;
}

void kp_table_prefetch(const struct kp_table *table, struct kp_row_layout layout, const void *key)
{
	if (table->slots)
		__builtin_prefetch(&table->slots[hash_key(key, layout) & (table->slot_count - 1)]);
}

static uint64_t get_sort_key(const struct kp_table *table, struct kp_row_layout layout, kp_id id)
{
	uint64_t key;

	memcpy(&key, get_row(table, layout, id), sizeof key);
	return key;
}

/* Faster than calling memcpy for short rows. A sortable row's size is a multiple of 8. */
static void copy_row(uint8_t *to, const uint8_t *from, struct kp_row_layout layout)
{
	for (size_t at = 0; at < layout.size; at += sizeof(uint64_t))
		__builtin_memcpy(to + at, from + at, sizeof(uint64_t));
}

/* One pass of a counting sort. `offsets` is scratch memory for `mask` + 2 elements. */
static void sort_by_digit(const struct kp_table *from, struct kp_table *to,
			  struct kp_row_layout layout, unsigned shift, uint32_t mask,
			  uint32_t *offsets)
{
	memset(offsets, 0, (mask + 2) * sizeof *offsets);
	for (kp_id id = 0; id < from->count; id++)
		offsets[(get_sort_key(from, layout, id) >> shift & mask) + 1]++;
	for (uint32_t digit = 1; digit <= mask; digit++)
		offsets[digit] += offsets[digit - 1];
	for (kp_id id = 0; id < from->count; id++)
		copy_row(get_row(to, layout,
				 offsets[get_sort_key(from, layout, id) >> shift & mask]++),
			 get_row(from, layout, id), layout);
}

/* An LSD radix sort over the bits in which keys differ, since qsort may call malloc. */
bool kp_table_sort(struct kp_table *table, struct kp_row_layout layout)
{
	constexpr uint32_t digit_mask = (1U << 11) - 1;
	constexpr size_t offsets_size = (digit_mask + 2) * sizeof(uint32_t);
	uint64_t differing_bits = 0;
	bool is_sorted = true;

	for (kp_id id = 1; id < table->count; id++) {
		const uint64_t key = get_sort_key(table, layout, id);
		const uint64_t previous_key = get_sort_key(table, layout, id - 1);

		differing_bits |= key ^ previous_key;
		is_sorted &= previous_key <= key;
	}
	if (is_sorted)
		return true;
	uint32_t *offsets = kp_memory_allocate(offsets_size);
	struct kp_table scratch = { .at = kp_memory_allocate((size_t)table->count * layout.size),
				    .count = table->count,
				    .capacity = table->count };

	drop_index(table);
	table->indexed = 0;
	while (offsets && scratch.at && differing_bits != 0) {
		const unsigned shift = (unsigned)__builtin_ctzll(differing_bits);
		const struct kp_table unsorted = *table;

		sort_by_digit(&unsorted, &scratch, layout, shift, digit_mask, offsets);
		*table = scratch;
		scratch = unsorted;
		differing_bits &= ~((uint64_t)digit_mask << shift);
	}
	kp_table_release(&scratch, layout);
	kp_memory_free(offsets, offsets_size);
	return differing_bits == 0;
}

void kp_table_release(struct kp_table *table, struct kp_row_layout layout)
{
	drop_index(table);
	kp_memory_free(table->at, (size_t)table->capacity * layout.size);
	*table = (struct kp_table){ 0 };
}
