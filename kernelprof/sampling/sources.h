/*
 * Synchronizes the calling thread's sample sources with the segment header. A thread always has a
 * perf task clock or, failing that, a tick timer; while nothing is sampled, it is a slow heartbeat.
 * A perf counter is added while its event is profiled. Signals must be blocked during these calls.
 */
#pragma once

#include "kernelprof/runtime/process.h"

/* A new clock starts after `delay_ns`, the CPU time that the last sample has already covered. */
void kp_sync_sources(struct kp_process_state *process, uint64_t delay_ns);
void kp_stop_sources(struct kp_process_state *process);

/* From now on timers expire only in user mode, so that they interrupt no system call. */
void kp_avoid_kernel_ticks(void);

/* Whether a sample source sent the signal. */
bool kp_is_sample(const siginfo_t *info);
