/*
 * A thread has one alternate stack in the kernel: the runtime's. When a signal that belongs on
 * another stack is delivered there, we move the signal frame and jump to the program's handler. No
 * runtime frame remains, so the handler can return, unwind or longjmp as it would unprofiled, and
 * it is sampled like any other code however small its stack.
 */
#include "kernelprof/signals/handlers.h"

#include <string.h>

#include "kernelprof/arch/arch.h"
#include "kernelprof/runtime/fork.h"
#include "kernelprof/runtime/threads.h"
#include "kernelprof/sampling/sampler.h"
#include "kernelprof/sampling/sources.h"
#include "kernelprof/signals/actions.h"
#include "kernelprof/signals/altstack.h"
#include "kernelprof/signals/masks.h"
#include "kernelprof/support/real_functions.h"
#include "kernelprof/support/stacks.h"

#define FRAME_ALIGNMENT 64
/* A debugger may have stopped the sender. */
#define MAX_SENDER_WAITS 10000

typedef void handler_function(int, siginfo_t *, void *);

thread_local struct kp_signal_resend kp_signal_resend;

/* Returns the top of the frame as it would be unprofiled, or 0 if the frame does not fit. */
static uintptr_t get_target_stack_top(const struct kp_signal_frame *frame, int flags, size_t size)
{
	const stack_t *stack = &kp_thread_altstack.program;
	const uintptr_t bottom = (uintptr_t)stack->ss_sp;
	const uintptr_t free_top = kp_get_free_stack_top(frame->context);
	const bool is_on_altstack = free_top - bottom < stack->ss_size;

	if (!is_on_altstack && (!(flags & SA_ONSTACK) || !stack->ss_size))
		return free_top;
	const uintptr_t top = is_on_altstack ? free_top : bottom + stack->ss_size;
	return top - bottom >= size + FRAME_ALIGNMENT ? top : 0;
}

static void run_handler(const struct kp_signal_frame *frame, const struct kp_signal_action *action)
{
	const struct kp_private_stack *runtime_stack = kp_thread_altstack.runtime;
	const uintptr_t start = kp_get_signal_frame_start(frame);

	/* valgrind uses a different signal frame layout. */
	if (kp_is_on_stack(runtime_stack, start) && !kp_runtime.is_under_valgrind &&
	    !action->uses_runtime_stack &&
	    !kp_is_on_stack(runtime_stack, kp_get_free_stack_top(frame->context))) {
		const uintptr_t top = (uintptr_t)runtime_stack->bottom + KP_STACK_BYTES;
		const uintptr_t new_top = get_target_stack_top(frame, action->flags, top - start);

		if (new_top) {
			const uintptr_t distance = new_top - new_top % FRAME_ALIGNMENT - top;

			memcpy((void *)(start + distance), (const void *)start, top - start);
			kp_enter_moved_frame(frame, distance, action->handler);
		}
	}
	((handler_function *)action->handler)(frame->signal, frame->info, frame->context);
}

static void requeue_signal(const siginfo_t *info, bool to_this_thread)
{
	const long pid = kp_syscall(getpid), tid = kp_syscall(gettid);

	/* The kernel preserves the sender's siginfo only if the target is the calling thread. */
	if (to_this_thread)
		kp_syscall(rt_tgsigqueueinfo, pid, tid, info->si_signo, info);
	else
		kp_syscall(rt_sigqueueinfo, tid, info->si_signo, info);
}

/* Discards pending samples. Returns whether it then dequeued the program's own instance. */
static bool dequeue_program_signal(int signal, siginfo_t *info)
{
	const uint64_t set = KP_SIGNAL_BIT(signal);

	while (kp_syscall(rt_sigtimedwait, &set, info, &(struct timespec){}, sizeof set) > 0)
		if (!kp_is_sample(info))
			return true;
	return false;
}

void kp_discard_pending_samples(int signal)
{
	siginfo_t info = {};

	if (dequeue_program_signal(signal, &info))
		requeue_signal(&info, info.si_code == SI_TKILL);
}

