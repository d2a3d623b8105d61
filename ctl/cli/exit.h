/* Log an error and call exit(), which runs the atexit handlers. For commands only. */
#pragma once

#include <stdlib.h>

#include "ctl/base/log.h"

#define kp_fail(...) (kp_warn(__VA_ARGS__), exit(KP_EXIT_FAILED))
#define kp_fail_usage(...) (kp_warn(__VA_ARGS__), exit(KP_EXIT_USAGE))

/* Exits with `error` unless the call that was given it `succeeded`. */
static inline void kp_require(bool succeeded, const struct kp_error *error)
{
	if (succeeded)
		return;
	kp_warn("%s", error->message);
	exit(error->status);
}
