/* The sorted rows and the cursor of `top`. A listing outlives the views it is built from. */
#pragma once

#include "ctl/analysis/view.h"

/* In the order of KP_SORT_CHOICES and of the columns. */
enum kp_top_sort {
	KP_SORT_SELF,
	KP_SORT_TOTAL,
	KP_SORT_CALLS,
	KP_SORT_PER_CALL,
	KP_SORT_NAME,
};

#define KP_SORT_CHOICES "self|total|calls|per-call|name"

/* In display order. */
enum kp_top_role {
	KP_ROLE_CALLER,
	KP_ROLE_FUNCTION,
	KP_ROLE_CALLEE,
};

/* A caller or callee row has the values of the edge, and no self weight. */
struct kp_top_row {
	const struct kp_view_function *function;
	enum kp_top_role role;
	bool has_calls;
	uint64_t self, total, calls;
};

/* Identifies a function across views. A zeroed key matches none. */
struct kp_function_key {
	char *name;
	char *object;
	uint64_t address;
};

/* Zero-initialize. */
struct kp_listing {
	enum kp_top_sort sort;
	char filter[64];                 /* a case-insensitive substring of the name */
	struct kp_function_key expanded; /* if set, list only its callers and callees */

	struct kp_top_row *rows;
	size_t count;
	size_t cursor;
	size_t first_visible;
	struct kp_function_key selected; /* the cursor tracks it across rebuilds */
	enum kp_top_role selected_role;
};

/* Rows point into `view`. Call this after any change of view, sort order or filter. */
void kp_listing_rebuild(struct kp_listing *listing, const struct kp_view *view);

/* Clamps to the first and last row. */
void kp_listing_move_cursor(struct kp_listing *listing, const struct kp_view *view, long rows);

/* Expand shows the edges of the function under the cursor; collapse shows all functions. */
void kp_listing_expand(struct kp_listing *listing, const struct kp_view *view);
void kp_listing_collapse(struct kp_listing *listing, const struct kp_view *view);

/* Sorts the rows and moves the cursor to the first. */
void kp_listing_sort(struct kp_listing *listing, const struct kp_view *view, enum kp_top_sort sort);

void kp_listing_release(struct kp_listing *listing);

/* Returns 0 if there are no calls. */
static inline double kp_top_row_get_per_call(const struct kp_top_row *row)
{
	return row->calls ? (double)row->total / (double)row->calls : 0;
}
