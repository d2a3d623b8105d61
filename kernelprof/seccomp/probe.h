/*
 * An inherited seccomp filter cannot be read without privileges, and may kill the process for any
 * system call. The probe makes each of the runtime's calls in a short-lived child, and records
 * those that kill it. The child sends no SIGCHLD and dumps no core. Shared with kgmonctl.
 */
#pragma once

#include <sched.h>
#include <stdint.h>

/* No exit signal. Memory is copied, since whether a process dumps core is a property of that. */
#define KP_PROBE_CLONE_FLAGS (CLONE_VFORK | CLONE_UNTRACED)

/* Returns 0, or a negative errno if no child can be started. Call it before starting threads. */
int kp_probe_seccomp_filters(void);

/*
 * Whether the call killed the probe's child. A call that was not probed counts as fatal if any
 * other was, and one with other arguments if any with its number was.
 */
bool kp_is_fatal_call(long number, const long arguments[6]);

bool kp_has_fatal_calls(void);
bool kp_is_probed_call(long number);
