#include "ctl/analysis/rows.h"

#include <stdlib.h>
#include <string.h>

#include "ctl/base/memory.h"

void *kp_find_or_add_row(struct kp_table *table, struct kp_row_layout layout, const void *row)
{
	const kp_id id = kp_table_intern(table, layout, row);

	return kp_check_alloc(id == KP_NONE ? nullptr
					    : (char *)table->at + (size_t)id * layout.size);
}

void *kp_detach_rows(struct kp_table *table, struct kp_row_layout layout, size_t *count)
{
	void *rows = kp_xrealloc(nullptr, table->count, layout.size);

	*count = table->count;
	if (table->count != 0)
		memcpy(rows, table->at, *count * layout.size);
	kp_table_release(table, layout);
	return rows;
}

uint32_t *kp_alloc_index_map(size_t count)
{
	return memset(kp_xrealloc(nullptr, count, sizeof(uint32_t)), 0xff,
		      count * sizeof(uint32_t));
}
