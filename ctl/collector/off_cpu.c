/*
 * Measures the time that threads spend off the CPU, without waking them.
 *
 * The total comes from schedstat: elapsed time minus run time. Polling only determines the stack.
 * Blocked time, including wake-up latency, goes to the next stack at which the thread is found
 * blocked. Preemption time, measured from PERF_RECORD_SWITCH, and hypervisor steal time go to the
 * thread's next perf sample. Without perf the stack of a runnable thread is unknown, so both kinds
 * of run-queue delay go to [runnable].
 */
#include "ctl/collector/off_cpu.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "ctl/base/clock.h"
#include "ctl/base/memory.h"
#include "ctl/collector/process_scan.h"
#include "ctl/collector/remote_unwind.h"
#include "ctl/collector/session.h"
#include "lib/base/procfs.h"

#define RUNNABLE_LABEL "[runnable]"
#define NO_STACK_LABEL "[waiting]"
static constexpr uint64_t MAPS_MAX_AGE_NS = KP_NS_PER_SECOND / 2;
static constexpr uint64_t MAPS_RETRY_NS = KP_NS_PER_SECOND / 50;
static constexpr uint64_t MAX_DEFERRED_NS = KP_NS_PER_SECOND / 20;
/* The kernel updates the run time of a running thread once per tick. */
static constexpr uint64_t MAX_TICK_NS = KP_NS_PER_SECOND / 100;

/* The file is "running", or ends with SP and PC. Returns 1 if blocked, 0 if not, or -errno. */
static long read_blocked_registers(pid_t pid, pid_t tid, uint64_t *sp, uint64_t *pc)
{
	char text[256];
	const long length =
		kp_read_small_file(kp_make_proc_path(pid, tid, "syscall").text, text, sizeof text);
	char *last = length > 0 ? strrchr(text, ' ') : nullptr;

	if (!last)
		return KP_MIN(length, 0);
	*pc = strtoull(last, nullptr, 16);
	*last = '\0';
	*sp = strtoull(strrchr(text, ' ') ?: text, nullptr, 16);
	return *pc != 0;
}

int kp_check_off_cpu_access(pid_t pid)
{
	struct kp_schedstat schedstat;
	uint64_t sp, pc;
	const long result = kp_read_schedstat(pid, pid, &schedstat)
				    ?: read_blocked_registers(pid, pid, &sp, &pc);

	return (int)KP_MIN(result, 0);
}

static void attribute_blocked_time(struct kp_tracee *tracee, struct kp_tracee_thread *thread,
				   uint64_t max_ns, uint64_t sample_count)
{
	struct kp_off_cpu_state *off_cpu = &thread->off_cpu;

	if (off_cpu->blocked_ns <= 0)
		return;
	const uint64_t weight = KP_MIN((uint64_t)off_cpu->blocked_ns, max_ns);
	off_cpu->blocked_ns -= (int64_t)weight;
	if (tracee->mode == KP_MODE_ON)
		kp_attribute_sample(tracee, thread,
				    &(struct kp_tracee_sample){ .stack = off_cpu->stack,
								.label = off_cpu->stack.depth
										 ? nullptr
										 : NO_STACK_LABEL,
								.activity = KP_ACTIVITY_OFF_CPU,
								.cpu = KP_NO_CPU,
								.weight = weight,
								.sample_count = sample_count });
}

/* In a time namespace perf's clock is offset, so timing starts at the first poll instead. */
void kp_off_cpu_handle_fork(struct kp_tracee_thread *thread, uint64_t time)
{
	if (!thread->off_cpu.polled_ns && kp_read_clock(CLOCK_MONOTONIC) - time < KP_NS_PER_SECOND)
		thread->off_cpu.polled_ns = time;
}

static void count_preemption(struct kp_tracee_thread *thread, uint64_t duration_ns)
{
	if (!thread->off_cpu.polled_ns)
		return;
	thread->off_cpu.preempted_ns += duration_ns;
	thread->off_cpu.blocked_ns -= (int64_t)duration_ns;
}

void kp_off_cpu_switch_out(struct kp_tracee_thread *thread, uint64_t time, bool is_preempted)
{
	struct kp_switch_state *switches = &thread->off_cpu.switch_state;

	switches->switch_out_ns = time;
	switches->was_preempted = is_preempted;
	switches->is_valid = true;
}

void kp_off_cpu_switch_in(struct kp_tracee_thread *thread, uint64_t time)
{
	struct kp_switch_state *switches = &thread->off_cpu.switch_state;

	if (switches->switch_out_ns && switches->was_preempted)
		count_preemption(thread, time - switches->switch_out_ns);
	if (switches->switch_out_ns)
		switches->unexplained_ns -= (int64_t)(time - switches->switch_out_ns);
	switches->switch_out_ns = 0;
	switches->is_valid = true;
}

