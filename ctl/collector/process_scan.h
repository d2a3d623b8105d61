/*
 * Tracks through /proc the tracees that have no perf events. Under `run` that is usually all of
 * them, because they have the runtime; the scan finds and attaches descendants that cannot load it.
 */
#pragma once

#include "ctl/collector/tracee.h"

/* Detects the forks, execs and exits of unsampled tracees. */
void kp_scan_processes(struct kp_collector *collector);

/* Calls kp_tracee_handle_exec if the executable of an unsampled tracee has changed. */
void kp_detect_exec(struct kp_tracee *tracee);
