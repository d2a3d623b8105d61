#include "kernelprof/signals/actions.h"

#include "kernelprof/objects/object_layout.h"
#include "kernelprof/runtime/fork.h"
#include "kernelprof/seccomp/filters.h"
#include "kernelprof/signals/handlers.h"
#include "kernelprof/support/real_functions.h"

#define UNBLOCKABLE (KP_SIGNAL_BIT(SIGKILL) | KP_SIGNAL_BIT(SIGSTOP))
#define CRASH_SIGNALS                                                              \
	(KP_SIGNAL_BIT(SIGSEGV) | KP_SIGNAL_BIT(SIGBUS) | KP_SIGNAL_BIT(SIGILL) |  \
	 KP_SIGNAL_BIT(SIGFPE) | KP_SIGNAL_BIT(SIGABRT) | KP_SIGNAL_BIT(SIGTRAP) | \
	 KP_SIGNAL_BIT(SIGSYS))
/* The flags that may differ between the program's action and the kernel's. */
#define OVERRIDDEN_FLAGS ((int)(SA_SIGINFO | SA_ONSTACK | SA_RESTART | SA_NODEFER | SA_RESETHAND))

typedef int action_setter(int, const struct sigaction *, struct sigaction *);

/* An entry is valid while the kernel's handler for that signal is one of the runtime's. */
static volatile struct kp_signal_action program_actions[KP_LAST_SIGNAL + 1];
/* Signals whose sa_mask, as the program set it, includes the sample signal. */
static _Atomic uint64_t masking_signals;
static _Atomic bool has_crash_handlers;
static _Atomic bool owns_fallback_signal;
bool kp_owns_sample_signal;

static bool is_owned_signal(int signal)
{
	return (signal == KP_SAMPLE_SIGNAL && kp_owns_sample_signal) ||
	       (signal == KP_FALLBACK_SIGNAL && owns_fallback_signal);
}

static bool has_handler(const struct sigaction *action)
{
	return kp_is_handler((uintptr_t)action->sa_handler);
}

/* Go's runtime gets the alternate stack from the kernel, and requires handlers to run there. */
static bool is_go_handler(const struct sigaction *action)
{
	struct kp_object_layout layout;

	return has_handler(action) &&
	       kp_read_object_layout((uintptr_t)action->sa_handler, &layout) &&
	       kp_is_go_object(&layout);
}

static void save_action(int signal, const struct sigaction *action)
{
	program_actions[signal].uses_runtime_stack = is_go_handler(action);
	program_actions[signal].mask = kp_get_sigset_bits(&action->sa_mask) & ~UNBLOCKABLE;
	program_actions[signal].flags = action->sa_flags;
	program_actions[signal].handler = (uintptr_t)action->sa_handler;
}

struct kp_signal_action kp_get_program_action(int signal)
{
	return program_actions[signal];
}

/* A sample never interrupts a system call, so SA_RESTART can follow the program's action. */
static struct sigaction make_sample_action(const struct sigaction *requested)
{
	const int restart_flag =
		has_handler(requested) ? requested->sa_flags & SA_RESTART : SA_RESTART;

	return (struct sigaction){ .sa_sigaction = kp_handle_sample_signal,
				   .sa_mask.__val[0] = UINT64_MAX,
				   .sa_flags = SA_SIGINFO | SA_ONSTACK | restart_flag };
}

static bool needs_forwarding(int signal, const struct sigaction *requested)
{
	if (requested->sa_handler == SIG_DFL)
		return atomic_load(&has_crash_handlers) && CRASH_SIGNALS & KP_SIGNAL_BIT(signal);
	return has_handler(requested) && requested->sa_flags & SA_ONSTACK;
}

/* Saves the program's action, and returns the action to install in the kernel. */
static struct sigaction to_kernel_action(int signal, const struct sigaction *requested)
{
	const uint64_t mask = kp_get_sigset_bits(&requested->sa_mask);
	struct sigaction action = *requested;

	if (is_owned_signal(signal)) {
		save_action(signal, requested);
		return make_sample_action(requested);
	}
	kp_set_signal_bit(&masking_signals, signal, kp_owns_sample_signal && mask & KP_SAMPLE_BIT);
	if (kp_owns_sample_signal)
		kp_set_sigset_bits(&action.sa_mask, mask & ~KP_SAMPLE_BIT);
	if (needs_forwarding(signal, requested)) {
		save_action(signal, requested);
		action.sa_sigaction = kp_forward_signal;
		action.sa_flags |= SA_SIGINFO | SA_ONSTACK;
	}
	return action;
}

