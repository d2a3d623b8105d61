/* What each architecture's directory provides, besides its entry stubs (entry.h). */
#pragma once

#include <signal.h>
#include <ucontext.h>

#include "lib/unwind/unwind.h"

/* ---- Context ---- */

extern const uint32_t kp_elf_machine;
extern const uint32_t kp_audit_arch; /* as a seccomp filter sees it */

/* Call it once, before any other function in this file. */
void kp_arch_init(void);

/* Calls `function` on another stack, and preserves the vector registers around it. */
void kp_call_on_stack(void (*function)(void *), void *argument, void *stack_top);

void kp_get_context_registers(const ucontext_t *context, struct kp_unwind_registers *registers);

/* The register that holds the result, if the context is the return from a system call. */
long kp_get_syscall_result(const ucontext_t *context);

/* Returns the top of the unused part of the interrupted stack, below any red zone. */
uintptr_t kp_get_free_stack_top(const ucontext_t *context);

struct kp_signal_frame {
	int signal;
	siginfo_t *info;
	ucontext_t *context;
	/* Of the handler that received the arguments above: */
	uintptr_t handler_cfa;
	uintptr_t return_address;
};

/* Returns the start of the kernel's signal frame, or 0 if a wrapper called the handler. */
uintptr_t kp_get_signal_frame_start(const struct kp_signal_frame *frame);

/*
 * The frame has been copied by `distance` bytes, a multiple of 64. Relocates the pointers in the
 * copy, and enters `handler` on it as the kernel would.
 */
[[noreturn]] void kp_enter_moved_frame(const struct kp_signal_frame *frame, uintptr_t distance,
				       uintptr_t handler);

/* ---- Call sites ---- */

/* One instruction. */
struct kp_instruction {
	uint8_t size;
	uint8_t bytes[7];
};

/* Decodes the instruction that ends at `self`. False unless it provably calls an entry stub. */
bool kp_decode_entry_call(uintptr_t self, struct kp_instruction *call);

/* Returns a no-op that can replace `call` while other threads execute it. */
struct kp_instruction kp_encode_nop(uintptr_t self, const struct kp_instruction *call);

/*
 * Replaces the instruction that ends at `self`, in writable text, so that each thread runs either
 * the old or the new one. Returns false if that cannot be guaranteed.
 */
[[nodiscard]] bool kp_replace_instruction(uintptr_t self, const struct kp_instruction *old,
					  const struct kp_instruction *new);
