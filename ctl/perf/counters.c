#include "ctl/perf/counters.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "ctl/base/clock.h"
#include "ctl/base/memory.h"
#include "ctl/perf/events.h"
#include "ctl/proc/process.h"

static constexpr uint64_t RESERVED_DESCRIPTORS = 32;

const char *const kp_count_names[KP_COUNT_KINDS] = {
	"cycles",           "instructions", "cache-misses", "branch-misses",
	"context-switches", "page-faults",  "cpu-ns",
};

static const struct {
	uint32_t type;
	uint64_t config;
} events[] = {
	[KP_COUNT_CYCLES] = { PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES },
	[KP_COUNT_INSTRUCTIONS] = { PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS },
	[KP_COUNT_CACHE_MISSES] = { PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES },
	[KP_COUNT_BRANCH_MISSES] = { PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES },
	[KP_COUNT_CONTEXT_SWITCHES] = { PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES },
	[KP_COUNT_PAGE_FAULTS] = { PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS },
};

/* One event on each thread, or for the kernel on each CPU. */
struct counter {
	int *fds;
	size_t count;
	int error_number;
};

struct kp_counters {
	pid_t pid;
	struct counter by_kind[KP_COUNT_OF(events)];
	struct kp_counts initial;
	struct kp_counts latest; /* cached, because /proc/PID disappears at exit */
	uint64_t start_ns;
	size_t skipped_thread_count;
	bool is_user_only;
};

static uint64_t count_context_switches(pid_t pid)
{
	size_t count;
	pid_t *threads = kp_list_tasks(pid, &count);
	uint64_t sum = 0;

	for (size_t i = 0; i < count; i++)
		sum += kp_read_status_number(threads[i], "voluntary_ctxt_switches") +
		       kp_read_status_number(threads[i], "nonvoluntary_ctxt_switches");
	free(threads);
	return sum;
}

static struct kp_counts read_procfs_counts(pid_t pid, bool with_switches)
{
	struct kp_counts counts = {};
	struct kp_process_info process;
	clockid_t clock;
	const bool is_known =
		pid && kp_read_process_info(pid, &process) && !clock_getcpuclockid(pid, &clock);

	for (int kind = 0; kind < KP_COUNT_KINDS; kind++)
		counts.by_kind[kind] = (struct kp_count){
			.running_fraction = 1,
			.error_number = is_known && kind >= KP_HARDWARE_COUNTS ? 0 : -ENODATA
		};
	if (is_known) {
		counts.by_kind[KP_COUNT_CONTEXT_SWITCHES].value =
			with_switches ? count_context_switches(pid) : 0;
		counts.by_kind[KP_COUNT_PAGE_FAULTS].value =
			process.minor_faults + process.major_faults;
		counts.by_kind[KP_COUNT_CPU_NS].value = kp_read_clock(clock);
	}
	return counts;
}

struct kp_counts kp_read_lifetime_counts(pid_t pid)
{
	return read_procfs_counts(pid, true);
}

/* /proc costs one read per thread for context switches, so perf is preferred for those. */
static struct kp_counts read_fallback_counts(const struct kp_counters *counters)
{
	return read_procfs_counts(counters->pid,
				  counters->by_kind[KP_COUNT_CONTEXT_SWITCHES].error_number != 0);
}

static int open_event(const struct kp_counters *counters, size_t kind, pid_t tid, int cpu)
{
	struct perf_event_attr attributes = {
		.type = events[kind].type,
		.config = events[kind].config,
		.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
		.inherit = counters->pid != 0,
		.inherit_thread = counters->pid != 0,
		.exclude_user = !counters->pid && kind < KP_HARDWARE_COUNTS,
		.exclude_kernel = counters->is_user_only && kind < KP_HARDWARE_COUNTS,
	};

	const int fd = kp_perf_event_open(attributes, tid, cpu, -1);

	if (fd != -EINVAL || !attributes.inherit)
		return fd;
	/* Before Linux 5.13, `inherit` would include child processes too. */
	attributes.inherit = 0;
	attributes.inherit_thread = 0;
	return kp_perf_event_open(attributes, tid, cpu, -1);
}

static void open_events(struct kp_counters *counters, pid_t tid, int cpu)
{
	for (size_t kind = 0; kind < KP_COUNT_OF(events); kind++) {
		struct counter *counter = &counters->by_kind[kind];
		const int fd = counter->error_number ?: open_event(counters, kind, tid, cpu);

		/* An exited thread or an offline CPU is not an error. */
		if (fd >= 0)
			*KP_APPEND(counter->fds, counter->count) = fd;
		else if (fd != -ESRCH && !(fd == -ENODEV && counter->count))
			counter->error_number = fd;
	}
}