/* The scheduler excludes steal time from run time, so it would be counted as blocked time. */
static void count_stolen_time(const struct kp_collector *collector, struct kp_tracee_thread *thread,
			      int64_t not_running_ns, uint64_t now)
{
	struct kp_switch_state *switches = &thread->off_cpu.switch_state;
	const int64_t out_ns =
		switches->switch_out_ns ? (int64_t)(now - switches->switch_out_ns) : 0;
	/* Switch records are current only up to the start of this iteration. */
	const uint64_t uncertainty_ns =
		switches->switch_out_ns ? 0 : now - collector->now_ns + MAX_TICK_NS;

	switches->unexplained_ns =
		switches->was_valid ? switches->unexplained_ns + not_running_ns : out_ns;
	switches->was_valid = switches->is_valid;

	const int64_t stolen = KP_MIN(switches->unexplained_ns - out_ns - (int64_t)uncertainty_ns,
				      thread->off_cpu.blocked_ns);

	/* In a time namespace, perf's clock may be ahead of CLOCK_MONOTONIC. */
	if (stolen <= 0 || out_ns < 0)
		return;
	switches->unexplained_ns -= stolen;
	count_preemption(thread, (uint64_t)stolen);
}

static void update_off_cpu_time(struct kp_tracee *tracee, struct kp_tracee_thread *thread,
				const struct kp_schedstat *schedstat, uint64_t now)
{
	struct kp_off_cpu_state *off_cpu = &thread->off_cpu;
	const uint64_t elapsed = now - off_cpu->polled_ns;
	const int64_t not_running_ns =
		(int64_t)(elapsed - (schedstat->running_ns - off_cpu->schedstat.running_ns));

	if (!tracee->is_sampled)
		count_preemption(thread, schedstat->runnable_ns - off_cpu->schedstat.runnable_ns);
	off_cpu->blocked_ns += not_running_ns;
	count_stolen_time(tracee->collector, thread, not_running_ns, now);
	if (schedstat->timeslice_count != off_cpu->schedstat.timeslice_count) {
		/* On average, the thread woke halfway between the polls. */
		if (off_cpu->is_blocked)
			attribute_blocked_time(tracee, thread, elapsed / 2, 0);
		off_cpu->is_blocked = false;
		off_cpu->stack_invalidated_ns = tracee->collector->now_ns;
	}
	off_cpu->schedstat = *schedstat;
	off_cpu->polled_ns = now;
}

/* A thread with less scheduled time than the poll interval was created in it: assume halfway. */
static void init_off_cpu_state(const struct kp_collector *collector,
			       struct kp_off_cpu_state *off_cpu,
			       const struct kp_schedstat *schedstat, uint64_t now)
{
	const uint64_t interval =
		collector->off_cpu_poll.last_ns ? now - collector->off_cpu_poll.last_ns : 0;
	const uint64_t accounted = schedstat->running_ns + schedstat->runnable_ns;

	off_cpu->schedstat = *schedstat;
	off_cpu->polled_ns = now;
	off_cpu->stack_invalidated_ns = collector->now_ns;
	off_cpu->is_blocked = false;
	off_cpu->switch_state.was_valid = false;
	off_cpu->blocked_ns = accounted < interval ? (int64_t)(interval - accounted) / 2 : 0;
}

static void refresh_maps(struct kp_tracee *tracee, uint64_t max_age_ns)
{
	if (tracee->is_sampled || tracee->collector->now_ns - tracee->maps_read_ns < max_age_ns)
		return;
	kp_address_space_load(&tracee->space);
	tracee->maps_read_ns = tracee->collector->now_ns;
}

