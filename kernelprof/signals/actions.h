/*
 * Samples arrive as SIGURG, which is ignored by default and leaves SIGPROF to the program. The
 * runtime keeps it handled, unblocked and on its own alternate stack, and virtualizes the signal
 * API: the program reads back what it set, receives its own SIGURGs, and its handlers run on the
 * stacks that it chose.
 *
 * A SIGURG that the program has blocked must stay pending, so the thread that receives one really
 * blocks it. That thread's samples then arrive as SIGSTKFLT, which Linux never sends.
 */
#pragma once

#include <signal.h>
#include <stdatomic.h>

#include "lib/base/syscall.h"

#define KP_SAMPLE_SIGNAL SIGURG
#define KP_FALLBACK_SIGNAL SIGSTKFLT
#define KP_LAST_SIGNAL 64
#define KP_SIGNAL_BIT(signal) (1ULL << ((signal) - 1))
#define KP_SAMPLE_BIT KP_SIGNAL_BIT(KP_SAMPLE_SIGNAL)
#define KP_FALLBACK_BIT KP_SIGNAL_BIT(KP_FALLBACK_SIGNAL)

struct kp_signal_action {
	uintptr_t handler;
	uint64_t mask;
	int flags;
	bool uses_runtime_stack;
};

/* While false, the interposers do not virtualize the sample signal. */
extern bool kp_owns_sample_signal;

/* The 64 bits of a signal set that the kernel uses. */
static inline uint64_t kp_get_sigset_bits(const sigset_t *set)
{
	return set->__val[0];
}

static inline void kp_set_sigset_bits(sigset_t *set, uint64_t mask)
{
	set->__val[0] = mask;
}

static inline void kp_set_signal_bit(_Atomic uint64_t *bits, int signal, bool value)
{
	if (value)
		atomic_fetch_or(bits, KP_SIGNAL_BIT(signal));
	else
		atomic_fetch_and(bits, ~KP_SIGNAL_BIT(signal));
}

/* Installs the sample handler. Returns 0 or a negative errno. */
[[nodiscard]] int kp_acquire_sample_signal(void);

/* The same for the fallback signal; idempotent. */
[[nodiscard]] int kp_acquire_fallback_signal(void);

/* Permanently restores the program's action for the sample signal. */
void kp_restore_sample_signal(void);

/* Returns the program's action for a signal that the runtime handles first. */
struct kp_signal_action kp_get_program_action(int signal);

static inline bool kp_is_handler(uintptr_t handler)
{
	return handler != (uintptr_t)SIG_DFL && handler != (uintptr_t)SIG_IGN;
}

/* Whether the program ignores `signal`, but the kernel has the runtime's sample handler for it. */
bool kp_is_virtually_ignored(int signal);

/* Installs the sample handler again, after kp_ignore_signal. */
void kp_reinstall_action(int signal);

/* Restores the default, as SA_RESETHAND does. */
void kp_reset_program_action(int signal);

/* Installs handlers that record the thread of a fatal fault in the segment. */
void kp_install_crash_handlers(void);
