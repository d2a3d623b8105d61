#include "kernelprof/signals/masks.h"

#include "kernelprof/runtime/fork.h"
#include "kernelprof/runtime/threads.h"
#include "kernelprof/sampling/sampler.h"
#include "kernelprof/support/stacks.h"

/* The kernel ignores the first two. glibc reserves the others for cancellation and setuid. */
#define NEVER_BLOCKED                                                                  \
	(KP_SIGNAL_BIT(SIGKILL) | KP_SIGNAL_BIT(SIGSTOP) | KP_SIGNAL_BIT(__SIGRTMIN) | \
	 KP_SIGNAL_BIT(__SIGRTMIN + 1))

thread_local struct kp_virtual_mask kp_thread_mask;

/*
 * sigreturn, siglongjmp and setcontext bypass the interposers. If a signal that was blocked
 * together with the sample signal is now unblocked, one of them has replaced the virtual mask too.
 */
uint64_t kp_get_virtually_blocked(uint64_t real_mask)
{
	const struct kp_virtual_mask *view = &kp_thread_mask;
	const bool is_current = (real_mask & view->other_blocked) == view->other_blocked;

	return (view->is_blocked && is_current ? KP_SAMPLE_BIT : 0) |
	       (view->is_fallback_blocked ? KP_FALLBACK_BIT : 0);
}

static void set_virtual_mask(uint64_t mask)
{
	kp_thread_mask.other_blocked = mask & ~(KP_SAMPLE_BIT | KP_FALLBACK_BIT | NEVER_BLOCKED);
	kp_thread_mask.is_blocked = mask & KP_SAMPLE_BIT;
}

void kp_unblock_sample_signal(uint64_t mask)
{
	if (kp_owns_sample_signal) {
		set_virtual_mask(mask);
		mask &= ~KP_SAMPLE_BIT;
	}
	kp_set_signal_mask(mask);
}

void kp_hold_signal(int signal, ucontext_t *context)
{
	uint64_t mask = kp_get_sigset_bits(&context->uc_sigmask) | KP_SIGNAL_BIT(signal);

	if (signal == kp_get_sample_signal())
		kp_sampler_pause();
	if (!kp_thread_mask.uses_fallback && kp_acquire_fallback_signal() == 0) {
		kp_thread_mask.uses_fallback = true;
		kp_thread_mask.is_fallback_blocked = mask & KP_FALLBACK_BIT;
		mask &= ~KP_FALLBACK_BIT;
		kp_sampler_resume();
	}
	kp_set_sigset_bits(&context->uc_sigmask, mask);
}

static int raw_sigprocmask(int how, const uint64_t *set, uint64_t *old)
{
	return (int)-kp_raw_syscall(SYS_rt_sigprocmask, how, (long)set, (long)old, sizeof *set, 0,
				    0);
}

static uint64_t apply_mask_change(int how, uint64_t set, uint64_t old)
{
	return how == SIG_BLOCK ? old | set : how == SIG_UNBLOCK ? old & ~set : set;
}

static int change_virtual_mask(int how, uint64_t set, uint64_t *old)
{
	const struct kp_virtual_mask saved = kp_thread_mask;

	/* A pending signal is delivered as the call returns, so update the virtual mask first. */
	if (!(apply_mask_change(how, set, KP_SAMPLE_BIT) & KP_SAMPLE_BIT))
		kp_thread_mask.is_blocked = false;
	const int error = raw_sigprocmask(how, &set, old);
	kp_thread_mask.is_blocked = saved.is_blocked;
	kp_thread_mask.other_blocked = saved.other_blocked;
	/* The real mask blocks it while the program's own SIGURG handler runs. */
	if (error || (*old & KP_SAMPLE_BIT && !(saved.uses_fallback && saved.is_blocked)))
		return error;
	*old |= kp_get_virtually_blocked(*old) & KP_SAMPLE_BIT;
	set_virtual_mask(apply_mask_change(how, set, *old));
	if (!kp_thread_mask.uses_fallback && how != SIG_UNBLOCK && set & KP_SAMPLE_BIT)
		raw_sigprocmask(SIG_UNBLOCK, &(uint64_t){ KP_SAMPLE_BIT }, nullptr);
	return 0;
}

/* Updates the fallback signal's virtual state, and returns the set for the real mask. */
static uint64_t change_fallback_mask(int how, uint64_t set)
{
	const uint64_t old = kp_thread_mask.is_fallback_blocked ? KP_FALLBACK_BIT : 0;

	if (!kp_thread_mask.uses_fallback || (unsigned)how > SIG_SETMASK)
		return set;
	kp_thread_mask.is_fallback_blocked = apply_mask_change(how, set, old) & KP_FALLBACK_BIT;
	return how == SIG_UNBLOCK ? set : set & ~KP_FALLBACK_BIT;
}

static bool is_real_mask_authoritative(void)
{
	return kp_thread_mask.vfork_pid && kp_thread_mask.vfork_pid == kp_syscall(getpid);
}

uint64_t kp_read_virtually_blocked(void)
{
	uint64_t mask = 0;

	if ((!kp_thread_mask.is_blocked && !kp_thread_mask.is_fallback_blocked) ||
	    is_real_mask_authoritative())
		return 0;
	kp_syscall(rt_sigprocmask, SIG_BLOCK, 0, &mask, sizeof mask);
	return kp_get_virtually_blocked(mask);
}

/* A vfork child shares its parent's virtual mask, so it continues with the real one alone. */
static void detach_vfork_mask(void)
{
	const uint64_t blocked = kp_read_virtually_blocked();

	raw_sigprocmask(SIG_BLOCK, &blocked, nullptr);
	kp_thread_mask.vfork_pid = kp_syscall(getpid);
}

/* The kernel stores to `previous` before we do, so that an invalid pointer gives EFAULT. */
static int change_mask(int how, const sigset_t *requested, sigset_t *previous)
{
	const uint64_t set = requested ? kp_get_sigset_bits(requested) & ~NEVER_BLOCKED : 0;
	const bool is_virtualized =
		requested && kp_owns_sample_signal && kp_thread.phase == KP_THREAD_RUNNING &&
		(set & KP_SAMPLE_BIT || kp_thread_mask.is_blocked || kp_thread_mask.uses_fallback);
	uint64_t old = 0;
	int error;

	if (is_virtualized && kp_is_own_process()) {
		const bool was_fallback_blocked = kp_thread_mask.is_fallback_blocked;

		kp_thread_mask.vfork_pid = 0;
		error = change_virtual_mask(how, change_fallback_mask(how, set), &old);
		old |= was_fallback_blocked ? KP_FALLBACK_BIT : 0;
		if (!error && previous)
			error = raw_sigprocmask(SIG_BLOCK, nullptr, (uint64_t *)previous);
	} else {
		if (is_virtualized)
			detach_vfork_mask();
		error = raw_sigprocmask(how, requested ? &set : nullptr, (uint64_t *)previous);
		old = !error && previous ? kp_get_sigset_bits(previous) : 0;
		old |= is_real_mask_authoritative() ? 0 : kp_get_virtually_blocked(old);
	}
	if (!error && previous)
		kp_set_sigset_bits(previous, old);
	return error;
}

KP_INTERPOSE int pthread_sigmask(int how, const sigset_t *requested, sigset_t *previous)
{
	return change_mask(how, requested, previous);
}

KP_INTERPOSE int sigprocmask(int how, const sigset_t *requested, sigset_t *previous)
{
	return (int)kp_set_errno_result(-change_mask(how, requested, previous));
}
