/* A growing array of rows with a hash index over each row's leading bytes, its key. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "include/annotations.h"

/* A row's position in its table. IDs are dense and stable; an add invalidates row pointers. */
typedef uint32_t kp_id;
#define KP_NONE UINT32_MAX

struct kp_slot;

/* All zeros is an empty table. */
struct kp_table {
	void *at;
	uint32_t count;
	uint32_t capacity;
	struct kp_slot *slots;
	uint32_t slot_count;
	uint32_t indexed; /* rows from here on were appended and are not in `slots` yet */
};

/* Read as table.at[id] for id < table.count; pass &table.rows to the functions below. */
#define KP_TABLE(type)                    \
	union {                           \
		struct {                  \
			typeof(type) *at; \
			uint32_t count;   \
		};                        \
		struct kp_table rows;     \
	}

/* A key has no padding, and its size is a multiple of 4. */
struct kp_row_layout {
	uint32_t size;
	uint32_t key_size;
};

/* The layout of a row whose key is all that lies before `first_value`. */
#define KP_ROW_LAYOUT(type, first_value) \
	((struct kp_row_layout){ sizeof(type), offsetof(type, first_value) })

/* Returns the row that has `row`'s key, adding a copy of `row` if none has; KP_NONE: no memory. */
kp_id kp_table_intern(struct kp_table *table, struct kp_row_layout layout, const void *row);

/* Adds a row without looking for its key, which is cheaper. KP_NONE: no memory. */
kp_id kp_table_append(struct kp_table *table, struct kp_row_layout layout, const void *row);

/* Reserves capacity for `count` rows in total. False: no memory. */
bool kp_table_reserve(struct kp_table *table, struct kp_row_layout layout, size_t count);

/* Returns the row that has this key, or KP_NONE. */
kp_id kp_table_find(struct kp_table *table, struct kp_row_layout layout, const void *key);

/* A hint that this key will soon be looked for. In a large table each lookup misses the cache. */
void kp_table_prefetch(const struct kp_table *table, struct kp_row_layout layout, const void *key);

/* A stable sort by each row's leading uint64_t. False: no memory. */
bool kp_table_sort(struct kp_table *table, struct kp_row_layout layout);

void kp_table_release(struct kp_table *table, struct kp_row_layout layout);

uint64_t kp_hash_bytes(const void *bytes, size_t size, uint64_t seed);
