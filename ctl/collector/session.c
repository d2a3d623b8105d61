#include "ctl/collector/session.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "ctl/base/clock.h"
#include "ctl/base/log.h"
#include "ctl/base/memory.h"
#include "ctl/collector/perf_records.h"
#include "ctl/collector/process_scan.h"
#include "ctl/perf/diagnostics.h"
#include "lib/shm/sampling_control.h"

static constexpr uint64_t NS_PER_MS = 1'000'000;
/* The loop sleeps longer while no thread starts. Controllers and a filling buffer wake it. */
static constexpr uint64_t BUSY_INTERVAL_NS = 10 * NS_PER_MS;
static constexpr uint64_t QUIET_INTERVAL_NS = 40 * NS_PER_MS;
static constexpr uint64_t DECAYED_INTERVAL_NS = 200 * NS_PER_MS;
static constexpr uint64_t SCAN_INTERVAL_NS = 20 * NS_PER_MS;
static constexpr uint64_t MIN_POLL_INTERVAL_NS = 4 * NS_PER_MS;
/* A process that will load the runtime does so within this time after exec. */
static constexpr uint64_t RUNTIME_LOAD_TIMEOUT_NS = 100 * NS_PER_MS;
/* With many threads the intervals grow, to limit the cost to these fractions of one CPU. */
#define POLL_COST_DIVISOR 10
#define SCAN_COST_DIVISOR 200
#define MAX_ATTACH_PASSES 8

struct kp_collector *kp_session_create(const struct kp_settings *settings, pid_t pid,
				       bool follows_children)
{
	struct kp_collector *collector = kp_xcalloc(1, sizeof *collector);

	*collector = (struct kp_collector){ .settings = *settings,
					    .initial_event = settings->event,
					    .root_pid = pid,
					    .follows_children = follows_children,
					    .signal_fd = -1,
					    .unwind_cache = kp_xcalloc(1, KP_UNWIND_CACHE_BYTES),
					    .now_ns = kp_read_clock(CLOCK_MONOTONIC) };
	if (!follows_children)
		collector->settings.start = KP_MODE_ON;
	collector->period.full_rate_until_ns = collector->now_ns + KP_FULL_RATE_NS;
	collector->last_fork_ns = collector->now_ns;
	collector->process_scan.next_ns = collector->now_ns + MIN_POLL_INTERVAL_NS;
	return collector;
}

void kp_session_destroy(struct kp_collector *collector)
{
	while (collector->tracees.count)
		kp_tracee_destroy(collector->tracees.entries[collector->tracees.count - 1].value);
	kp_perf_sampler_close(&collector->sampler);
	kp_dso_cache_release(&collector->dso_cache);
	free(collector->unwind_cache);
	free(collector);
}

void kp_session_warn(const struct kp_tracee *tracee, const struct kp_error *error)
{
	struct kp_collector *collector = tracee->collector;

	if (collector->follows_children && !collector->has_warned)
		kp_warn("cannot sample %s (PID %d): %s", tracee->name, tracee->pid, error->message);
	collector->has_warned = true;
}

void kp_session_warn_perf_error(const struct kp_tracee *tracee, int error_number)
{
	const struct kp_event *event = &tracee->collector->settings.event;
	struct kp_error error;

	kp_explain_perf_error(-error_number, tracee->pid, event, &error);
	kp_session_warn(tracee, &error);
}

/* Opens tracking events on threads without direct ones. Returns their count or a negative errno. */
static int track_new_threads(struct kp_tracee *tracee)
{
	struct kp_perf_sampler *sampler = &tracee->collector->sampler;
	int added = 0;

	kp_tracee_refresh_threads(tracee);
	KP_ID_MAP_FOR_EACH (struct kp_tracee_thread, thread, tracee->threads) {
		if (thread->has_direct_tracking)
			continue;
		const int error_number = kp_perf_sampler_add(sampler, &sampler->tracking,
							     thread->tid, tracee->awaits_exec);
		if (error_number && error_number != -ESRCH)
			return error_number;
		thread->has_direct_tracking = true;
		added += !error_number;
	}
	return added;
}