static void capture_stack(struct kp_tracee *tracee, struct kp_tracee_thread *thread)
{
	struct kp_off_cpu_state *off_cpu = &thread->off_cpu;
	uint64_t addresses[KP_MAX_STACK_DEPTH];
	struct kp_schedstat after;
	uint64_t sp = 0, pc = 0;
	bool is_complete;

	if (read_blocked_registers(tracee->pid, thread->tid, &sp, &pc) <= 0)
		return;
	refresh_maps(tracee, kp_is_code_address(&tracee->space, pc) ? MAPS_MAX_AGE_NS : 0);
	const size_t depth =
		kp_unwind_blocked_thread(&tracee->space, thread->tid, pc, sp,
					 tracee->collector->unwind_cache, addresses, &is_complete);
	/* If the thread ran during the unwind, the stack may be inconsistent. */
	if (kp_read_schedstat(tracee->pid, thread->tid, &after) != 0 ||
	    after.timeslice_count != off_cpu->schedstat.timeslice_count)
		return;
	/* The unwind may have stopped in a library that was loaded after the maps were read. */
	const bool should_retry = !is_complete && !tracee->is_sampled &&
				  tracee->maps_read_ns < off_cpu->stack_invalidated_ns;
	if (should_retry)
		refresh_maps(tracee, MAPS_RETRY_NS);
	off_cpu->stack.addresses = kp_xrealloc(off_cpu->stack.addresses, depth, sizeof *addresses);
	memcpy(off_cpu->stack.addresses, addresses, depth * sizeof *addresses);
	off_cpu->stack.depth = depth;
	off_cpu->stack.is_complete = is_complete;
	off_cpu->is_blocked = !should_retry;
	if (tracee->is_sampled)
		return;
	kp_read_thread_name(tracee->pid, thread->tid, thread->name);
	if (tracee->writer)
		kp_rename_thread(&tracee->writer->recorder, thread->ref, thread->name);
}

void kp_attribute_preemption(struct kp_tracee *tracee, struct kp_tracee_thread *thread,
			     const struct kp_callchain *stack)
{
	const struct kp_tracee_sample sample = { .stack = stack ? *stack : (struct kp_callchain){},
						 .label = stack ? nullptr : RUNNABLE_LABEL,
						 .activity = KP_ACTIVITY_OFF_CPU,
						 .cpu = KP_NO_CPU,
						 .weight = thread->off_cpu.preempted_ns };

	/* An incomplete stack is often in the runtime's signal handler: wait for the next one. */
	if (sample.weight <= (stack && !stack->is_complete ? MAX_DEFERRED_NS : 0))
		return;
	if (tracee->mode == KP_MODE_ON)
		kp_attribute_sample(tracee, thread, &sample);
	thread->off_cpu.preempted_ns = 0;
}

static void poll_thread(struct kp_tracee *tracee, struct kp_tracee_thread *thread)
{
	struct kp_off_cpu_state *off_cpu = &thread->off_cpu;
	struct kp_schedstat schedstat;

	if (kp_read_schedstat(tracee->pid, thread->tid, &schedstat) != 0)
		return;
	const uint64_t now = kp_read_clock(CLOCK_MONOTONIC);
	if (off_cpu->polled_ns && schedstat.running_ns >= off_cpu->schedstat.running_ns)
		update_off_cpu_time(tracee, thread, &schedstat, now);
	else
		init_off_cpu_state(tracee->collector, off_cpu, &schedstat, now);
	if (!off_cpu->is_blocked)
		capture_stack(tracee, thread);
	if (off_cpu->is_blocked)
		attribute_blocked_time(tracee, thread, UINT64_MAX, 1);
	if (!tracee->is_sampled)
		kp_attribute_preemption(tracee, thread, nullptr);
}

static void poll_tracee(struct kp_tracee *tracee)
{
	const bool is_on = tracee->mode == KP_MODE_ON && kp_is_wall_event(tracee->collector);

	if (is_on && !tracee->is_sampled) {
		if (tracee->has_runtime)
			kp_detect_exec(tracee);
		kp_tracee_refresh_threads(tracee);
	}
	if (tracee->awaits_exec)
		return;
	KP_ID_MAP_FOR_EACH (struct kp_tracee_thread, thread, tracee->threads) {
		if (is_on)
			poll_thread(tracee, thread);
		else
			thread->off_cpu.polled_ns = thread->off_cpu.preempted_ns = 0;
	}
}

void kp_poll_off_cpu(struct kp_collector *collector)
{
	KP_ID_MAP_FOR_EACH (struct kp_tracee, tracee, collector->tracees)
		poll_tracee(tracee);
}

void kp_flush_off_cpu(struct kp_tracee *tracee, struct kp_tracee_thread *thread)
{
	struct kp_off_cpu_state *off_cpu = &thread->off_cpu;

	if (!off_cpu->polled_ns)
		return;
	/* Assume that the thread woke halfway since the last poll. */
	if (off_cpu->is_blocked)
		off_cpu->blocked_ns +=
			(int64_t)(kp_read_clock(CLOCK_MONOTONIC) - off_cpu->polled_ns) / 2;
	attribute_blocked_time(tracee, thread, UINT64_MAX, 0);
	kp_attribute_preemption(tracee, thread, nullptr);
	off_cpu->polled_ns = 0;
}
