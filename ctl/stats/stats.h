/* The output of `kgmonctl stats`. */
#pragma once

#include "ctl/output/properties.h"
#include "ctl/perf/counters.h"
#include "ctl/target/target.h"

/* `target` is the source of `profile`, or nullptr for a file. */
void kp_print_profile_stats(struct kp_properties *properties, const struct kp_profile *profile,
			    const struct kp_target *target);

/* The total size of the target's segments, and its limit. */
void kp_print_memory_usage(struct kp_properties *properties, const struct kp_target *target);

struct kp_counter_stats {
	bool is_window; /* otherwise `software` has the totals since process start */
	struct kp_counts software;
	struct kp_counts window;
};

/* Counts for `window_ns`, or reads the totals since process start if that is 0. */
struct kp_counter_stats kp_measure_counters(struct kp_target *target, uint64_t window_ns);
void kp_print_counter_stats(struct kp_properties *properties, const struct kp_counter_stats *stats,
			    pid_t pid);
