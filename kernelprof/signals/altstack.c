#include "kernelprof/signals/altstack.h"

#include "kernelprof/runtime/fork.h"

#define KERNEL_SS_AUTODISARM (1U << 31)
#define KERNEL_MINSIGSTKSZ 2048

thread_local struct kp_thread_altstack kp_thread_altstack;

static stack_t to_stack_t(const struct kp_private_stack *stack)
{
	return (stack_t){ .ss_sp = stack->bottom, .ss_size = KP_STACK_BYTES };
}

static stack_t get_program_stack(void)
{
	stack_t stack = kp_thread_altstack.program;

	if (!stack.ss_size)
		stack.ss_flags = SS_DISABLE;
	return stack;
}

void kp_install_signal_stack(struct kp_private_stack *stack)
{
	const stack_t runtime_stack = to_stack_t(stack);
	stack_t old = {};

	if (kp_syscall(sigaltstack, &runtime_stack, &old) < 0) {
		kp_stack_release(stack);
		return;
	}
	kp_thread_altstack.runtime = stack;
	kp_thread_altstack.program = (stack_t){ .ss_sp = old.ss_sp, .ss_size = old.ss_size };
}

void kp_remove_signal_stack(void)
{
	const stack_t program_stack = get_program_stack();

	/* Fails if a handler on this stack is exiting the thread. The stack is then kept. */
	if (!kp_thread_altstack.runtime || kp_syscall(sigaltstack, &program_stack, 0) < 0)
		return;
	kp_stack_release(kp_thread_altstack.runtime);
	kp_thread_altstack.runtime = nullptr;
}

void kp_reinstall_signal_stack(ucontext_t *context)
{
	if (kp_thread_altstack.runtime && context->uc_stack.ss_flags & SS_DISABLE)
		context->uc_stack = to_stack_t(kp_thread_altstack.runtime);
}

bool kp_is_on_program_altstack(void)
{
	const stack_t *stack = &kp_thread_altstack.program;

	return kp_thread_altstack.runtime &&
	       (uintptr_t)__builtin_frame_address(0) - (uintptr_t)stack->ss_sp < stack->ss_size;
}

static int validate_stack(const stack_t *requested, bool is_on_altstack)
{
	if (is_on_altstack)
		return EPERM;
	if (requested->ss_flags == SS_DISABLE)
		return 0;
	if (requested->ss_flags != 0 && requested->ss_flags != SS_ONSTACK)
		return EINVAL;
	return requested->ss_size < KERNEL_MINSIGSTKSZ ? ENOMEM : 0;
}

KP_INTERPOSE int sigaltstack(const stack_t *requested, stack_t *previous)
{
	if (requested && kp_is_unreadable((uintptr_t)requested, sizeof *requested))
		return (int)kp_set_errno_result(-EFAULT);
	/* Only the kernel can disarm a stack, so this thread's samples will use the program's. */
	if (requested && (unsigned)requested->ss_flags & KERNEL_SS_AUTODISARM &&
	    kp_is_own_process())
		kp_remove_signal_stack();
	if (!kp_thread_altstack.runtime)
		return (int)kp_set_errno_result(kp_raw_syscall(SYS_sigaltstack, (long)requested,
							       (long)previous, 0, 0, 0, 0));

	stack_t old = get_program_stack();
	const bool is_on_altstack = kp_is_on_program_altstack();
	const int error = requested ? validate_stack(requested, is_on_altstack) : 0;

	if (error)
		return (int)kp_set_errno_result(-error);
	if (requested && kp_is_own_process()) {
		/* A signal between these stores sees a disabled stack, never a partial update. */
		volatile stack_t *stack = &kp_thread_altstack.program;
		const bool disables = requested->ss_flags == SS_DISABLE;

		stack->ss_size = 0;
		stack->ss_sp = disables ? nullptr : requested->ss_sp;
		stack->ss_size = disables ? 0 : requested->ss_size;
	}
	old.ss_flags |= is_on_altstack ? SS_ONSTACK : 0;
	if (!previous)
		return 0;
	/* The kernel stores to `previous` first, so that an invalid pointer gives EFAULT. */
	const long result = kp_raw_syscall(SYS_sigaltstack, 0, (long)previous, 0, 0, 0, 0);
	if (result == 0)
		*previous = old;
	return (int)kp_set_errno_result(result);
}
