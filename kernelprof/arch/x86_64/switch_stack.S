/* Stack switching. */

/* x87, SSE, AVX and AVX-512: all that can hold an argument, in at most 2,688 bytes. */
#define VECTOR_STATE 0xe7
#define SAVE_AREA_BYTES 3072
#define XSAVE_HEADER 512

	.text

/* void kp_call_on_stack(function %rdi, argument %rsi, stack_top %rdx) */
	.globl	kp_call_on_stack
	.hidden	kp_call_on_stack
	.type	kp_call_on_stack, @function
kp_call_on_stack:
	.cfi_startproc
	push	%rbp
	.cfi_adjust_cfa_offset 8
	.cfi_offset %rbp, -16
	mov	%rsp, %rbp
	.cfi_def_cfa_register %rbp
	sub	$SAVE_AREA_BYTES, %rdx
	and	$-64, %rdx
	mov	%rdx, %rsp
	mov	%rdi, %rcx
	mov	%rsi, %rdi
	cmpb	$0, kp_has_xsave(%rip)
	je	1f
	xor	%edx, %edx
.irp offset, 0, 8, 16, 24, 32, 40, 48, 56
	mov	%rdx, XSAVE_HEADER + \offset(%rsp)
.endr
	mov	$VECTOR_STATE, %eax
	xsave64	(%rsp)
	call	*%rcx
	xor	%edx, %edx
	mov	$VECTOR_STATE, %eax
	xrstor64 (%rsp)
	jmp	2f
1:	fxsave64 (%rsp)
	call	*%rcx
	fxrstor64 (%rsp)
2:	leave
	.cfi_def_cfa %rsp, 8
	.cfi_restore %rbp
	ret
	.cfi_endproc
	.size	kp_call_on_stack, . - kp_call_on_stack

/* void kp_jump_to_handler(signal %edi, info %rsi, context %rdx, handler %rcx, rbp %r8) */
	.globl	kp_jump_to_handler
	.hidden	kp_jump_to_handler
	.type	kp_jump_to_handler, @function
kp_jump_to_handler:
	.cfi_startproc
	lea	-8(%rdx), %rsp
	mov	%r8, %rbp
	xor	%eax, %eax
	jmp	*%rcx
	.cfi_endproc
	.size	kp_jump_to_handler, . - kp_jump_to_handler

	.section .note.GNU-stack, "", @progbits
