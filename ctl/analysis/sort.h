/* Stable radix sort by unsigned fields. qsort_r is too slow for reports on 100,000 functions. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct kp_sort_key {
	size_t offset;
	size_t size; /* 4 or 8; 0 ends a list of keys */
	bool is_descending;
};

#define KP_SORT_KEY(array, field, is_descending) \
	{ offsetof(typeof(*(array)), field), sizeof((array)->field), is_descending }
#define KP_ASCENDING(array, field) KP_SORT_KEY(array, field, false)
#define KP_DESCENDING(array, field) KP_SORT_KEY(array, field, true)

/* Returns the elements' indexes in sorted order, for the caller to free. Later keys break ties. */
uint32_t *kp_sort_indexes(const void *array, size_t count, size_t size,
			  const struct kp_sort_key *keys);

/* Moves array[order[i]] to array[i], and frees `order`. */
void kp_permute(void *array, size_t count, size_t size, uint32_t *order);

#define KP_SORT_INDEXES(array, count, ...)              \
	kp_sort_indexes(array, count, sizeof(*(array)), \
			(const struct kp_sort_key[]){ __VA_ARGS__, {} })
#define KP_SORT(array, count, ...) \
	kp_permute(array, count, sizeof(*(array)), KP_SORT_INDEXES(array, count, __VA_ARGS__))
