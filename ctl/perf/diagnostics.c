#include "ctl/perf/diagnostics.h"

#include <errno.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ctl/proc/process.h"
#include "lib/base/procfs.h"
#include "lib/config/settings.h"

/* The highest kernel.perf_event_paranoid that lets users profile their own processes. */
static constexpr long MAX_PARANOID_LEVEL = 2;

static unsigned long long get_soft_limit(__rlimit_resource_t resource)
{
	struct rlimit limit = {};

	getrlimit(resource, &limit);
	return limit.rlim_cur;
}

/* The /proc files of a non-dumpable process belong to root. */
static bool has_other_owner(pid_t pid)
{
	struct stat status;

	return pid && geteuid() != 0 &&
	       stat(kp_make_proc_path(pid, 0, "stat").text, &status) == 0 &&
	       status.st_uid != geteuid();
}

static bool explain_other_owner(pid_t pid, struct kp_error *error)
{
	return kp_error_set(
		error,
		"PID %d belongs to another user, or has changed its privileges; use sudo to profile it",
		pid);
}

static bool explain_denial(int error_number, pid_t pid, struct kp_error *error)
{
	const long paranoid = kp_read_kernel_sysctl("perf_event_paranoid", MAX_PARANOID_LEVEL);
	const uint32_t filter_count = kp_count_seccomp_filters();

	if (has_other_owner(pid))
		return explain_other_owner(pid, error);
	if (geteuid() != 0 && paranoid > MAX_PARANOID_LEVEL && error_number == EACCES)
		return kp_error_set(
			error,
			"perf events are denied: kernel.perf_event_paranoid is %ld; run 'sudo sysctl kernel.perf_event_paranoid=2', or use sudo",
			paranoid);
	if (filter_count && error_number != EACCES)
		return kp_error_set(
			error,
			"perf events are denied: Seccomp_filters is %u, as in a container; allow perf_event_open (docker run --cap-add PERFMON), or run kgmonctl on the host",
			filter_count);
	if (error_number == ENOSYS)
		return kp_error_set(
			error,
			"this kernel lacks perf events (CONFIG_PERF_EVENTS); link the program with -lkernelprof instead");
	return kp_error_set(
		error,
		"perf events are denied (%s): kernel.perf_event_paranoid is %ld; use sudo, or grant CAP_PERFMON and CAP_SYS_PTRACE",
		strerror(error_number), paranoid);
}

static bool explain_invalid_event(const struct kp_event *event, struct kp_error *error)
{
	const long max_rate = kp_read_kernel_sysctl("perf_event_max_sample_rate", KP_MAX_RATE);

	if (!event->period && kp_get_event_rate(event) > (uint64_t)max_rate)
		return kp_error_set(
			error,
			"the rate is too high: kernel.perf_event_max_sample_rate is %ld; raise that, or give --rate %ld",
			max_rate, max_rate);
	return kp_error_set(error, "this machine cannot sample the event %s; try --event cpu",
			    event->name);
}

bool kp_explain_perf_error(int error_number, pid_t pid, const struct kp_event *event,
			   struct kp_error *error)
{
	if (event->kind == KP_EVENT_TIMER)
		return kp_error_set(
			error,
			"the timer event works only inside a program that has the runtime; use --event cpu");
	switch (error_number) {
	case EACCES:
	case EPERM:
	case ENOSYS:
		return explain_denial(error_number, pid, error);
	case ESRCH:
		return kp_error_set(error, "PID %d has exited", pid);
	case EMFILE:
		return kp_error_set(
			error,
			"sampling needs one file descriptor per thread per CPU, and 'ulimit -Hn' is %llu; raise it",
			get_soft_limit(RLIMIT_NOFILE));
	case ENOMEM:
		return kp_error_set(
			error,
			"no locked memory is left for samples: kernel.perf_event_mlock_kb is %ld and 'ulimit -l' is %llu; raise either, or stop another profiler",
			kp_read_kernel_sysctl("perf_event_mlock_kb", 0),
			get_soft_limit(RLIMIT_MEMLOCK) / 1024);
	case ENOENT:
	case ENODEV:
	case EINVAL:
	case EOPNOTSUPP:
		return explain_invalid_event(event, error);
	default:
		return kp_error_set(error, "cannot sample %s: %s", event->name,
				    strerror(error_number));
	}
}

bool kp_explain_off_cpu_error(int error_number, pid_t pid, struct kp_error *error)
{
	const long scope = kp_read_kernel_sysctl("yama/ptrace_scope", 0);

	if (error_number == ENOENT)
		return kp_error_set(
			error,
			"wall time needs /proc/%d/schedstat and syscall, which this kernel lacks (CONFIG_SCHED_INFO); use --event cpu",
			pid);
	if (has_other_owner(pid))
		return explain_other_owner(pid, error);
	if (scope == 0)
		return kp_error_set(
			error,
			"cannot read the off-CPU stacks of PID %d (%s); use sudo, or grant CAP_SYS_PTRACE",
			pid, strerror(error_number));
	return kp_error_set(
		error,
		"cannot read the off-CPU stacks of PID %d: kernel.yama.ptrace_scope is %ld; %s",
		pid, scope,
		scope == 1   ? "use sudo, or start it with 'kgmonctl run --event wall'"
		: scope == 2 ? "use sudo"
			     : "lower it at the next boot");
}