/* Without a runtime there is no timer. A runtime that delegates gets the perf clock instead. */
static int configure_sampler(struct kp_collector *collector, const struct kp_tracee *tracee)
{
	const struct kp_event *event = &collector->settings.event;

	if (event->kind == KP_EVENT_TIMER && !tracee->runtime.inode)
		return -EINVAL;
	collector->period.period_ns = kp_get_clock_period(event);
	return kp_perf_sampler_configure(&collector->sampler, event,
					 collector->follows_children ? KP_SCOPE_DESCENDANTS
								     : KP_SCOPE_THREADS);
}

int kp_session_attach(struct kp_tracee *tracee)
{
	struct kp_collector *collector = tracee->collector;
	int result = collector->sampler.tracking.count ? 0 : configure_sampler(collector, tracee);
	bool found_any = false;

	kp_raise_descriptor_limit();
	/* A thread that is not attached yet can create threads that inherit no events. */
	for (int pass = 0; result >= 0 && pass < MAX_ATTACH_PASSES; pass++) {
		result = track_new_threads(tracee);
		if (result <= 0)
			break;
		found_any = true;
	}
	if (result < 0 || !found_any)
		return result < 0 ? result : -ESRCH;
	tracee->is_sampled = true;
	result = kp_sample_new_threads(collector);
	tracee->is_sampled = !result;
	if (!tracee->awaits_exec)
		kp_address_space_load(&tracee->space);
	return result;
}

static int switch_event(const struct kp_tracee *requester, const struct kp_event *event)
{
	struct kp_collector *collector = requester->collector;

	kp_stop_sampling(collector);
	collector->settings.event = *event;

	const int error_number =
		configure_sampler(collector, requester) ?: kp_sample_new_threads(collector);

	KP_ID_MAP_FOR_EACH (struct kp_tracee, tracee, collector->tracees)
		if (!error_number && tracee->writer && !tracee->has_runtime)
			kp_writer_publish_event(tracee->writer, event, true);
	return error_number;
}

/* Inherited events cannot be changed individually, so all sampled tracees switch together. */
static void apply_event_request(struct kp_tracee *tracee)
{
	struct kp_collector *collector = tracee->collector;
	const struct kp_event old = collector->settings.event;
	struct kp_event event;
	uint32_t serial;

	if (!kp_writer_get_event_request(tracee->writer, &event, &serial))
		return;
	int error_number = event.kind == KP_EVENT_WALL ? kp_check_off_cpu_access(tracee->pid) : 0;
	if (tracee->has_runtime) {
		if (event.kind != KP_EVENT_WALL)
			tracee->mode = KP_MODE_OFF;
	} else if (!error_number && !kp_is_same_event(&event, &old) &&
		   (error_number = switch_event(tracee, &event)) != 0) {
		switch_event(tracee, &old);
	}
	if (tracee->writer)
		kp_writer_complete_request(tracee->writer, serial, error_number, &old);
}

/* A mode change through the API updates only the runtime's segment. */
static void mirror_runtime_mode(struct kp_tracee *tracee)
{
	struct kp_segment runtime;

	if (!tracee->mirror.was_searched)
		tracee->mirror.fd =
			kp_open_active_segment(tracee->collector->settings.segment_directory,
					       tracee->pid, tracee->start_ticks, KP_WRITER_RUNTIME);
	tracee->mirror.was_searched = true;
	if (tracee->mirror.fd < 0 || !kp_read_segment_header(tracee->mirror.fd, &runtime) ||
	    runtime.switches == tracee->mirror.switch_count)
		return;
	tracee->mirror.switch_count = runtime.switches;
	/* `kgmonctl on` starts the collector just before it enables the runtime. */
	if (tracee->collector->follows_children || runtime.state.mode == KP_MODE_ON ||
	    tracee->mirror.has_been_on)
		kp_switch_mode(tracee->writer->header, runtime.state.mode);
	tracee->mirror.has_been_on |= runtime.state.mode == KP_MODE_ON;
}

