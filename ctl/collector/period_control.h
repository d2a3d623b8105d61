/*
 * Opens the sampling events on a collector's threads, and chooses the period of a clock.
 *
 * An inherited event cannot be changed, so a new period means new events on every thread. It also
 * starts each new thread at the beginning of a period: the thread's last, partial period is never
 * sampled, and a thread shorter than a period is not sampled at all. So while threads are short,
 * the default period shrinks to a small fraction of their mean CPU time.
 */
#pragma once

#include <stdint.h>

struct kp_collector;
struct kp_tracee;
struct kp_tracee_thread;

struct kp_period_control {
	uint64_t period_ns; /* before dithering */
	uint64_t next_change_ns;
	uint64_t next_dither_ns;
	uint64_t full_rate_until_ns; /* the latest of all tracees; a new segment inherits it */
	/* Both are halved together, so they describe the recent past. */
	double new_thread_count;
	double sampled_ns;
	bool has_unsampled_threads;
	bool is_full_rate;
};

struct kp_thread_events {
	bool is_sampled;       /* it has, or certainly inherited, the current events */
	uint64_t open_ns;      /* when they were opened on it, until its next fork; otherwise 0 */
	uint64_t *primary_ids; /* per ring buffer, the event whose samples count; or nullptr */
};

/* Opens events on the threads that lack them. Returns 0 or a negative errno. */
[[nodiscard]] int kp_sample_new_threads(struct kp_collector *collector);

/* Closes the sampling events of all threads, and reads their last records. */
void kp_stop_sampling(struct kp_collector *collector);

/* `creator` is nullptr if it is unknown. */
void kp_inherit_events(struct kp_collector *collector, struct kp_tracee_thread *creator,
		       struct kp_tracee_thread *child, uint64_t fork_ns);

/* A process that starts late in a window does not restart the full rate. */
void kp_inherit_full_rate(const struct kp_tracee *tracee);

/* Replaces the events if the period should change. */
void kp_update_period(struct kp_collector *collector);