static void to_program_action(struct sigaction *action, const struct kp_signal_action *requested,
			      bool masks_samples)
{
	if (action->sa_sigaction == kp_forward_signal ||
	    action->sa_sigaction == kp_handle_sample_signal) {
		action->sa_handler = (sighandler_t)requested->handler;
		action->sa_flags = (action->sa_flags & ~OVERRIDDEN_FLAGS) |
				   (requested->flags & OVERRIDDEN_FLAGS);
		kp_set_sigset_bits(&action->sa_mask, requested->mask);
	} else if (masks_samples) {
		kp_set_sigset_bits(&action->sa_mask,
				   kp_get_sigset_bits(&action->sa_mask) | KP_SAMPLE_BIT);
	}
}

static int change_action(action_setter *set, int signal, const struct sigaction *requested,
			 struct sigaction *old)
{
	if (signal < 1 || signal > KP_LAST_SIGNAL)
		return set(signal, requested, old);

	const struct kp_signal_action saved = program_actions[signal];
	const bool masked_samples = atomic_load(&masking_signals) & KP_SIGNAL_BIT(signal);
	struct sigaction kernel_action;

	/* A vfork child shares this memory and is about to exec: pass its action unchanged. */
	if (requested && (kp_owns_sample_signal || has_crash_handlers) && kp_is_own_process()) {
		kernel_action = to_kernel_action(signal, requested);
		requested = &kernel_action;
	}
	const int result = set(signal, requested, old);
	if (result == 0 && old)
		to_program_action(old, &saved, masked_samples);
	return result;
}

KP_INTERPOSE int sigaction(int signal, const struct sigaction *requested, struct sigaction *old)
{
	/* A sanitizer must not wrap the handler: it would defer or consume samples. */
	return change_action(is_owned_signal(signal) ? __sigaction
						     : kp_get_real_functions()->sigaction,
			     signal, requested, old);
}

/* Reinstalls the action, so that it is translated according to the current state. */
static int reinstall_action(int signal, bool to_default)
{
	const int saved_errno = errno;
	struct sigaction action;
	int result = change_action(__sigaction, signal, nullptr, &action);

	if (to_default)
		action.sa_handler = SIG_DFL;
	if (result == 0 && (signal == KP_SAMPLE_SIGNAL || signal == KP_FALLBACK_SIGNAL ||
			    action.sa_handler == SIG_DFL))
		result = change_action(__sigaction, signal, &action, nullptr);
	result = result ? -errno : 0;
	errno = saved_errno;
	return result;
}

int kp_acquire_sample_signal(void)
{
	if (!kp_filters_allow(SYS_rt_sigaction, (const long[6]){ KP_SAMPLE_SIGNAL }) ||
	    !kp_filters_allow_sampling())
		return -EPERM;
	kp_owns_sample_signal = true;
	const int error = reinstall_action(KP_SAMPLE_SIGNAL, false);
	kp_owns_sample_signal = !error;
	return error;
}

/* Threads that race here all reinstall the same action. */
int kp_acquire_fallback_signal(void)
{
	owns_fallback_signal = true;
	return reinstall_action(KP_FALLBACK_SIGNAL, false);
}

void kp_restore_sample_signal(void)
{
	/* Other threads' sources still send the fallback signal, whose default action is fatal. */
	if (atomic_exchange(&owns_fallback_signal, false))
		__sigaction(KP_FALLBACK_SIGNAL, &(struct sigaction){ .sa_handler = SIG_IGN },
			    nullptr);
	kp_owns_sample_signal = false;
	reinstall_action(KP_SAMPLE_SIGNAL, false);
}

bool kp_is_virtually_ignored(int signal)
{
	struct sigaction action;

	/* A vfork child may have installed another action. */
	return is_owned_signal(signal) && program_actions[signal].handler == (uintptr_t)SIG_IGN &&
	       __sigaction(signal, nullptr, &action) == 0 &&
	       action.sa_sigaction == kp_handle_sample_signal;
}

void kp_reinstall_action(int signal)
{
	reinstall_action(signal, false);
}

void kp_reset_program_action(int signal)
{
	reinstall_action(signal, true);
}

void kp_install_crash_handlers(void)
{
	if (!kp_filters_allow(SYS_rt_sigaction, (const long[6]){ SIGSEGV }) ||
	    atomic_exchange(&has_crash_handlers, true))
		return;
	for (int signal = 1; signal <= KP_LAST_SIGNAL; signal++)
		if (CRASH_SIGNALS & KP_SIGNAL_BIT(signal))
			reinstall_action(signal, false);
}
