/* A process prints its own trace. */
#pragma once

#include "include/segment.h"

/*
 * Prints each thread's last `entries` calls to `fd`. The first `used` bytes of `segment` must be
 * readable. Needs under 3 KB of stack and maps its scratch memory. Returns 0 or a negative errno,
 * and may change errno.
 */
int kp_trace_print_segment(const struct kp_segment *segment, uint32_t used, int fd, size_t entries);
