/* Starts collectors for a process that is already running. */
#include "ctl/collector/daemon.h"
#include "ctl/collector/process_scan.h"
#include "ctl/collector/session.h"
#include "ctl/perf/diagnostics.h"

static bool attach(struct kp_tracee *tracee, struct kp_error *error)
{
	struct kp_collector *collector = tracee->collector;
	int error_number = kp_is_wall_event(collector) ? kp_check_off_cpu_access(tracee->pid) : 0;

	if (error_number)
		return kp_explain_off_cpu_error(-error_number, tracee->pid, error);
	/* With a runtime, perf is optional: it only attributes preemption time. */
	error_number = kp_session_attach(tracee);
	if (error_number && !tracee->has_runtime)
		return kp_explain_perf_error(-error_number, tracee->pid, &collector->settings.event,
					     error);
	if (error_number) {
		collector->perf_error = error_number;
		kp_perf_sampler_close(&collector->sampler);
		kp_address_space_load(&tracee->space);
	}
	tracee->cpu_times = kp_read_cpu_times(tracee->pid);
	kp_open_runtime_segment(tracee);
	return tracee->writer || tracee->runtime.path || kp_tracee_open_writer(tracee, error);
}

static void *create_collector(pid_t pid, const struct kp_settings *settings, bool has_runtime,
			      struct kp_error *error)
{
	struct kp_process_info info;

	if (!kp_read_task_info(pid, &info) || info.has_exited) {
		kp_error_set(error, "PID %d has exited", pid);
		return nullptr;
	}
	if (info.is_kernel_thread) {
		kp_error_set(error, "PID %d is a kernel thread; use 'kgmonctl on kernel'", pid);
		return nullptr;
	}
	struct kp_collector *collector = kp_session_create(settings, pid, false);
	struct kp_tracee *tracee = kp_tracee_create(collector, pid, 0);
	kp_detect_exec(tracee);
	tracee->has_runtime = has_runtime;
	if (!has_runtime)
		kp_find_runtime_segment(tracee);
	if (!kp_has_active_segment(settings->segment_directory, pid, tracee->start_ticks,
				   has_runtime ? KP_WRITER_WALL : KP_WRITER_COLLECTOR) &&
	    attach(tracee, error))
		return collector;
	kp_session_destroy(collector);
	return nullptr;
}

static void *start_sampling(const void *, pid_t pid, const struct kp_settings *settings,
			    struct kp_error *error)
{
	return create_collector(pid, settings, false, error);
}

static void *start_off_cpu(const void *, pid_t pid, const struct kp_settings *settings,
			   struct kp_error *error)
{
	return create_collector(pid, settings, true, error);
}

/* One collector serves all of the processes. It skips those that have exited meanwhile. */
static void *start_successor(const void *context, pid_t pid, const struct kp_settings *settings,
			     struct kp_error *)
{
	struct kp_collector *collector = kp_session_create(settings, pid, false);
	struct kp_error ignored;

	for (const pid_t *next = context; *next; next++) {
		struct kp_tracee *tracee = kp_tracee_create(collector, *next, 0);

		kp_find_runtime_segment(tracee);
		if (!tracee->runtime.path || !attach(tracee, &ignored))
			kp_tracee_destroy(tracee);
	}
	return collector;
}

static void run_collector(void *state, int signal_fd)
{
	struct kp_collector *collector = state;

	collector->signal_fd = signal_fd;
	kp_session_run(collector);
	kp_session_destroy(collector);
}

bool kp_collect_process(pid_t pid, const struct kp_settings *settings, struct kp_error *error)
{
	return kp_start_daemon(
		&(const struct kp_daemon_ops){ .start = start_sampling, .run = run_collector }, pid,
		settings, error);
}

bool kp_collect_off_cpu(pid_t pid, const struct kp_settings *settings, struct kp_error *error)
{
	return kp_start_daemon(
		&(const struct kp_daemon_ops){ .start = start_off_cpu, .run = run_collector }, pid,
		settings, error);
}

bool kp_collect_delegated(const pid_t *pids, const struct kp_settings *settings,
			  struct kp_error *error)
{
	return kp_start_daemon(
		&(const struct kp_daemon_ops){ start_successor, run_collector, pids }, pids[0],
		settings, error);
}
