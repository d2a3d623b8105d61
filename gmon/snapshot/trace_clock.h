/* Turns the cycle counts in trace entries into times on the monotonic clock. */
#pragma once

#include "include/segment.h"

struct kp_trace_clock {
	uint64_t cycles; /* one moment, on both clocks */
	uint64_t monotonic_ns;
	uint64_t rate; /* nanoseconds for 2^32 cycles */
};

/* Takes some tens of microseconds, during which it samples both clocks. */
struct kp_trace_clock kp_trace_calibrate_clock(const struct kp_segment *segment);

uint64_t kp_trace_cycles_to_ns(const struct kp_trace_clock *clock, uint64_t cycles);
