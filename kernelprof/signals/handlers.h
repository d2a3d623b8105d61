/* The handlers that the runtime installs in the kernel. See actions.h. */
#pragma once

#include <signal.h>

/* Written by other threads that send this one SIGURG: see pthread_kill.shared.c. */
extern thread_local struct kp_signal_resend {
	_Atomic unsigned sender_count; /* threads that are inside pthread_kill */
	_Atomic bool is_undelivered;
} kp_signal_resend;

/* Takes a sample, or forwards the program's own SIGURG. */
void kp_handle_sample_signal(int signal, siginfo_t *info, void *context);

/* Wraps a handler that has SA_ONSTACK, and the default action of a crash signal. */
void kp_forward_signal(int signal, siginfo_t *info, void *context);

/* Dequeues the samples that are pending as `signal`, which the caller has blocked. */
void kp_discard_pending_samples(int signal);

/* Really ignores `signal`, which the caller has blocked. The program's instance stays pending. */
void kp_ignore_signal(int signal);
