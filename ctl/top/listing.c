#include "ctl/top/listing.h"

#include <stdlib.h>
#include <string.h>

#include "ctl/base/memory.h"

#define DESCENDING(a, b) (((a) < (b)) - ((a) > (b)))

static void clear_key(struct kp_function_key *key)
{
	free(key->name);
	free(key->object);
	*key = (struct kp_function_key){ 0 };
}

static void set_key(struct kp_function_key *key, const struct kp_view *view,
		    const struct kp_view_function *function)
{
	clear_key(key);
	key->name = kp_xstrdup(function->name);
	key->object = kp_xstrdup(view->objects[function->object].path);
	key->address = function->address;
}

static bool key_matches(const struct kp_function_key *key, const struct kp_view *view,
			const struct kp_view_function *function)
{
	return key->name && key->address == function->address &&
	       strcmp(key->name, function->name) == 0 &&
	       strcmp(key->object, view->objects[function->object].path) == 0;
}

static int compare_by(const struct kp_top_row *a, const struct kp_top_row *b, enum kp_top_sort sort)
{
	switch (sort) {
	case KP_SORT_SELF:
		return DESCENDING(a->self, b->self);
	case KP_SORT_TOTAL:
		return DESCENDING(a->total, b->total);
	case KP_SORT_CALLS:
		return DESCENDING(a->calls, b->calls);
	case KP_SORT_PER_CALL:
		return DESCENDING(kp_top_row_get_per_call(a), kp_top_row_get_per_call(b));
	default:
		return strcasecmp(a->function->name, b->function->name);
	}
}

static int compare_rows(const void *left, const void *right, void *sort)
{
	const struct kp_top_row *a = left, *b = right;

	if (a->role != b->role)
		return a->role < b->role ? -1 : 1;

	int order = compare_by(a, b, *(const enum kp_top_sort *)sort);

	for (enum kp_top_sort next = KP_SORT_SELF; order == 0 && next <= KP_SORT_NAME; next++)
		order = compare_by(a, b, next);
	return order;
}

static void add_function(struct kp_listing *listing, const struct kp_view_function *function)
{
	*KP_APPEND(listing->rows, listing->count) = (struct kp_top_row){
		.function = function,
		.role = KP_ROLE_FUNCTION,
		.has_calls = function->has_calls,
		.self = function->self.value,
		.total = function->total.value,
		.calls = function->calls,
	};
}

static void add_edge(struct kp_listing *listing, const struct kp_view *view,
		     const struct kp_view_edge *edge, enum kp_top_role role)
{
	*KP_APPEND(listing->rows, listing->count) = (struct kp_top_row){
		.function = &view->functions[role == KP_ROLE_CALLER ? edge->caller : edge->callee],
		.role = role,
		.has_calls = view->functions[edge->callee].has_calls,
		.total = edge->sampled.value,
		.calls = edge->calls,
	};
}

static void add_function_and_edges(struct kp_listing *listing, const struct kp_view *view,
				   size_t function)
{
	add_function(listing, &view->functions[function]);
	for (size_t i = 0; i < view->edge_count; i++) {
		if (view->edges[i].callee == function)
			add_edge(listing, view, &view->edges[i], KP_ROLE_CALLER);
		if (view->edges[i].caller == function)
			add_edge(listing, view, &view->edges[i], KP_ROLE_CALLEE);
	}
}

static void add_rows(struct kp_listing *listing, const struct kp_view *view)
{
	for (size_t i = 0; i < view->function_count; i++) {
		const struct kp_view_function *function = &view->functions[i];

		if (key_matches(&listing->expanded, view, function))
			add_function_and_edges(listing, view, i);
		else if (!listing->expanded.name && strcasestr(function->name, listing->filter))
			add_function(listing, function);
	}
}

static void restore_cursor(struct kp_listing *listing, const struct kp_view *view)
{
	for (size_t i = 0; i < listing->count; i++)
		if (listing->rows[i].role == listing->selected_role &&
		    key_matches(&listing->selected, view, listing->rows[i].function))
			listing->cursor = i;
	listing->cursor = KP_MIN(listing->cursor, listing->count - 1);
}

void kp_listing_rebuild(struct kp_listing *listing, const struct kp_view *view)
{
	free(listing->rows);
	listing->rows = nullptr;
	listing->count = 0;
	add_rows(listing, view);
	if (!listing->rows) {
		listing->cursor = 0;
		return;
	}
	qsort_r(listing->rows, listing->count, sizeof(*listing->rows), compare_rows,
		&listing->sort);
	restore_cursor(listing, view);
}

void kp_listing_move_cursor(struct kp_listing *listing, const struct kp_view *view, long rows)
{
	if (listing->count == 0)
		return;

	const long requested = KP_MAX((long)listing->cursor + rows, 0);

	listing->cursor = KP_MIN((size_t)requested, listing->count - 1);
	listing->selected_role = listing->rows[listing->cursor].role;
	set_key(&listing->selected, view, listing->rows[listing->cursor].function);
	/* A cursor on row 0 does not track its function, so the top rows stay visible. */
	if (listing->cursor == 0)
		clear_key(&listing->selected);
}

void kp_listing_expand(struct kp_listing *listing, const struct kp_view *view)
{
	if (listing->count == 0)
		return;
	set_key(&listing->expanded, view, listing->rows[listing->cursor].function);
	set_key(&listing->selected, view, listing->rows[listing->cursor].function);
	listing->selected_role = KP_ROLE_FUNCTION;
	listing->first_visible = 0;
	kp_listing_rebuild(listing, view);
}

void kp_listing_collapse(struct kp_listing *listing, const struct kp_view *view)
{
	clear_key(&listing->selected);
	listing->selected = listing->expanded;
	listing->selected_role = KP_ROLE_FUNCTION;
	listing->expanded = (struct kp_function_key){ 0 };
	listing->cursor = 0;
	kp_listing_rebuild(listing, view);
}

void kp_listing_sort(struct kp_listing *listing, const struct kp_view *view, enum kp_top_sort sort)
{
	clear_key(&listing->selected);
	listing->sort = sort;
	listing->cursor = 0;
	kp_listing_rebuild(listing, view);
}

void kp_listing_release(struct kp_listing *listing)
{
	clear_key(&listing->expanded);
	clear_key(&listing->selected);
	free(listing->rows);
}
