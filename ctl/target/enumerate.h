/* Enumerates targets. The caller closes those that are returned. */
#pragma once

#include "ctl/target/target.h"

struct kp_target_list {
	struct kp_target **at;
	size_t count;
};

/* The target may have no segments. Returns nullptr unless the process is running. */
struct kp_target *kp_open_running_target(pid_t pid);
struct kp_target *kp_open_kernel_target(void);

/* Adds the targets with segments in the search directories, in PID order. PID 0 selects all. */
void kp_enumerate_segments(struct kp_target_list *targets, pid_t pid);

/* Like kp_enumerate_segments(targets, 0), but faster because it skips exited processes. */
void kp_enumerate_live_segments(struct kp_target_list *targets);

/*
 * Adds running processes that are not yet in `targets`: those called `name`, profiled or not; or,
 * if `name` is nullptr, those that the caller may profile and whose segments are in another
 * directory.
 */
void kp_enumerate_processes(struct kp_target_list *targets, const char *name);

/* KERNELPROF_DIR restricts the search to that directory, unless a process is named. */
bool kp_is_enumeration_confined(void);

void kp_target_list_close(struct kp_target_list *targets);