/* Opens each event on the calling thread. Returns the number of descriptors needed per thread. */
static size_t probe_events(struct kp_counters *counters)
{
	size_t usable_count = 0;

	for (size_t kind = 0; kind < KP_COUNT_PAGE_FAULTS; kind++) {
		int fd = open_event(counters, kind, 0, -1);

		if (fd == -EACCES && kind == 0) {
			counters->is_user_only = true;
			fd = open_event(counters, kind, 0, -1);
		}
		counters->by_kind[kind].error_number = fd < 0 ? fd : close(fd);
		usable_count += fd >= 0;
	}
	counters->by_kind[KP_COUNT_PAGE_FAULTS].error_number = -ENODATA;
	return usable_count;
}

struct thread_cpu_time {
	pid_t tid;
	uint64_t cpu_ns;
};

static int compare_cpu_time_descending(const void *left, const void *right)
{
	const struct thread_cpu_time *a = left, *b = right;

	return (a->cpu_ns < b->cpu_ns) - (a->cpu_ns > b->cpu_ns);
}

static void sort_by_cpu_time(pid_t *tids, size_t count)
{
	struct thread_cpu_time *threads = kp_xcalloc(count, sizeof(*threads));

	for (size_t i = 0; i < count; i++) {
		struct kp_schedstat schedstat = {};

		(void)kp_read_schedstat(tids[i], 0, &schedstat);
		threads[i] = (struct thread_cpu_time){ tids[i], schedstat.running_ns };
	}
	qsort(threads, count, sizeof(*threads), compare_cpu_time_descending);
	for (size_t i = 0; i < count; i++)
		tids[i] = threads[i].tid;
	free(threads);
}

static void open_on_threads(struct kp_counters *counters, uint64_t limit)
{
	const size_t events_per_thread = probe_events(counters);
	const size_t max_threads =
		(limit - KP_MIN(limit, RESERVED_DESCRIPTORS)) / KP_MAX(events_per_thread, 1);
	size_t count;
	pid_t *threads = kp_list_tasks(counters->pid, &count);

	if (count > max_threads) {
		/* /proc has the context switches of every thread, at no cost in descriptors. */
		counters->by_kind[KP_COUNT_CONTEXT_SWITCHES].error_number = -EMFILE;
		sort_by_cpu_time(threads, count);
		counters->skipped_thread_count = count - max_threads;
	}
	for (size_t i = 0; i < KP_MIN(count, max_threads); i++)
		open_events(counters, threads[i], -1);
	free(threads);
}

struct kp_counters *kp_counters_open(pid_t pid)
{
	struct kp_counters *counters = kp_xcalloc(1, sizeof(*counters));
	const uint64_t max_descriptors = kp_raise_descriptor_limit();

	counters->pid = pid;
	if (pid)
		open_on_threads(counters, max_descriptors);
	else
		for (int cpu_count = get_nprocs_conf(), i = 0; i < cpu_count; i++)
			open_events(counters, -1, i);
	counters->start_ns = kp_read_clock(CLOCK_MONOTONIC);
	counters->initial = counters->latest = read_fallback_counts(counters);
	return counters;
}

void kp_counters_close(struct kp_counters *counters)
{
	for (size_t kind = 0; counters && kind < KP_COUNT_OF(events); kind++) {
		for (size_t i = 0; i < counters->by_kind[kind].count; i++)
			close(counters->by_kind[kind].fds[i]);
		free(counters->by_kind[kind].fds);
	}
	free(counters);
}

static struct kp_count read_counter(const struct counter *counter)
{
	double value = 0, enabled = 0, running = 0;

	for (size_t i = 0; i < counter->count; i++) {
		struct {
			uint64_t value, enabled_ns, running_ns;
		} reading;

		if (read(counter->fds[i], &reading, sizeof(reading)) != sizeof(reading))
			continue;
		if (reading.running_ns)
			value += (double)reading.value *
				 ((double)reading.enabled_ns / (double)reading.running_ns);
		enabled += (double)reading.enabled_ns;
		running += (double)reading.running_ns;
	}
	return (struct kp_count){ .value = (uint64_t)value,
				  .running_fraction = enabled > 0 ? running / enabled : 1,
				  .error_number = counter->error_number };
}

struct kp_counts kp_counters_read(struct kp_counters *counters)
{
	const struct kp_counts lifetime = read_fallback_counts(counters);

	if (!lifetime.by_kind[KP_COUNT_CPU_NS].error_number)
		counters->latest = lifetime;

	struct kp_counts counts = counters->latest;

	for (size_t kind = 0; kind < KP_COUNT_KINDS; kind++) {
		struct kp_count *count = &counts.by_kind[kind];

		count->value -= KP_MIN(count->value, counters->initial.by_kind[kind].value);
		if (kind < KP_COUNT_OF(events) &&
		    (count->error_number || !counters->by_kind[kind].error_number))
			*count = read_counter(&counters->by_kind[kind]);
	}
	counts.elapsed_ns = kp_read_clock(CLOCK_MONOTONIC) - counters->start_ns;
	counts.skipped_thread_count = counters->skipped_thread_count;
	counts.is_user_only = counters->is_user_only;
	return counts;
}
