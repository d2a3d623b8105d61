/* Virtualizes the signal mask, to keep the sample signal unblocked. See actions.h. */
#pragma once

#include <ucontext.h>

#include "kernelprof/signals/actions.h"

/* The state of the sample signals in the mask that the program sees. */
extern thread_local struct kp_virtual_mask {
	bool is_blocked;
	bool uses_fallback; /* the real mask follows the program's for SIGURG, but not SIGSTKFLT */
	bool is_fallback_blocked;
	uint64_t other_blocked; /* the real mask when is_blocked was set */
	long vfork_pid;         /* a vfork child whose real mask is the program's */
} kp_thread_mask;

/* The signal that the calling thread's sources send. */
static inline int kp_get_sample_signal(void)
{
	return kp_thread_mask.uses_fallback ? KP_FALLBACK_SIGNAL : KP_SAMPLE_SIGNAL;
}

/* Sets a new thread's mask to `mask`, but blocks the sample signal only virtually. */
void kp_unblock_sample_signal(uint64_t mask);

/* Returns the signals that the virtual mask blocks, given the thread's real mask. */
uint64_t kp_get_virtually_blocked(uint64_t real_mask);

/* The same for the current real mask, and also in a vfork child. */
uint64_t kp_read_virtually_blocked(void);

/*
 * Blocks `signal` in the real mask when the handler returns, so that the program's own instance
 * stays pending. Moves the thread's sources to the fallback signal, or pauses them if it is that.
 */
void kp_hold_signal(int signal, ucontext_t *context);
