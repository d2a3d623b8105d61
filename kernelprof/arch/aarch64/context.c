/* Signal contexts. The kernel's frame is: siginfo, ucontext, more vector state, a frame record. */
#include <elf.h>
#include <linux/audit.h>

#include "kernelprof/arch/arch.h"

const uint32_t kp_elf_machine = EM_AARCH64;
const uint32_t kp_audit_arch = AUDIT_ARCH_AARCH64;

/* The signal return trampoline. */
static constexpr uint32_t MOV_X8_RT_SIGRETURN = 0xd2801168;
static constexpr uint32_t SVC_0 = 0xd4000001;

/* In switch_stack.S. */
[[noreturn]] void kp_jump_to_handler(int signal, siginfo_t *info, ucontext_t *context,
				     uintptr_t handler, uint64_t frame_pointer,
				     uintptr_t return_address);

void kp_arch_init(void)
{
}

void kp_get_context_registers(const ucontext_t *context, struct kp_unwind_registers *registers)
{
	for (size_t i = 0; i <= KP_UNWIND_LR; i++)
		registers->value[i] = context->uc_mcontext.regs[i];
	registers->value[KP_UNWIND_SP] = context->uc_mcontext.sp;
	registers->known = UINT32_MAX;
	registers->pc = context->uc_mcontext.pc;
}

long kp_get_syscall_result(const ucontext_t *context)
{
	return (long)context->uc_mcontext.regs[0];
}

uintptr_t kp_get_free_stack_top(const ucontext_t *context)
{
	return context->uc_mcontext.sp;
}

/* handler_cfa is unusable: clang's __builtin_dwarf_cfa returns the frame pointer here. */
uintptr_t kp_get_signal_frame_start(const struct kp_signal_frame *frame)
{
	const uint32_t *code = (const uint32_t *)frame->return_address;

	return code[0] == MOV_X8_RT_SIGRETURN && code[1] == SVC_0 ? (uintptr_t)frame->info : 0;
}

/* SVE and SME state that exceeds the context follows it; an EXTRA_MAGIC record points to it. */
static void move_extra_state(ucontext_t *context, uintptr_t distance)
{
	struct _aarch64_ctx *record = (struct _aarch64_ctx *)context->uc_mcontext.__reserved;

	while (record->magic && record->magic != EXTRA_MAGIC)
		record = (struct _aarch64_ctx *)((char *)record + record->size);
	if (record->magic)
		((struct extra_context *)record)->datap += distance;
}

void kp_enter_moved_frame(const struct kp_signal_frame *frame, uintptr_t distance,
			  uintptr_t handler)
{
	ucontext_t *context = (ucontext_t *)((uintptr_t)frame->context + distance);

	move_extra_state(context, distance);
	kp_jump_to_handler(frame->signal, (siginfo_t *)((uintptr_t)frame->info + distance), context,
			   handler, context->uc_mcontext.regs[KP_UNWIND_FP], frame->return_address);
}
