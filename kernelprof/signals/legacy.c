/* Legacy signal functions. libc's versions bypass the sigaction and sigprocmask interposers. */
#include "kernelprof/signals/actions.h"

/* The signals that siginterrupt has marked. */
static _Atomic uint64_t interrupting;

static sighandler_t set_handler(int signal, sighandler_t handler, unsigned flags)
{
	struct sigaction action = { .sa_handler = handler, .sa_flags = (int)flags }, old;

	if (handler == SIG_ERR || signal < 1 || signal > KP_LAST_SIGNAL) {
		errno = EINVAL;
		return SIG_ERR;
	}
	if (flags & SA_RESTART) {
		kp_set_sigset_bits(&action.sa_mask, KP_SIGNAL_BIT(signal));
		if (atomic_load(&interrupting) & KP_SIGNAL_BIT(signal))
			action.sa_flags = 0;
	}
	return sigaction(signal, &action, &old) == 0 ? old.sa_handler : SIG_ERR;
}

KP_INTERPOSE sighandler_t signal(int signal, sighandler_t handler)
{
	return set_handler(signal, handler, SA_RESTART);
}

/* What `signal` means in strict ISO C. */
KP_INTERPOSE sighandler_t __sysv_signal(int signal, sighandler_t handler)
{
	return set_handler(signal, handler, SA_RESETHAND | SA_NODEFER);
}

[[gnu::alias("signal")]] KP_INTERPOSE sighandler_t bsd_signal(int, sighandler_t) __THROW;
[[gnu::alias("__sysv_signal")]] KP_INTERPOSE typeof(sysv_signal) sysv_signal;

KP_INTERPOSE int siginterrupt(int signal, int interrupts)
{
	struct sigaction action;

	if (sigaction(signal, nullptr, &action) != 0)
		return -1;
	kp_set_signal_bit(&interrupting, signal, interrupts);
	action.sa_flags = interrupts ? action.sa_flags & ~SA_RESTART : action.sa_flags | SA_RESTART;
	return sigaction(signal, &action, nullptr);
}

KP_INTERPOSE int sigignore(int signal)
{
	return set_handler(signal, SIG_IGN, 0) == SIG_ERR ? -1 : 0;
}

KP_INTERPOSE sighandler_t sigset(int signal, sighandler_t handler)
{
	const bool holds = handler == SIG_HOLD;
	struct sigaction action = { .sa_handler = handler }, old;
	sigset_t set = {}, blocked = {};

	if (sigaction(signal, holds ? nullptr : &action, &old) != 0)
		return SIG_ERR;
	kp_set_sigset_bits(&set, KP_SIGNAL_BIT(signal));
	sigprocmask(holds ? SIG_BLOCK : SIG_UNBLOCK, &set, &blocked);
	return kp_get_sigset_bits(&blocked) & KP_SIGNAL_BIT(signal) ? SIG_HOLD : old.sa_handler;
}

static int change_low_mask(int how, int mask)
{
	sigset_t set = {}, old = {};

	kp_set_sigset_bits(&set, (unsigned)mask);
	return sigprocmask(how, &set, &old) == 0 ? (int)kp_get_sigset_bits(&old) : -1;
}

KP_INTERPOSE int sigblock(int mask)
{
	return change_low_mask(SIG_BLOCK, mask);
}

KP_INTERPOSE int sigsetmask(int mask)
{
	return change_low_mask(SIG_SETMASK, mask);
}
