#include "kernelprof/sampling/task_clock.h"

#include "kernelprof/arch/arch.h"
#include "kernelprof/sampling/attribution.h"
#include "lib/shm/sampling_control.h"

/* A lead-in repeats while the thread is in the kernel, so this bounds the interrupt rate. */
#define MIN_LEAD_IN_NS 30000
/* About the runtime's own CPU time between enabling an event and returning to the program. */
#define RETURN_COST_NS 10000

static int open_clock(uint64_t interval_ns, uint64_t period_ns, uint64_t delay_ns, bool is_lead_in)
{
	struct kp_perf_source perf = kp_sampler.clock.perf;
	const int error = kp_perf_open_clock(&perf, period_ns, is_lead_in);

	if (error)
		return error;
	const uint64_t now_ns = kp_read_thread_clock();

	kp_sampler.undeducted_ns = 0;
	kp_sampler.clock = (struct kp_task_clock){ .perf = perf,
						   .interval_ns = interval_ns,
						   .period_ns = period_ns,
						   .opened_ns = now_ns,
						   .next_point_ns = now_ns + period_ns,
						   .covered_ns = now_ns + delay_ns,
						   .is_lead_in = is_lead_in };
	return 0;
}

/* The jitter is +-1/8 of the interval. A fixed period would alias with a periodic workload. */
int kp_open_periodic_clock(uint64_t interval_ns, uint64_t delay_ns)
{
	const uint64_t period_ns = interval_ns - interval_ns / 8 + kp_get_random(interval_ns / 4);

	return open_clock(interval_ns, period_ns, delay_ns, false);
}

int kp_open_lead_in(uint64_t interval_ns, uint64_t delay_ns)
{
	if (delay_ns + interval_ns <= 4 * MIN_LEAD_IN_NS)
		return kp_open_periodic_clock(interval_ns, delay_ns);
	const uint64_t lead_in_ns = RETURN_COST_NS + delay_ns + kp_get_random(interval_ns);

	return open_clock(interval_ns, KP_MAX(lead_in_ns, MIN_LEAD_IN_NS), delay_ns, true);
}

void kp_close_task_clock(void)
{
	kp_perf_close(&kp_sampler.clock.perf);
	kp_sampler.clock = (struct kp_task_clock){};
}

/* A lead-in repeats until it is replaced. Its later points count only beyond the first interval. */
static uint64_t get_point_weight(const struct kp_task_clock *clock)
{
	if (!clock->is_lead_in)
		return clock->period_ns;
	if (!clock->point_count)
		return clock->interval_ns;
	return KP_MIN(clock->period_ns,
		      kp_subtract_saturating(clock->next_point_ns, clock->covered_ns));
}

/* Returns the point's weight. */
static uint64_t pass_point(struct kp_task_clock *clock)
{
	const uint64_t weight_ns = get_point_weight(clock);

	clock->covered_ns += weight_ns;
	clock->next_point_ns += clock->period_ns;
	clock->point_count++;
	return weight_ns;
}

static void attribute_overflow(struct kp_process_state *process, const ucontext_t *context,
			       uintptr_t address, uint64_t weight_ns)
{
	struct kp_unwind_registers registers = {};

	if (context)
		kp_get_context_registers(context, &registers);
	if (context && registers.pc == address)
		kp_attribute_to_stack(process, context, weight_ns, KP_ACTIVITY_USER);
	else
		kp_attribute_to_address(process, address, weight_ns);
}

/* A thread that stays in the kernel notices a switch late. Its earlier time must not count. */
static uint64_t limit_to_window(const struct kp_process_state *process, uint64_t weight_ns)
{
	const uint64_t switch_ns = kp_get_last_switch_ns(&process->recorder);
	const uint64_t window_ns = kp_read_clock_ns(CLOCK_MONOTONIC) - switch_ns;

	return KP_MIN(weight_ns, window_ns + kp_sampler.clock.interval_ns);
}

static void attribute_kernel_time(struct kp_process_state *process, uint64_t weight_ns)
{
	const uint64_t interval_ns = kp_sampler.clock.interval_ns;
	const uint64_t counted_ns =
		weight_ns > 2 * interval_ns ? limit_to_window(process, weight_ns) : weight_ns;

	if (counted_ns < weight_ns)
		kp_discard_time_until(process, kp_sampler.accounted_ns + weight_ns - counted_ns);
	kp_attribute_to_system(process, counted_ns,
			       KP_MAX((counted_ns + interval_ns / 2) / interval_ns, 1U));
}

void kp_drain_task_clock(struct kp_process_state *process, const ucontext_t *context,
			 uint64_t now_ns)
{
	struct kp_task_clock *clock = &kp_sampler.clock;
	struct kp_overflow overflow;
	uint64_t missed_ns = 0, end_ns = now_ns;

	while (kp_perf_read_overflow(&clock->perf, &overflow)) {
		clock->sample_count++;
		/* A lead-in can be shorter than the signal's latency, so use perf's own count. */
		while (clock->point_count + 1 < overflow.elapsed_ns / clock->period_ns)
			missed_ns += pass_point(clock);
		/* The task clock includes steal time, which the CPU clock does not. */
		if (clock->is_lead_in || clock->next_point_ns <= now_ns + clock->period_ns)
			attribute_overflow(process, context, overflow.address, pass_point(clock));
		/* The present is a sample point, so allow for skew between the two clocks. */
		if (context)
			end_ns = now_ns + clock->period_ns / 4;
	}
	while (clock->next_point_ns <= end_ns)
		missed_ns += pass_point(clock);
	if (clock->perf.has_lost_overflows)
		kp_leave_unsampled(process, missed_ns);
	else if (missed_ns)
		attribute_kernel_time(process, missed_ns);
	clock->perf.has_lost_overflows = false;
}
