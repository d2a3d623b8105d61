#include "ctl/analysis/sort.h"

#include <stdlib.h>
#include <string.h>

#include "ctl/base/memory.h"
#include "lib/base/table.h"

struct sort_entry {
	uint64_t key;
	uint64_t index;
};

#define SORT_ENTRY_LAYOUT KP_ROW_LAYOUT(struct sort_entry, index)

static uint64_t read_key(const char *element, const struct kp_sort_key *key)
{
	const void *field = element + key->offset;
	const uint64_t value = key->size == 4 ? *(const uint32_t *)field : *(const uint64_t *)field;

	return key->is_descending ? ~value : value;
}

/*
 * Most functions of a large program have zero weight, which descending keys map to UINT64_MAX.
 * Those elements bypass the sort and go to the end.
 */
static void sort_by_key(uint32_t *order, size_t count, const char *elements, size_t size,
			const struct kp_sort_key *key)
{
	KP_TABLE(struct sort_entry) entries = { 0 };
	size_t max_key_count = 0;

	if (!kp_table_reserve(&entries.rows, SORT_ENTRY_LAYOUT, count))
		kp_check_alloc(nullptr);
	for (size_t i = 0; i < count; i++) {
		const struct sort_entry row = { read_key(elements + order[i] * size, key),
						order[i] };

		if (row.key == UINT64_MAX)
			order[max_key_count++] = order[i];
		else
			entries.at[entries.count++] = row;
	}
	if (!kp_table_sort(&entries.rows, SORT_ENTRY_LAYOUT))
		kp_check_alloc(nullptr);
	memmove(order + entries.count, order, max_key_count * sizeof(*order));
	for (size_t i = 0; i < entries.count; i++)
		order[i] = (uint32_t)entries.at[i].index;
	kp_table_release(&entries.rows, SORT_ENTRY_LAYOUT);
}

uint32_t *kp_sort_indexes(const void *array, size_t count, size_t size,
			  const struct kp_sort_key *keys)
{
	uint32_t *order = kp_xrealloc(nullptr, count, sizeof(*order));
	size_t key_count = 0;

	for (uint32_t i = 0; i < count; i++)
		order[i] = i;
	while (keys[key_count].size != 0)
		key_count++;
	while (key_count-- > 0)
		sort_by_key(order, count, array, size, &keys[key_count]);
	return order;
}

/* Follows each cycle in place, because the page faults of a copy would cost more. */
void kp_permute(void *array, size_t count, size_t size, uint32_t *order)
{
	char *elements = array, *first = kp_xcalloc(1, size);

	for (uint32_t start = 0; start < count; start++) {
		uint32_t index = start;

		if (order[start] == start)
			continue;
		memcpy(first, elements + start * size, size);
		for (uint32_t next; (next = order[index]) != start; index = next) {
			memcpy(elements + index * size, elements + next * size, size);
			order[index] = index;
		}
		memcpy(elements + index * size, first, size);
		order[index] = index;
	}
	free(first);
	free(order);
}
