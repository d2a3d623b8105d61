/*
 * Records the calling thread's weights, and accounts for its CPU time. The functions that take
 * `weight_ns` do nothing unless CPU time is being profiled.
 */
#pragma once

#include <ucontext.h>

#include "kernelprof/runtime/process.h"

bool kp_is_sampling_time(const struct kp_process_state *process);

void kp_attribute_to_stack(struct kp_process_state *process, const ucontext_t *context,
			   uint64_t weight_ns, enum kp_activity activity);

/* For an overflow whose signal was late: only the instruction's address is known. */
void kp_attribute_to_address(struct kp_process_state *process, uintptr_t address,
			     uint64_t weight_ns);

/* For `sample_count` periods in the kernel, whose calling function is unknown. */
void kp_attribute_to_system(struct kp_process_state *process, uint64_t weight_ns,
			    uint64_t sample_count);

/* The time is reported as unsampled. */
void kp_leave_unsampled(const struct kp_process_state *process, uint64_t weight_ns);

void kp_attribute_events(struct kp_process_state *process, const ucontext_t *context,
			 uint64_t event_count);

/* Accounts for the thread's CPU clock up to `end_ns`, while CPU time is not being profiled. */
void kp_discard_time_until(struct kp_process_state *process, uint64_t end_ns);

void kp_add_overhead_since(uint64_t start_ns);
void kp_record_overhead(struct kp_process_state *process);

void kp_update_thread_name(struct kp_process_state *process);
