/*
 * Converts the calling thread's perf and timer signals to samples, and polls the segment's control
 * state. Signals must be blocked during these calls.
 */
#pragma once

#include <signal.h>

#include "kernelprof/sampling/task_clock.h"
#include "kernelprof/sampling/tick_timer.h"
#include "lib/base/syscall.h"

struct kp_process_sampling {
	_Atomic uint32_t thread_count;
	_Atomic uint32_t poll_count;
	_Atomic uint32_t clock_thread_count;
	_Atomic uint32_t timer_thread_count;
	_Atomic kp_ref system_object;
};

/* Accessed only by its own thread, with the sample signal blocked or in its handler. */
extern thread_local struct kp_thread_sampler {
	bool is_started;
	bool is_paused;
	bool is_delegated; /* a collector takes the samples; the clock is only a heartbeat */
	bool has_event;
	uint8_t event_kind;
	uint32_t event_serial;
	kp_ref metric;
	kp_ref thread;
	uint32_t open_count;
	uint32_t retry_countdown; /* signals until a failed source is tried again */
	uint64_t interval_ns;     /* the requested sampling interval */
	uint64_t decimation_ns;   /* the sampling interval, if the source's is shorter; or 0 */
	uint64_t decimation_phase_ns;
	uint64_t accounted_ns;  /* how much of the thread's CPU time is accounted for */
	uint64_t overhead_ns;   /* profiler time that is not yet recorded */
	uint64_t undeducted_ns; /* profiler time that is not yet deducted from a sample */
	uint64_t next_poll_ns;
	struct kp_task_clock clock;
	struct kp_tick_timer timer;
	struct kp_perf_source counter;
} kp_sampler;

/* Whether the clock or timer yields samples. Otherwise it is only a heartbeat. */
static inline bool kp_is_clock_weighted(void)
{
	return !kp_sampler.is_delegated && kp_sampler.event_kind != KP_EVENT_PERF;
}

static inline uint64_t kp_read_thread_clock(void)
{
	return kp_read_clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

static inline uint64_t kp_subtract_saturating(uint64_t minuend, uint64_t subtrahend)
{
	return minuend - KP_MIN(minuend, subtrahend);
}

/* Returns a pseudo-random number below `limit`. */
uint64_t kp_get_random(uint64_t limit);

/* CPU time up to `accounted_ns` is accounted for; the time since then is profiler overhead. */
void kp_sampler_start(struct kp_process_state *process, uint64_t accounted_ns);
void kp_sampler_stop(struct kp_process_state *process);

/* Closes and reopens the thread's sources. The time in between is reported as unsampled. */
void kp_sampler_pause(void);
void kp_sampler_resume(void);

/* Records the thread's pending weights, before the mode changes. */
void kp_sampler_settle(struct kp_process_state *process);

/* Also updates the segment's clocks, before the process reads its profile or switches on. */
void kp_sampler_flush(struct kp_process_state *process);

/* Applies the segment's control state to the thread now, and not at its next signal. */
void kp_sampler_sync(struct kp_process_state *process);

void kp_take_sample(const siginfo_t *info, const ucontext_t *context);
