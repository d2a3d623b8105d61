/* The collector of `kgmonctl run`, which is a thread of that command. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "ctl/base/clock.h"
#include "ctl/base/log.h"
#include "ctl/base/memory.h"
#include "ctl/collector/session.h"
#include "ctl/perf/diagnostics.h"
#include "ctl/perf/events.h"
#include "lib/shm/sampling_control.h"

/* The buffers may hold only 1/32 s of samples, so the thread must not wait long for a CPU. */
static constexpr int NICE_VALUE = -10;
static constexpr useconds_t FLUSH_POLL_US = 200;

static void *run_thread(void *argument)
{
	struct kp_collector *collector = argument;

	setpriority(PRIO_PROCESS, (id_t)gettid(), NICE_VALUE);
	kp_session_run(collector);
	collector->completed_ns = UINT64_MAX;
	return nullptr;
}

/* Without kernel samples the runtime is as accurate, and its stacks have no size limit. */
static bool can_sample_all(const struct kp_settings *settings)
{
	return !settings->in_process &&
	       (settings->event.kind == KP_EVENT_CPU || settings->event.kind == KP_EVENT_WALL) &&
	       kp_can_sample_kernel_mode();
}

static bool attach_to_child(struct kp_collector_thread *thread, struct kp_error *error)
{
	struct kp_collector *collector = thread->collector;
	struct kp_tracee *child = kp_tracee_create(collector, collector->root_pid, getpid());
	const bool sample_child = collector->root_lacks_runtime;
	int error_number = kp_is_wall_event(collector) ? kp_check_off_cpu_access(child->pid) : 0;

	if (error_number)
		return kp_explain_off_cpu_error(-error_number, child->pid, error);
	child->executable_inode = kp_read_executable_inode(child->pid);
	child->awaits_exec = true;
	collector->perf_error = kp_perf_is_safe() ? 0 : -EPERM;
	thread->samples_all = can_sample_all(&collector->settings);
	if (sample_child || thread->samples_all || kp_is_wall_event(collector)) {
		child->cpu_times = kp_read_cpu_times(child->pid);
		error_number = collector->perf_error ?: kp_session_attach(child);
		collector->perf_error = error_number;
	}
	if (error_number) {
		kp_perf_sampler_close(&collector->sampler);
		thread->samples_all = false;
	}
	child->has_runtime = !sample_child && !thread->samples_all;
	return !error_number || !sample_child ||
	       kp_explain_perf_error(-error_number, child->pid, &collector->settings.event, error);
}

/* A signal that is ignored by default reaches a signalfd only if every thread blocks it. */
static int create_wake_signalfd(void)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, KP_COLLECTOR_WAKE_SIGNAL);
	sigprocmask(SIG_BLOCK, &signals, nullptr);
	return signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
}

/* The main thread handles all signals but the faults on a truncated segment. */
static bool start_thread(struct kp_collector_thread *thread, struct kp_error *error)
{
	pthread_attr_t attributes;
	sigset_t all_signals;

	sigfillset(&all_signals);
	sigdelset(&all_signals, SIGBUS);
	pthread_attr_init(&attributes);
	pthread_attr_setsigmask_np(&attributes, &all_signals);
	thread->collector->signal_fd = create_wake_signalfd();

	const int error_number = thread->collector->signal_fd < 0
					 ? errno
					 : pthread_create(&thread->thread, &attributes, run_thread,
							  thread->collector);

	pthread_attr_destroy(&attributes);
	return !error_number ||
	       kp_error_set(error, "cannot start a collector: %s", strerror(error_number));
}

static void destroy_collector(struct kp_collector_thread *thread)
{
	if (thread->collector->signal_fd >= 0)
		close(thread->collector->signal_fd);
	kp_session_destroy(thread->collector);
	*thread = (struct kp_collector_thread){};
}

bool kp_start_collector_thread(pid_t child, bool sample_child, const struct kp_settings *settings,
			       struct kp_collector_thread *thread, struct kp_error *error)
{
	thread->collector = kp_session_create(settings, child, true);
	thread->collector->root_lacks_runtime = sample_child;
	if (attach_to_child(thread, error) && start_thread(thread, error))
		return true;
	destroy_collector(thread);
	return false;
}

void kp_flush_collector_thread(const struct kp_collector_thread *thread)
{
	const uint64_t request_ns = kp_read_clock(CLOCK_MONOTONIC);

	if (!thread->collector)
		return;
	kill(getpid(), KP_COLLECTOR_WAKE_SIGNAL);
	while (thread->collector->completed_ns < request_ns)
		usleep(FLUSH_POLL_US);
}

/* The caller frees the array, which ends with 0. */
static pid_t *list_delegating_processes(const struct kp_collector *collector)
{
	pid_t *pids = kp_xcalloc(collector->tracees.count + 1, sizeof *pids);
	size_t count = 0;

	KP_ID_MAP_FOR_EACH (struct kp_tracee, tracee, collector->tracees)
		if (!tracee->has_exited && (kp_delegates_sampling(tracee) || tracee->runtime.path))
			pids[count++] = tracee->pid;
	return pids;
}

void kp_stop_collector_thread(struct kp_collector_thread *thread)
{
	struct kp_error error;

	if (!thread->collector)
		return;
	thread->collector->must_stop = true;
	kill(getpid(), KP_COLLECTOR_WAKE_SIGNAL);
	pthread_join(thread->thread, nullptr);

	pid_t *pids = list_delegating_processes(thread->collector);
	struct kp_settings settings = thread->collector->settings;

	destroy_collector(thread);
	settings.run = 0;
	if (pids[0] && !kp_collect_delegated(pids, &settings, &error))
		kp_warn("the processes that are still running are no longer sampled: %s",
			error.message);
	free(pids);
}
