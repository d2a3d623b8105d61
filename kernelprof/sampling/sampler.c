#include "kernelprof/sampling/sampler.h"

#include "kernelprof/core/index.h"
#include "kernelprof/counting/trace_rings.h"
#include "kernelprof/patching/parking.h"
#include "kernelprof/runtime/threads.h"
#include "kernelprof/sampling/attribution.h"
#include "kernelprof/sampling/sources.h"
#include "kernelprof/signals/actions.h"
#include "kernelprof/support/log.h"
#include "lib/shm/sampling_control.h"

/* The CPU time between updates of the segment's clocks and thread names. */
#define POLL_INTERVAL_NS 3000000

thread_local struct kp_thread_sampler kp_sampler;

uint64_t kp_get_random(uint64_t limit)
{
	const uint64_t seed = kp_hash_mix(kp_thread.tid, kp_read_clock_ns(CLOCK_MONOTONIC));

	return kp_hash_mix(seed, 0) % limit;
}

static void update_clocks(struct kp_segment *segment)
{
	const uint64_t now = kp_read_clock_ns(CLOCK_PROCESS_CPUTIME_ID);
	uint64_t observed_ns = atomic_load(&segment->cpu_observed_ns.value);

	/* Atomic maximum: other threads and kgmonctl also update cpu_observed_ns. */
	while (observed_ns < now &&
	       !atomic_compare_exchange_weak(&segment->cpu_observed_ns.value, &observed_ns, now))
		;
	kp_calibrate_trace(segment);
}

/* Rate-limited, because reading the process CPU clock iterates over all threads. */
static void maybe_update_clocks(struct kp_process_state *process)
{
	if (atomic_fetch_add(&process->sampling.poll_count, 1) %
		    (1 + atomic_load(&process->sampling.thread_count) / 16) ==
	    0)
		update_clocks(process->recorder.segment);
}

static void log_control_changes(const struct kp_segment *segment)
{
	static const char *const modes[] = { "off", "on", "parked" };
	static _Atomic uint32_t logged_switches, logged_resets;
	const uint32_t switches = atomic_load(&segment->switches);
	const uint32_t resets = atomic_load(&segment->resets);

	if (atomic_exchange(&logged_switches, switches) != switches)
		kp_log_warning("profiling is ",
			       modes[atomic_load(&segment->state.mode) % KP_COUNT_OF(modes)]);
	if (atomic_exchange(&logged_resets, resets) != resets)
		kp_log_warning("the profile was reset");
}

static void update_segment(struct kp_process_state *process)
{
	if (kp_sampler.is_delegated)
		kp_calibrate_trace(process->recorder.segment);
	else
		maybe_update_clocks(process);
	if (kp_sampler.thread)
		kp_update_thread_name(process);
	kp_update_ring_name();
}

/* There is no control thread: the process polls the segment's control state at each signal. */
static void poll_control_state(struct kp_process_state *process, uint64_t now_ns)
{
	if (kp_is_debugging())
		log_control_changes(process->recorder.segment);
	kp_try_unpark();
	kp_sync_sources(process, kp_subtract_saturating(kp_sampler.clock.covered_ns, now_ns));
	if (now_ns >= kp_sampler.next_poll_ns) {
		kp_sampler.next_poll_ns = now_ns + POLL_INTERVAL_NS;
		update_segment(process);
	}
}

static bool is_accounting(void)
{
	return kp_sampler.is_started && !kp_sampler.is_delegated;
}

static void drain_clock(struct kp_process_state *process, const ucontext_t *context,
			uint64_t now_ns)
{
	if (kp_sampler.clock.perf.page)
		kp_drain_task_clock(process, context, now_ns);
	if (is_accounting() && !kp_is_sampling_time(process))
		kp_discard_time_until(process, KP_MAX(now_ns, kp_sampler.clock.covered_ns));
}

void kp_take_sample(const siginfo_t *info, const ucontext_t *context)
{
	struct kp_process_state *process = kp_get_process();
	const uint64_t now_ns = kp_read_thread_clock();

	if (!process || !kp_sampler.is_started || !now_ns)
		return;
	if (kp_sampler.timer.is_running && kp_is_tick(info))
		kp_attribute_ticks(process, context, now_ns);
	if (kp_sampler.counter.page)
		kp_attribute_events(process, context, kp_perf_read_delta(&kp_sampler.counter));
	drain_clock(process, context, now_ns);
	if (kp_sampler.retry_countdown)
		kp_sampler.retry_countdown--;
	poll_control_state(process, now_ns);
	kp_add_overhead_since(now_ns);
}

void kp_sampler_start(struct kp_process_state *process, uint64_t accounted_ns)
{
	const bool is_delegated = kp_is_delegated(process->recorder.segment);

	if (is_delegated && !kp_owns_sample_signal)
		return;
	const uint64_t start_ns = accounted_ns ? accounted_ns : kp_read_thread_clock();

	kp_sampler = (struct kp_thread_sampler){ .is_started = true,
						 .is_delegated = is_delegated,
						 .accounted_ns = accounted_ns };
	atomic_fetch_add(&process->sampling.thread_count, 1);
	kp_sync_sources(process, 0);
	kp_add_overhead_since(start_ns);
}

void kp_sampler_settle(struct kp_process_state *process)
{
	if (!is_accounting())
		return;
	drain_clock(process, nullptr, kp_read_thread_clock());
	kp_record_overhead(process);
}

void kp_sampler_flush(struct kp_process_state *process)
{
	kp_sampler_settle(process);
	update_clocks(process->recorder.segment);
}

void kp_sampler_sync(struct kp_process_state *process)
{
	if (is_accounting())
		kp_sync_sources(process, 0);
}

void kp_sampler_pause(void)
{
	struct kp_process_state *process = kp_get_process();

	if (!process)
		return;
	kp_sampler_settle(process);
	kp_stop_sources(process);
	kp_sampler.is_paused = true;
}

void kp_sampler_resume(void)
{
	kp_sampler.is_paused = false;
	if (kp_get_process() && kp_sampler.is_started)
		kp_sync_sources(kp_get_process(), 0);
}

void kp_sampler_stop(struct kp_process_state *process)
{
	if (!kp_sampler.is_started)
		return;
	kp_sampler_settle(process);
	const uint64_t start_ns = kp_read_thread_clock();

	kp_stop_sources(process);
	update_segment(process);
	kp_add_overhead_since(start_ns);
	kp_sampler_settle(process);
	kp_sampler.is_started = false;
	atomic_fetch_sub(&process->sampling.thread_count, 1);
}
