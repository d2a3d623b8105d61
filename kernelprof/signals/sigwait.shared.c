/* A SIGURG that a thread dequeues must not be resent: see pthread_kill.shared.c. */
#include "kernelprof/signals/actions.h"
#include "kernelprof/signals/handlers.h"
#include "kernelprof/support/real_functions.h"

static void handle_dequeued_signal(int signal)
{
	if (signal == KP_SAMPLE_SIGNAL)
		atomic_store(&kp_signal_resend.is_undelivered, false);
}

KP_INTERPOSE int sigwait(const sigset_t *set, int *signal)
{
	const int result = kp_get_real_functions()->sigwait(set, signal);

	handle_dequeued_signal(result == 0 ? *signal : 0);
	return result;
}

KP_INTERPOSE int sigtimedwait(const sigset_t *set, siginfo_t *info, const struct timespec *timeout)
{
	const int result = kp_get_real_functions()->sigtimedwait(set, info, timeout);

	handle_dequeued_signal(result);
	return result;
}

KP_INTERPOSE int sigwaitinfo(const sigset_t *set, siginfo_t *info)
{
	return sigtimedwait(set, info, nullptr);
}
