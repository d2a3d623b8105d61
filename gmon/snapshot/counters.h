/*
 * One quick pass over all of a segment's counters, which is the instant that a snapshot shows and
 * that a reset starts from. Private to gmon/.
 */
#pragma once

#include "gmon/snapshot/generations.h"

/* An arc, a bin or a stack that counted something in the window. */
struct kp_counter_reading {
	kp_ref ref;
	uint32_t kind;           /* enum kp_record_kind */
	struct kp_weight weight; /* an arc's calls are in `weight` */
};

struct kp_segment_counters {
	struct kp_segment_view view; /* the part that was read */
	KP_TABLE(struct kp_counter_reading) readings;
	KP_TABLE(struct kp_cpu) cpus; /* their `process` is not set */
	struct kp_generation_window generations;

	uint64_t cpu_ns;
	uint64_t unsampled_ns;
	uint64_t window_start_ns; /* 0 if it starts with the segment */
	uint64_t read_at_ns;
};

/* Arguments are as in kp_snapshot_since; `baseline` may be nullptr. Always release `counters`. */
int kp_read_counters(struct kp_segment_counters *counters, struct kp_segment_view view,
		     unsigned flags, struct kp_baseline *baseline, const char **error_message);

void kp_counters_release(struct kp_segment_counters *counters);
