/* Stack switching. */
#include "kernelprof/arch/aarch64/assembly.h"

/* v0 to v7 can hold arguments. The other live vector registers are callee-saved. */
#define VECTOR_BYTES 128

	/* The runtime is built with -mgeneral-regs-only, which clang applies to assembly too. */
	.arch_extension fp
	.arch_extension simd

	.text

/* void kp_call_on_stack(function x0, argument x1, stack_top x2) */
FUNCTION kp_call_on_stack
	stp	x29, x30, [sp, -16]!
	.cfi_def_cfa_offset 16
	.cfi_offset x29, -16
	.cfi_offset x30, -8
	mov	x29, sp
	.cfi_def_cfa_register x29
	sub	x2, x2, VECTOR_BYTES
	and	sp, x2, -16
	stp	q0, q1, [sp]
	stp	q2, q3, [sp, 32]
	stp	q4, q5, [sp, 64]
	stp	q6, q7, [sp, 96]
	mov	x16, x0
	mov	x0, x1
	blr	x16
	ldp	q0, q1, [sp]
	ldp	q2, q3, [sp, 32]
	ldp	q4, q5, [sp, 64]
	ldp	q6, q7, [sp, 96]
	mov	sp, x29
	ldp	x29, x30, [sp], 16
	.cfi_def_cfa sp, 0
	.cfi_restore x29
	.cfi_restore x30
	ret
END kp_call_on_stack

/* void kp_jump_to_handler(signal w0, info x1, context x2, handler x3, x29 in x4, x30 in x5) */
FUNCTION kp_jump_to_handler
	mov	sp, x1
	mov	x29, x4
	mov	x30, x5
	/* Under BTI, only a jump through x16 or x17 may land on a function. */
	mov	x16, x3
	br	x16
END kp_jump_to_handler

	NOTES
