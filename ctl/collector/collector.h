/*
 * A collector is a detached kgmonctl process that samples from outside: a process without the
 * runtime or whose runtime delegates, off-CPU time, or the kernel. It writes ordinary segments, so
 * every other command treats its target like any profiled process.
 *
 * - It applies each segment's mode and event within milliseconds. Except under `run`, it exits when
 *   the mode is not KP_MODE_ON or its target exits. The segment remains.
 * - A restarted collector resumes that segment's profile.
 * - If the writer is KP_WRITER_COLLECTOR, _WALL or _KERNEL and the segment is no longer locked,
 *   `finished` is set after a clean exit. Otherwise the collector was killed.
 *
 * Collectors use the settings segment_directory, event and memory_limit; under `run` also start and
 * run. Each start function returns once sampling has begun, and is idempotent.
 */
#pragma once

#include <pthread.h>
#include <sys/types.h>

#include "ctl/base/error.h"
#include "lib/config/settings.h"

/* Samples a process whose runtime is absent or delegates; with the wall event, its off-CPU time
 * too. */
[[nodiscard]] bool kp_collect_process(pid_t pid, const struct kp_settings *settings,
				      struct kp_error *error);

/* Takes over from the collector of a `run` that has ended. `pids` ends with 0. */
[[nodiscard]] bool kp_collect_delegated(const pid_t *pids, const struct kp_settings *settings,
					struct kp_error *error);

/* Adds off-CPU time for a process whose runtime is set to the wall event. */
[[nodiscard]] bool kp_collect_off_cpu(pid_t pid, const struct kp_settings *settings,
				      struct kp_error *error);

/* The segment is named with PID 0. */
[[nodiscard]] bool kp_collect_kernel(const struct kp_settings *settings, struct kp_error *error);

/* Whether a collector serves the segment, which must be alive. */
bool kp_has_collector(const struct kp_segment *segment);

/*
 * After a change of mode or event, waits until the segment's collector has applied it and flushed
 * its samples. Returns immediately if the segment has no running collector, and false on timeout.
 */
bool kp_wait_for_collector(const struct kp_segment *segment, int segment_fd);

/*
 * Returns the reason why the runtime cannot be preloaded into `command`, which is resolved as by
 * execvp: "is statically linked", "is a Go program", "is set-uid" and so on. Returns nullptr if it
 * can be, if the program is linked with the runtime, or if the file is unreadable.
 */
const char *kp_get_preload_obstacle(const char *command);

/* Under `run` the collector is a thread, because Yama grants ptrace access only to ancestors. */
struct kp_collector_thread {
	struct kp_collector *collector; /* nullptr if none was started */
	pthread_t thread;
	bool samples_all; /* the runtimes of the command's processes may delegate to it */
};

/*
 * Follows `child`, which must not exec until this returns, and all its descendants. Samples all of
 * them if it may sample kernel mode, and otherwise those that cannot load the runtime. With the
 * wall event it adds their off-CPU time. `sample_child` means that `child` cannot load the runtime.
 */
[[nodiscard]] bool kp_start_collector_thread(pid_t child, bool sample_child,
					     const struct kp_settings *settings,
					     struct kp_collector_thread *thread,
					     struct kp_error *error);

/* Waits until all samples of the processes that have exited are in their segments. */
void kp_flush_collector_thread(const struct kp_collector_thread *thread);

/*
 * Joins the thread. Its own segments are complete and unlocked on return. Running processes that
 * delegate to it get a detached collector.
 */
void kp_stop_collector_thread(struct kp_collector_thread *thread);
