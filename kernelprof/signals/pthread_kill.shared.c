/*
 * The kernel drops a standard signal that is already pending for the thread, possibly as a sample.
 * The sender therefore sets a flag in the target's TLS, and the sample handler resends the signal.
 */
#include "kernelprof/signals/actions.h"
#include "kernelprof/signals/handlers.h"
#include "kernelprof/support/real_functions.h"
#include "kernelprof/support/stacks.h"

/* Static TLS is at the same offset from every thread's descriptor. */
static struct kp_signal_resend *get_resend_state(pthread_t thread)
{
	return (void *)((uintptr_t)&kp_signal_resend - pthread_self() + thread);
}

KP_INTERPOSE int pthread_kill(pthread_t thread, int signal)
{
	/* signalfd runs no handler to clear the flag, so the signal would be delivered twice. */
	if (signal != KP_SAMPLE_SIGNAL || !kp_owns_sample_signal ||
	    !kp_is_handler(kp_get_program_action(KP_SAMPLE_SIGNAL).handler))
		return kp_get_real_functions()->pthread_kill(thread, signal);

	struct kp_signal_resend *resend = get_resend_state(thread);
	/* The receiver waits for us, so we must not run a handler that waits for it. */
	const uint64_t mask = kp_block_signals();

	atomic_fetch_add(&resend->sender_count, 1);
	atomic_store(&resend->is_undelivered, true);
	const int error = kp_get_real_functions()->pthread_kill(thread, signal);
	atomic_fetch_sub(&resend->sender_count, 1);
	kp_set_signal_mask(mask);
	return error;
}
