/* Thread start and exit. */
#pragma once

#include "kernelprof/runtime/process.h"

enum kp_thread_phase : uint8_t {
	KP_THREAD_NEW,
	KP_THREAD_RUNNING,
	KP_THREAD_EXITED,
};

extern thread_local struct kp_thread_state {
	enum kp_thread_phase phase;
	uint32_t tid;
} kp_thread;

/* Registers the calling thread, whose CPU clock read `started_ns` when the runtime started. */
void kp_threads_init(struct kp_process_state *process, uint64_t started_ns);

/* Registers a thread that bypassed the pthread_create interposer, at its first counted call. */
void kp_adopt_thread(void);

/* Whether a collector samples the process and no call site can be parked, so it needs no signal. */
bool kp_is_passive(const struct kp_process_state *process);

/* In a forked child: drops all references to the parent's segment, and restarts sampling. */
void kp_reset_thread(struct kp_process_state *process, uint64_t started_ns, bool was_passive);