static void apply_control_state(struct kp_tracee *tracee)
{
	kp_expire_lease(tracee->writer->header, tracee->collector->now_ns);
	if (tracee->has_runtime)
		mirror_runtime_mode(tracee);
	const bool has_other_event =
		tracee->has_runtime && tracee->writer->header->event.kind != KP_EVENT_WALL;
	tracee->mode = has_other_event ? KP_MODE_OFF : tracee->writer->header->state.mode;
	apply_event_request(tracee);
}

/* perf also reports an exit, and closes the events, when a process execs a set-uid program. */
static void check_exit(struct kp_tracee *tracee)
{
	struct kp_process_info info;

	if (!kp_read_task_info(tracee->pid, &info) || info.has_exited) {
		tracee->has_exited = true;
		return;
	}
	if (info.is_leader_exiting)
		return;
	tracee->executable_inode = 0;
	kp_detect_exec(tracee);
	tracee->has_runtime = false;
	kp_find_runtime_segment(tracee);

	const int error_number = kp_session_attach(tracee);

	if (error_number && error_number != -ESRCH) {
		kp_read_thread_name(tracee->pid, 0, tracee->name);
		kp_session_warn_perf_error(tracee, error_number);
	}
	tracee->has_exited = error_number != 0;
}

static void update_tracee(struct kp_tracee *tracee)
{
	struct kp_collector *collector = tracee->collector;

	if (tracee->is_sampled && !tracee->threads.count && !tracee->has_exited)
		check_exit(tracee);
	/* An exited process's segment is opened only to receive samples or describe the run. */
	if (!tracee->has_exited || tracee->attribution.pending_count ||
	    tracee->pid == collector->root_pid)
		kp_open_runtime_segment(tracee);
	if (tracee->has_exited)
		return;
	const bool needs_segment =
		tracee->has_runtime ? kp_is_wall_event(collector) : tracee->is_sampled;
	if (!tracee->writer && needs_segment && !tracee->runtime.path && !tracee->awaits_exec &&
	    collector->now_ns - tracee->exec_time_ns > RUNTIME_LOAD_TIMEOUT_NS)
		kp_tracee_ensure_writer(tracee);
	if (tracee->writer)
		apply_control_state(tracee);
}

/* A program that delegates can switch itself on again, and cannot restart the collector. */
static bool needs_collector(const struct kp_tracee *tracee)
{
	if (tracee->collector->follows_children || kp_delegates_sampling(tracee) ||
	    tracee->runtime.path)
		return true;
	return tracee->mode == KP_MODE_ON &&
	       !(tracee->writer && kp_writer_is_unlinked(tracee->writer)) &&
	       (!tracee->has_runtime || kp_is_wall_event(tracee->collector));
}

/* Returns the lower of the last two costs, so that one outlier, such as a DSO load, is ignored. */
static uint64_t run_task(struct kp_collector *collector, struct kp_periodic_task *task,
			 void (*run)(struct kp_collector *))
{
	const uint64_t start_ns = kp_read_clock(CLOCK_THREAD_CPUTIME_ID);
	const uint64_t previous_cost_ns = task->cost_ns;

	run(collector);
	task->last_ns = collector->now_ns;
	task->cost_ns = kp_read_clock(CLOCK_THREAD_CPUTIME_ID) - start_ns;
	return KP_MIN(previous_cost_ns, task->cost_ns);
}

/* The interval is randomized to avoid aliasing with periodic behaviour in the program. */
static void poll_tracees(struct kp_collector *collector)
{
	struct kp_periodic_task *task = &collector->off_cpu_poll;
	const uint64_t period = KP_NS_PER_SECOND / kp_get_event_rate(&collector->settings.event);
	const uint64_t cost = run_task(collector, task, kp_poll_off_cpu);
	const uint64_t interval =
		KP_MAX(KP_MAX(period, MIN_POLL_INTERVAL_NS), cost * POLL_COST_DIVISOR);

	task->next_ns = task->last_ns + interval / 2 + (uint64_t)random() % interval;
}

static void scan_processes(struct kp_collector *collector)
{
	struct kp_periodic_task *task = &collector->process_scan;
	const uint64_t cost = run_task(collector, task, kp_scan_processes);

	if (kp_is_wall_event(collector))
		task->next_ns =
			task->last_ns + KP_MAX(MIN_POLL_INTERVAL_NS, cost * POLL_COST_DIVISOR);
	else
		task->next_ns = task->last_ns + KP_MAX(SCAN_INTERVAL_NS, cost * SCAN_COST_DIVISOR);
}

