/*
 * Any descriptor that the runtime opens can race with another thread's dup2 or leak through its
 * fork. A multithreaded process therefore opens files in a helper task with a private descriptor
 * table. The task exists only while its caller waits, and debuggers do not see it.
 */
#pragma once

#include <sched.h>

#define KP_HELPER_CLONE_FLAGS                                                               \
	(CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM | \
	 CLONE_VFORK | CLONE_UNTRACED)

/*
 * Calls `function` with a private descriptor table, sharing the caller's memory and TLS. The caller
 * must have blocked all signals. Returns false if `function` could not be called.
 */
bool kp_run_in_helper_task(void (*function)(void *), void *argument);
