/*
 * The calling thread's perf task clock, which overflows only in user mode. Times are readings of
 * the thread's CPU clock.
 *
 * That clock is divided into intervals of one period. Each has one sample point, which carries the
 * interval's whole weight. perf cannot set a phase, so a clock starts as a lead-in: an event whose
 * period is the random distance to the first point. Its first sample replaces it with the periodic
 * event. A point that passes without an overflow was in the kernel.
 */
#pragma once

#include <ucontext.h>

#include "kernelprof/sampling/perf_source.h"

struct kp_process_state;

struct kp_task_clock {
	struct kp_perf_source perf;
	uint64_t interval_ns; /* the nominal period */
	uint64_t period_ns;   /* the event's period: a lead-in, or interval_ns with jitter */
	uint64_t opened_ns;
	uint64_t next_point_ns;
	uint64_t covered_ns; /* the end of the last interval whose point has passed */
	uint64_t point_count;
	uint64_t sample_count;
	bool is_lead_in;
};

/*
 * Each returns 0 or a negative errno, and on success replaces any open event. The first interval
 * starts in `delay_ns`. Without a lead-in, the present is taken to be a sample point.
 */
[[nodiscard]] int kp_open_lead_in(uint64_t interval_ns, uint64_t delay_ns);
[[nodiscard]] int kp_open_periodic_clock(uint64_t interval_ns, uint64_t delay_ns);

void kp_close_task_clock(void);

/* Attributes the points up to `now_ns`. `context` is that of the sample signal, or nullptr. */
void kp_drain_task_clock(struct kp_process_state *process, const ucontext_t *context,
			 uint64_t now_ns);
