/* The values that a pass over a segment subtracts from its counters. Private to gmon/. */
#pragma once

#include "gmon/snapshot/records.h"

/* Selects the segment's own baselines, or a reader's private ones. */
struct kp_baseline_access {
	struct kp_segment_view view;
	uint32_t resets;
	bool prepares_reset;
	struct kp_baseline *start; /* nullptr selects the segment's own */
	struct kp_baseline *next;  /* set together with `start` */
	bool out_of_memory;
};

/* Returns the value at the start of the window. `baselines` is a pair in the segment. */
uint64_t kp_get_baseline(const struct kp_baseline_access *access,
			 const _Atomic uint64_t baselines[2]);

/* Stores the value at the start of the next window, if this pass starts one. */
void kp_set_next_baseline(struct kp_baseline_access *access, _Atomic uint64_t baselines[2],
			  uint64_t value);
