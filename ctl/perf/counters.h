/* Counts the hardware and software events of another process, like perf stat. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

enum kp_counter_kind : int {
	KP_COUNT_CYCLES,
	KP_COUNT_INSTRUCTIONS,
	KP_COUNT_CACHE_MISSES,
	KP_COUNT_BRANCH_MISSES,
	/* The kernel accounts the following for every process, so they do not need perf. */
	KP_COUNT_CONTEXT_SWITCHES,
	KP_COUNT_PAGE_FAULTS,
	KP_COUNT_CPU_NS,
	KP_COUNT_KINDS,
};

#define KP_HARDWARE_COUNTS KP_COUNT_CONTEXT_SWITCHES

/* The event names that perf uses. */
extern const char *const kp_count_names[KP_COUNT_KINDS];

struct kp_count {
	uint64_t value;
	double running_fraction; /* time_running / time_enabled; `value` is already scaled */
	int error_number; /* a negative errno if there is no value: see kp_event_is_missing */
};

struct kp_counts {
	struct kp_count by_kind[KP_COUNT_KINDS];
	uint64_t elapsed_ns;
	size_t skipped_thread_count; /* over RLIMIT_NOFILE; those with the least CPU time */
	bool is_user_only;           /* the hardware counts have exclude_kernel */
};

struct kp_counters;

/* Starts counting all current and future threads of `pid`. PID 0 counts kernel mode on all CPUs. */
struct kp_counters *kp_counters_open(pid_t pid);
void kp_counters_close(struct kp_counters *counters);

/* The counts since kp_counters_open, including those of exited threads. */
struct kp_counts kp_counters_read(struct kp_counters *counters);

/*
 * The counts since process start. Hardware counts have -ENODATA, and context switches cover only
 * the running threads.
 */
struct kp_counts kp_read_lifetime_counts(pid_t pid);
