/* A view's self weights and calls, grouped by object, thread, CPU, process or rank. */
#pragma once

#include "ctl/analysis/view.h"

enum kp_group_key {
	KP_BY_OBJECT,
	KP_BY_THREAD,
	KP_BY_CPU,
	KP_BY_PROCESS,
	KP_BY_RANK,
};

#define KP_GROUP_KEY_CHOICES "object|thread|cpu|process|rank"

struct kp_group_entry {
	uint32_t group; /* an index into the view's array for the key, or a CPU or rank number */
	uint32_t function;
	uint64_t calls;
	struct kp_weight self;
};

struct kp_group_total {
	uint32_t group;
	uint64_t calls;
	struct kp_weight self;
	const struct kp_group_entry *entries; /* by descending self weight */
	size_t entry_count;
};

struct kp_grouping {
	enum kp_group_key kind;
	bool has_calls;                /* calls are not recorded per thread or CPU */
	struct kp_group_total *groups; /* CPUs and ranks by number, others by descending weight */
	struct kp_group_entry *entries;
	size_t group_count, entry_count;
};

struct kp_grouping kp_view_group_by(const struct kp_view *view, enum kp_group_key kind);
void kp_grouping_release(struct kp_grouping *grouping);

/* The distribution of one function over ranks. A rank that never ran it counts as 0. */
struct kp_rank_spread {
	uint64_t min, max, sum; /* self weight */
	uint64_t min_calls, max_calls;
	uint32_t max_rank;
	uint32_t rank_count; /* ranks that ran the function */
};

/* Returns an array indexed by function, for the caller to free; nullptr for fewer than 2 ranks. */
struct kp_rank_spread *kp_view_compute_rank_spread(const struct kp_view *view, size_t *rank_count);
