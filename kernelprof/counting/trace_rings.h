/* Allocates the flight recorder's per-thread rings. The entry stubs append to them. */
#pragma once

#include "include/segment.h"

struct kp_process_state;

struct kp_process_rings {
	_Atomic(struct kp_thread_ring *) head;
	_Atomic uint64_t exit_count;
};

/* Called for a traced call by a thread without a ring. Periodically tries to allocate one. */
void kp_handle_missing_ring(void);

/* Copies the calling thread's name to its ring, if it has one. */
void kp_update_ring_name(void);

/* The calling thread's ring stays readable until another thread reuses it. */
void kp_release_ring(struct kp_process_state *process);

/* While tracing, records a pair of cycle counter and CLOCK_MONOTONIC readings. */
void kp_calibrate_trace(struct kp_segment *segment);
/* In a forked child: drops the ring, which belongs to the parent. */
void kp_reset_ring(void);
