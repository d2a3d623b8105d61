/* Reads the state of other processes from /proc. */
#pragma once

#include <sys/types.h>

#include "include/segment.h"

struct kp_proc_path {
	char text[96];
};

/* /proc/PID/FILE, or /proc/PID/task/TID/FILE unless `tid` is 0. */
struct kp_proc_path kp_make_proc_path(pid_t pid, pid_t tid, const char *file);

struct kp_process_info {
	pid_t pid;
	pid_t parent_pid;
	uid_t user;
	uint64_t start_ticks;
	uint64_t cpu_ticks; /* this and the fault counts include exited threads */
	uint64_t minor_faults;
	uint64_t major_faults;
	char name[KP_THREAD_NAME_BYTES];
	bool has_exited;        /* all threads have exited; it may be a zombie */
	bool is_leader_exiting; /* PF_EXITING, which stays set after the exit */
	bool is_kernel_thread;
	bool is_secondary_thread; /* not a thread group leader */
};

/* Reads /proc/ID/stat. Succeeds for zombies too. */
[[nodiscard]] bool kp_read_task_info(pid_t id, struct kp_process_info *info);

/* Returns false unless the process is running. A TID resolves to its thread group. */
[[nodiscard]] bool kp_read_process_info(pid_t pid, struct kp_process_info *info);

/* The TIDs of `pid`, or all PIDs if it is 0. The caller frees the array. */
pid_t *kp_list_tasks(pid_t pid, size_t *count);
pid_t *kp_list_children(pid_t pid, size_t *count);

/* The last number on a line such as "Tgid: 42" of /proc/PID/status, or 0. */
uint64_t kp_read_status_number(pid_t pid, const char *key);

/* Leaves `name` unchanged if the thread has exited. */
void kp_read_thread_name(pid_t pid, pid_t tid, char name[KP_THREAD_NAME_BYTES]);

/* Returns 0 if the process has exited or access is denied. */
uint64_t kp_read_executable_inode(pid_t pid);

struct kp_schedstat {
	uint64_t running_ns;
	uint64_t runnable_ns;
	uint64_t timeslice_count;
};

/* Returns 0 or a negative errno. */
[[nodiscard]] int kp_read_schedstat(pid_t pid, pid_t tid, struct kp_schedstat *schedstat);

/* The number in /proc/sys/kernel/NAME, or `fallback`. */
long kp_read_kernel_sysctl(const char *name, long fallback);

/*
 * Calls `visit` with each line, of any length and without its newline, until it returns false.
 * Returns false if `path` cannot be opened.
 */
bool kp_for_each_line(const char *path, bool (*visit)(void *context, char *line), void *context);

/* Raises the soft RLIMIT_NOFILE to the hard limit, and returns it. */
uint64_t kp_raise_descriptor_limit(void);