void kp_ignore_signal(int signal)
{
	siginfo_t info = {};
	const bool was_pending = dequeue_program_signal(signal, &info);

	__sigaction(signal, &(struct sigaction){ .sa_handler = SIG_IGN }, nullptr);
	if (was_pending)
		requeue_signal(&info, info.si_code == SI_TKILL);
}

/* The signal is redelivered on return, so a core dump shows the program's registers. */
static void handle_crash(const struct kp_signal_frame *frame)
{
	const uint64_t default_action[4] = {};
	const struct kp_process_state *process = kp_ensure_process();

	kp_block_signals();
	if (process && kp_is_own_process())
		atomic_store(&process->recorder.segment->crashed_tid, (uint32_t)kp_syscall(gettid));
	kp_raw_syscall(SYS_rt_sigaction, frame->signal, (long)default_action, 0, sizeof(uint64_t),
		       0, 0);
	requeue_signal(frame->info, true);
}

void kp_forward_signal(int signal, siginfo_t *info, void *context)
{
	const struct kp_signal_frame frame = { signal, info, context,
					       (uintptr_t)__builtin_dwarf_cfa(),
					       (uintptr_t)__builtin_return_address(0) };
	const struct kp_signal_action action = kp_get_program_action(signal);

	if (action.handler == (uintptr_t)SIG_DFL)
		handle_crash(&frame);
	else
		run_handler(&frame, &action);
}

static void forward_sample_signal(const struct kp_signal_frame *frame)
{
	const struct kp_signal_action action = kp_get_program_action(frame->signal);
	const uint64_t mask = kp_get_sigset_bits(&frame->context->uc_sigmask);
	const uint64_t bit = KP_SIGNAL_BIT(frame->signal);

	if (frame->signal == KP_SAMPLE_SIGNAL && frame->info->si_code == SI_TKILL)
		atomic_store(&kp_signal_resend.is_undelivered, false);
	/* If the saved mask blocks the signal, sigsuspend has unblocked it: deliver it. */
	if (kp_get_virtually_blocked(mask) & ~mask & bit) {
		kp_hold_signal(frame->signal, frame->context);
		/* A sample that became pending meanwhile would absorb the requeued signal. */
		kp_discard_pending_samples(frame->signal);
		requeue_signal(frame->info, frame->info->si_code == SI_TKILL);
		return;
	}
	if (frame->signal == KP_FALLBACK_SIGNAL && action.handler == (uintptr_t)SIG_DFL)
		handle_crash(frame);
	if (!kp_is_handler(action.handler))
		return;
	if ((unsigned)action.flags & SA_RESETHAND)
		kp_reset_program_action(frame->signal);
	kp_set_signal_mask(mask | action.mask | (action.flags & SA_NODEFER ? 0 : bit));
	run_handler(frame, &action);
}

/* After the sender returns, its signal is either lost or pending; if pending, the two coalesce. */
static void resend_lost_signal(void)
{
	struct kp_signal_resend *resend = &kp_signal_resend;

	if (!atomic_load(&resend->is_undelivered))
		return;
	for (unsigned waits = 0; atomic_load(&resend->sender_count) && waits < MAX_SENDER_WAITS;
	     waits++)
		kp_sleep_backoff();
	const long pid = kp_syscall(getpid);
	kp_syscall(tgkill, pid, kp_thread.tid, KP_SAMPLE_SIGNAL);
}

void kp_handle_sample_signal(int signal, siginfo_t *info, void *context)
{
	const struct kp_signal_frame frame = { signal, info, context,
					       (uintptr_t)__builtin_dwarf_cfa(),
					       (uintptr_t)__builtin_return_address(0) };

	if (!kp_is_sample(info)) {
		forward_sample_signal(&frame);
		return;
	}
	kp_take_sample(info, context);
	kp_reinstall_signal_stack(context);
	if (signal == KP_SAMPLE_SIGNAL)
		resend_lost_signal();
}
