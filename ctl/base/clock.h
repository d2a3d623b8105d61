/* Clocks, in nanoseconds. */
#pragma once

#include <stdint.h>
#include <time.h>

#include "include/annotations.h"

/* Returns 0 if the clock cannot be read. */
static inline uint64_t kp_read_clock(clockid_t clock)
{
	struct timespec now;

	if (clock_gettime(clock, &now) != 0)
		return 0;
	return (uint64_t)now.tv_sec * KP_NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

static inline struct timespec kp_ns_to_timespec(uint64_t nanoseconds)
{
	return (struct timespec){ .tv_sec = (time_t)(nanoseconds / KP_NS_PER_SECOND),
				  .tv_nsec = (long)(nanoseconds % KP_NS_PER_SECOND) };
}
