/* Signal contexts. The kernel's frame is: return address, ucontext, siginfo, vector state. */
#include <elf.h>
#include <linux/audit.h>
#include <sys/platform/x86.h>

#include "kernelprof/arch/arch.h"

#define RED_ZONE_BYTES 128

const uint32_t kp_elf_machine = EM_X86_64;
const uint32_t kp_audit_arch = AUDIT_ARCH_X86_64;

/* Shared with switch_stack.S. */
bool kp_has_xsave;
[[noreturn]] void kp_jump_to_handler(int signal, siginfo_t *info, ucontext_t *context,
				     uintptr_t handler, greg_t frame_pointer);

void kp_arch_init(void)
{
	/* Uses glibc's cached result: cpuid takes tens of microseconds in a virtual machine. */
	kp_has_xsave = CPU_FEATURE_PRESENT(OSXSAVE);
}

void kp_get_context_registers(const ucontext_t *context, struct kp_unwind_registers *registers)
{
	static const uint8_t by_dwarf_number[] = { REG_RAX, REG_RDX, REG_RCX, REG_RBX,
						   REG_RSI, REG_RDI, REG_RBP, REG_RSP,
						   REG_R8,  REG_R9,  REG_R10, REG_R11,
						   REG_R12, REG_R13, REG_R14, REG_R15 };

	for (size_t i = 0; i < KP_COUNT_OF(by_dwarf_number); i++)
		registers->value[i] = (uint64_t)context->uc_mcontext.gregs[by_dwarf_number[i]];
	registers->known = (1U << KP_COUNT_OF(by_dwarf_number)) - 1;
	registers->pc = (uint64_t)context->uc_mcontext.gregs[REG_RIP];
}

long kp_get_syscall_result(const ucontext_t *context)
{
	return context->uc_mcontext.gregs[REG_RAX];
}

uintptr_t kp_get_free_stack_top(const ucontext_t *context)
{
	return (uintptr_t)context->uc_mcontext.gregs[REG_RSP] - RED_ZONE_BYTES;
}

uintptr_t kp_get_signal_frame_start(const struct kp_signal_frame *frame)
{
	return frame->handler_cfa == (uintptr_t)frame->context ? frame->handler_cfa - sizeof(void *)
							       : 0;
}

void kp_enter_moved_frame(const struct kp_signal_frame *frame, uintptr_t distance,
			  uintptr_t handler)
{
	ucontext_t *context = (ucontext_t *)((uintptr_t)frame->context + distance);
	mcontext_t *machine = &context->uc_mcontext;

	if (machine->fpregs)
		machine->fpregs = (fpregset_t)((uintptr_t)machine->fpregs + distance);
	kp_jump_to_handler(frame->signal, (siginfo_t *)((uintptr_t)frame->info + distance), context,
			   handler, machine->gregs[REG_RBP]);
}
