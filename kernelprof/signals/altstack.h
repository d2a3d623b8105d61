/* Virtualizes sigaltstack, to keep the runtime's alternate stack installed. See actions.h. */
#pragma once

#include <ucontext.h>

#include "kernelprof/support/stacks.h"

extern thread_local struct kp_thread_altstack {
	struct kp_private_stack *runtime; /* installed in the kernel; may be nullptr */
	stack_t program;                  /* as the program set it */
} kp_thread_altstack;

/* The calling thread owns `stack` until it removes it. */
void kp_install_signal_stack(struct kp_private_stack *stack);
void kp_remove_signal_stack(void);

/* Reinstalls the stack of a thread that was adopted in a signal handler: sigreturn removed it. */
void kp_reinstall_signal_stack(ucontext_t *context);

/* Whether the caller runs on the program's alternate stack, which the kernel does not have. */
bool kp_is_on_program_altstack(void);
