/*
 * The event loop of a process collector. One thread owns it and all of its tracees.
 *
 * For tracees with perf events ("sampled"), perf records report threads, mappings, forks and execs
 * (perf_records.c). The others are scanned through /proc (process_scan.c). Off-CPU time is polled
 * through /proc for both kinds (off_cpu.c).
 */
#pragma once

#include "ctl/collector/tracee.h"
#include "ctl/perf/sampler.h"

struct kp_periodic_task {
	uint64_t last_ns;
	uint64_t next_ns;
	uint64_t cost_ns; /* CPU time of the last run */
};

struct kp_collector {
	struct kp_settings settings; /* with the current event */
	struct kp_event initial_event;
	pid_t root_pid;
	bool root_lacks_runtime;
	bool follows_children; /* under `run`; it also keeps running while tracees are off */
	bool is_done;
	_Atomic bool must_stop;        /* set by another thread */
	_Atomic uint64_t completed_ns; /* the start of the last complete iteration */
	int signal_fd;
	int perf_error; /* a negative errno once perf_event_open has failed */
	bool has_warned;
	bool lost_records;
	struct kp_perf_sampler sampler;
	struct kp_period_control period;
	struct kp_id_map tracees;
	struct kp_dso_cache dso_cache;
	void *unwind_cache;
	uint64_t now_ns; /* the start of this iteration */
	uint64_t last_fork_ns;
	struct kp_periodic_task off_cpu_poll;
	struct kp_periodic_task process_scan;
};

static inline bool kp_is_wall_event(const struct kp_collector *collector)
{
	return collector->settings.event.kind == KP_EVENT_WALL;
}

struct kp_collector *kp_session_create(const struct kp_settings *settings, pid_t pid,
				       bool follows_children);
void kp_session_destroy(struct kp_collector *collector);

/* Opens perf events on all threads of `tracee`. Returns 0 or a negative errno. */
[[nodiscard]] int kp_session_attach(struct kp_tracee *tracee);

/* Runs until it is asked to stop or nothing is left to collect. */
void kp_session_run(struct kp_collector *collector);

/* Logs `error` under `run`, at most once per session. */
void kp_session_warn(const struct kp_tracee *tracee, const struct kp_error *error);
void kp_session_warn_perf_error(const struct kp_tracee *tracee, int error_number);
