/* A process that a collector tracks, and its threads. */
#pragma once

#include "ctl/collector/address_space.h"
#include "ctl/collector/off_cpu.h"
#include "ctl/collector/period_control.h"
#include "ctl/collector/runtime_segment.h"
#include "ctl/collector/segment_writer.h"

struct kp_tracee_thread {
	pid_t tid;
	char name[KP_THREAD_NAME_BYTES];
	kp_ref ref;               /* 0 until it is in the segment */
	bool has_direct_tracking; /* events, as opposed to inherited ones */
	struct kp_thread_events events;
	struct kp_off_cpu_state off_cpu;
};

/* Tracks the mode in the runtime's own segment. */
struct kp_runtime_mirror {
	int fd; /* or -1 */
	uint32_t switch_count;
	bool was_searched;
	bool has_been_on;
};

struct kp_tracee {
	struct kp_collector *collector;
	pid_t pid;
	pid_t parent_pid;
	uint64_t start_ticks;
	char name[KP_THREAD_NAME_BYTES];
	enum kp_mode mode;
	bool is_sampled;
	bool has_runtime; /* that samples itself, so the collector adds only off-CPU time */
	bool has_called_exec;
	bool awaits_exec; /* the child of `run`, before its first exec */
	bool has_exited;
	bool is_exit_confirmed; /* the ring buffers were read after the exit */
	bool needs_scan;
	struct kp_cpu_times cpu_times; /* at the last reading */
	struct kp_attribution attribution;

	/* State of the current executable. */
	struct kp_id_map threads;
	struct kp_address_space space;
	uint64_t exec_time_ns;
	uint64_t executable_inode;
	uint64_t maps_read_ns;
	struct kp_segment_writer *writer;
	bool writer_failed;
	struct kp_runtime_segment runtime;
	struct kp_runtime_mirror mirror;
};

struct kp_tracee *kp_tracee_create(struct kp_collector *collector, pid_t pid, pid_t parent);
void kp_tracee_destroy(struct kp_tracee *tracee);

/* Adds the thread if it is new. */
struct kp_tracee_thread *kp_tracee_get_thread(struct kp_tracee *tracee, pid_t tid);
void kp_tracee_remove_thread(struct kp_tracee *tracee, pid_t tid);

/* Synchronizes `threads` with /proc/PID/task. */
void kp_tracee_refresh_threads(struct kp_tracee *tracee);
void kp_tracee_handle_exec(struct kp_tracee *tracee, const char *name);
void kp_tracee_set_has_runtime(struct kp_tracee *tracee);
