/*
 * Polls a target. A window starts at a private baseline, so the poller changes nothing in the
 * target, and resets by other readers do not affect it.
 */
#pragma once

#include "ctl/analysis/view.h"
#include "ctl/perf/counters.h"
#include "ctl/target/source.h"

struct kp_poller {
	struct kp_target *target;
	struct kp_view *view;    /* nullptr until the first kp_poller_read */
	uint64_t window_ns;      /* duration of the view; 0 if it is cumulative */
	struct kp_counts counts; /* since the previous poll, in either mode */

	/* Private. */
	struct kp_counters *counters; /* nullptr if the process had already exited */
	struct kp_counts counter_totals;
	struct kp_symbolizer *symbolizer;
	struct kp_profile *profile;
	struct kp_target_baseline baseline;
	uint64_t window_start_ns;
};

/* Starts the first window. Call kp_poller_close even if this fails. */
[[nodiscard]] bool kp_poller_open(struct kp_poller *poller, struct kp_target *target,
				  struct kp_error *error);

/* Replaces the view with the window since the last poll, or the profile since the last reset. */
[[nodiscard]] bool kp_poller_read(struct kp_poller *poller, bool is_cumulative,
				  struct kp_error *error);

void kp_poller_close(struct kp_poller *poller);
