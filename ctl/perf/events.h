/* Encodes, probes and opens perf events. */
#pragma once

#include <linux/perf_event.h>
#include <sys/types.h>

#include "ctl/base/error.h"
#include "include/segment.h"

/* Returns `name` in the syntax that the runtime parses. The result is never freed. */
[[nodiscard]] const char *kp_encode_event(const char *name, struct kp_error *error);

/* Fails unless the caller can sample `event`. Clock events always pass. */
[[nodiscard]] bool kp_check_event(const struct kp_event *event, struct kp_error *error);

/*
 * Whether perf_event_open can be called without a seccomp filter killing the process. If there is
 * a filter, the first call probes it in a child process.
 */
bool kp_perf_is_safe(void);

/* The same for every system call that the runtime makes. */
bool kp_runtime_calls_are_safe(void);

/* Whether the caller may sample its own processes in kernel mode. */
bool kp_can_sample_kernel_mode(void);

/*
 * Redirects records to the ring buffer of `output_fd` unless that is -1. Returns a descriptor or a
 * negative errno, which is -EPERM unless kp_perf_is_safe.
 */
[[nodiscard]] int kp_perf_event_open(struct perf_event_attr attributes, pid_t tid, int cpu,
				     int output_fd);

/* Whether the negative errno means that the event is unsupported, as opposed to denied. */
bool kp_event_is_missing(int error_number);