static void remove_exited_tracees(struct kp_collector *collector)
{
	bool any_was_sampled = false;

	for (size_t i = collector->tracees.count; i-- > 0;) {
		struct kp_tracee *tracee = collector->tracees.entries[i].value;

		if (!tracee->has_exited)
			continue;
		/* Its last records may have arrived after this iteration read the buffers. */
		if (tracee->is_sampled && !tracee->is_exit_confirmed) {
			tracee->is_exit_confirmed = true;
			continue;
		}
		any_was_sampled |= tracee->is_sampled;
		kp_tracee_destroy(tracee);
	}
	if (any_was_sampled)
		kp_perf_sampler_prune(&collector->sampler);
	collector->is_done |= collector->tracees.count == 0;
}

/* Reading a process's clock visits all of its threads, so an idle one is read only on request. */
static void update_tracees(struct kp_collector *collector, bool is_requested)
{
	const bool sees_all_time = !collector->sampler.sampling.attributes.exclude_kernel;
	bool is_needed = false;

	KP_ID_MAP_FOR_EACH (struct kp_tracee, tracee, collector->tracees) {
		update_tracee(tracee);
		if (tracee->is_sampled &&
		    (is_requested || !sees_all_time || tracee->attribution.has_new_samples))
			kp_account_cpu_time(tracee);
		is_needed |= needs_collector(tracee);
	}
	collector->is_done |= !is_needed;
}

static void run_iteration(struct kp_collector *collector, bool is_requested, bool is_last)
{
	collector->now_ns = kp_read_clock(CLOCK_MONOTONIC);
	kp_read_perf_records(collector);
	if (!is_last && collector->now_ns >= collector->process_scan.next_ns)
		scan_processes(collector);
	if (kp_is_wall_event(collector)
		    ? is_last || collector->now_ns >= collector->off_cpu_poll.next_ns
		    : collector->off_cpu_poll.last_ns != 0)
		poll_tracees(collector);
	if (!kp_is_wall_event(collector))
		collector->off_cpu_poll.last_ns = 0;
	update_tracees(collector, is_requested);
	if (!is_last && !collector->is_done)
		kp_update_period(collector);
	KP_ID_MAP_FOR_EACH (struct kp_tracee, tracee, collector->tracees)
		if (tracee->writer && !collector->is_done)
			kp_writer_acknowledge(tracee->writer, collector->now_ns);
	remove_exited_tracees(collector);
	collector->completed_ns = collector->now_ns;
}

static uint64_t get_loop_interval(const struct kp_collector *collector)
{
	if (collector->now_ns < collector->last_fork_ns + RUNTIME_LOAD_TIMEOUT_NS ||
	    kp_is_wall_event(collector))
		return BUSY_INTERVAL_NS;
	return collector->period.is_full_rate || collector->settings.event.kind == KP_EVENT_PERF
		       ? QUIET_INTERVAL_NS
		       : DECAYED_INTERVAL_NS;
}

static uint64_t get_poll_timeout(const struct kp_collector *collector)
{
	const uint64_t now = kp_read_clock(CLOCK_MONOTONIC);
	const bool is_wall = kp_is_wall_event(collector);
	uint64_t next = collector->sampler.tracking.count || is_wall
				? collector->now_ns + get_loop_interval(collector)
				: collector->process_scan.next_ns;

	if (is_wall)
		next = KP_MIN(next, collector->off_cpu_poll.next_ns);
	return next > now ? next - now : 0;
}

void kp_session_run(struct kp_collector *collector)
{
	while (!collector->is_done) {
		const int signal = kp_ring_set_poll(&collector->sampler.rings, collector->signal_fd,
						    get_poll_timeout(collector));
		const bool is_last =
			collector->must_stop || (signal && signal != KP_COLLECTOR_WAKE_SIGNAL);

		run_iteration(collector, signal || is_last, is_last);
		collector->is_done |= is_last;
	}
}
