/* Wrappers for kp_table that exit when out of memory. */
#pragma once

#include "lib/base/table.h"

/* Returns the row that has `row`'s key, adding a copy of `row` if none has. */
void *kp_find_or_add_row(struct kp_table *table, struct kp_row_layout layout, const void *row);

/* Releases the table and returns its rows as an array, which the caller frees. */
void *kp_detach_rows(struct kp_table *table, struct kp_row_layout layout, size_t *count);

/* Returns `count` elements set to KP_NONE, which the caller frees. */
uint32_t *kp_alloc_index_map(size_t count);
