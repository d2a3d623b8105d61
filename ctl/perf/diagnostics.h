/* Turns an errno value into a message that names the setting, its value and the fix. */
#pragma once

#include <sys/types.h>

#include "ctl/base/error.h"
#include "include/segment.h"

/* Like kp_error_set, these set `error` and return false. `error_number` is positive. */

/* For a failure to sample `pid`, or the kernel if that is 0. */
bool kp_explain_perf_error(int error_number, pid_t pid, const struct kp_event *event,
			   struct kp_error *error);

/* For a failure to read the off-CPU state of the threads of `pid`. */
bool kp_explain_off_cpu_error(int error_number, pid_t pid, struct kp_error *error);
