/*
 * The per-function difference of two views. Functions are matched by name, because addresses and
 * file names differ between builds. Compiler clones are merged into their base function.
 */
#pragma once

#include "ctl/analysis/view.h"

enum kp_diff_side {
	KP_BEFORE,
	KP_AFTER,
	KP_SIDE_COUNT,
};

struct kp_diff_entry {
	char *name;
	struct kp_weight self[KP_SIDE_COUNT];
	uint64_t calls[KP_SIDE_COUNT];
	bool has_calls[KP_SIDE_COUNT]; /* also true if absent from a profile that has call counts */
	bool is_present[KP_SIDE_COUNT];
};

struct kp_diff {
	const struct kp_view *views[KP_SIDE_COUNT];
	const char *per; /* the function whose call count divides all values, or nullptr */
	uint64_t units[KP_SIDE_COUNT]; /* its call count, or 1 */
	struct kp_diff_entry total;
	struct kp_diff_entry *entries;
	size_t count;
};

/* One value on both sides, divided by kp_diff.units. */
struct kp_delta {
	double before, after;
	bool is_known;
	bool is_significant; /* weights: over two standard errors; calls: over PER_UNIT_MARGIN */
};

struct kp_diff kp_diff_views(const struct kp_view *before, const struct kp_view *after);
void kp_diff_release(struct kp_diff *diff);

/* Matches the full name, or a C++ name without parameters if unambiguous; else nullptr. */
const struct kp_diff_entry *kp_diff_find_entry(const struct kp_diff *diff, const char *name);

/* Sorts significant deltas first, largest first. Set diff->units beforehand. */
void kp_diff_sort(struct kp_diff *diff);

struct kp_delta kp_diff_get_self_delta(const struct kp_diff *diff,
				       const struct kp_diff_entry *entry);
struct kp_delta kp_diff_get_calls_delta(const struct kp_diff *diff,
					const struct kp_diff_entry *entry);
struct kp_delta kp_diff_get_per_call_delta(const struct kp_diff *diff,
					   const struct kp_diff_entry *entry);

/* Such as "called more often, slower per call" or "new". The caller frees it. */
char *kp_diff_get_verdict(const struct kp_diff *diff, const struct kp_diff_entry *entry);
