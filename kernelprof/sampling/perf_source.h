/*
 * The calling thread's perf event. Its descriptor is closed at once: a mapping keeps the event
 * alive and signalling, and neither a fork nor an exec inherits that.
 */
#pragma once

#include "include/segment.h"

struct kp_perf_source {
	struct perf_event_mmap_page *page; /* nullptr while closed */
	uint64_t last_value;               /* of a counter */
	bool has_lost_overflows; /* the ring was full, or the kernel throttled the event */
};

struct kp_overflow {
	uintptr_t address;
	uint64_t elapsed_ns; /* since the clock was opened; 0 unless it `reports_time` */
};

/* Each returns 0 or a negative errno. On success it replaces any event that was open. */
[[nodiscard]] int kp_perf_open_clock(struct kp_perf_source *perf, uint64_t period_ns,
				     bool reports_time);
[[nodiscard]] int kp_perf_open_counter(struct kp_perf_source *perf, const struct kp_event *event);

void kp_perf_close(struct kp_perf_source *perf);

/* Consumes a clock's oldest overflow. Returns false if there is none. */
bool kp_perf_read_overflow(struct kp_perf_source *perf, struct kp_overflow *overflow);

/* Returns a counter's increase since the last call. */
uint64_t kp_perf_read_delta(struct kp_perf_source *perf);
