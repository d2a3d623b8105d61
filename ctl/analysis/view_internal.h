/* The passes of kp_view_create(), in execution order, and their helpers. */
#pragma once

#include "ctl/analysis/rows.h"
#include "ctl/analysis/sort.h"
#include "ctl/analysis/view.h"
#include "ctl/base/memory.h"
#include "gmon/model/profile.h"

/* Objects and functions, with their self weights and calls. */
void kp_view_add_functions(struct kp_view *view);

/* Whether the view's metric was sampled during all counted calls. */
bool kp_samples_cover_calls(const struct kp_view *view);

void kp_view_add_processes(struct kp_view *view);

/* Threads, the call tree, edges and inclusive weights. */
void kp_view_add_stacks(struct kp_view *view);

/* Also sorts the edges and merges duplicates. */
void kp_view_sort_functions(struct kp_view *view);
void kp_view_add_lines(struct kp_view *view);

/* The title, the source, the losses and the notes. */
void kp_view_describe(struct kp_view *view);

/* Returns the view's thread index for each profile thread id. The caller frees the array. */
uint32_t *kp_view_add_threads(struct kp_view *view);

/* Transfers ownership of an allocated string to the view. */
const char *kp_view_own_string(struct kp_view *view, char *string);

const char *kp_view_demangle(struct kp_view *view, const char *symbol);

static inline void kp_add_weight(struct kp_weight *sum, struct kp_weight weight)
{
	sum->value += weight.value;
	sum->samples += weight.samples;
}

/* Declares `row` and iterates it over the profile's `bins` or `stacks` of the view's metric. */
#define KP_FOR_EACH_ROW(row, view, table)                                                 \
	for (const typeof(*(view)->profile->table.at) *(row) = (view)->profile->table.at; \
	     (row) != (view)->profile->table.at + (view)->profile->table.count; (row)++)  \
		if ((row)->metric == (view)->metric_id)
