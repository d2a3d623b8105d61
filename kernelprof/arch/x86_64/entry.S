/*
 * The entry stubs that kernelprof/arch/entry.h describes.
 *
 *			self		from		the function's frame
 *	mcount		(%rsp)		8(%rbp)		%rbp
 *	__fentry__	(%rsp)		8(%rsp)		%rsp
 *
 * Only %r11 and the flags are free, and the stack may be unaligned. Three more registers are
 * saved in the red zone, which signal delivery preserves.
 */
#include "kernelprof/arch/entry.h"
#include "kernelprof/arch/x86_64/trampoline.h"

#define SAVED_RDX -24(%rsp)
#define CYCLES -32(%rsp)
#define POP_R10_PREFIX 0x41
#define POP_R10_OPCODE 0x5a

.macro SAVE_SCRATCH
	mov	%rax, -8(%rsp)
	mov	%rcx, -16(%rsp)
	mov	%rdx, SAVED_RDX
.endm

.macro RESTORE_SCRATCH
	mov	-8(%rsp), %rax
	mov	-16(%rsp), %rcx
	mov	SAVED_RDX, %rdx
.endm

/* Issued first, so that the cache lookup overlaps the latency of rdtsc. */
.macro READ_CLOCK
	rdtsc
	shl	$32, %rdx
	or	%rax, %rdx
	mov	%rdx, CYCLES
.endm

/* Output: the counter at (, %rax, 8), arc << 32 | slot in %r11, kp_entry_tls at %fs:(%rcx). */
.macro FIND frame, next, miss
	mov	8(\frame), %rax
	mov	(%rsp), %rdx
	mov	kp_call_cache(%rip), %rcx
	imul	$KP_CACHE_FACTOR, %rdx, %r11
	xor	%rax, %r11
	imul	$KP_CACHE_FACTOR, %r11, %r11
	shr	$KP_CACHE_SHIFT, %r11
\next\()_probe:
	and	KP_CACHE_MASK(%rcx), %r11
	cmp	KP_CACHE_SELF(%rcx, %r11), %rdx
	jne	\next
	cmp	KP_CACHE_FROM(%rcx, %r11), %rax
	jne	\next
	add	%r11, %rcx
	mov	KP_CACHE_SLOT(%rcx), %r11
	cmp	KP_CACHE_SELF(%rcx), %rdx
	jne	\miss
	mov	kp_entry_tls@gottpoff(%rip), %rcx
	mov	%r11d, %eax
	cmp	%fs:KP_TLS_ROW_SLOTS(%rcx), %rax
	jae	\miss
	add	%fs:KP_TLS_ROW_BASE(%rcx), %rax
.endm

/* The probe loop of FIND, out of line so that a first hit falls through. */
.macro FIND_NEXT next, miss
\next:
	cmpq	$0, KP_CACHE_SELF(%rcx, %r11)
	lea	KP_CACHE_STEP(%r11), %r11
	jne	\next\()_probe
	jmp	\miss
.endm

.macro ENTRY_STUB name, frame
	.p2align 6
	.globl	\name
	.hidden	\name
	.type	\name, @function
\name:
	.cfi_startproc
	mov	kp_entry_state(%rip), %r11
	test	%r11, %r11
	jz	.Lslow\@
	cmpl	$KP_STATE_ON, (%r11)
	jne	.Lnot_on\@
	SAVE_SCRATCH
	FIND	\frame, .Lnext_counted\@, .Lmiss\@
	incq	(, %rax, 8)
	testl	$KP_HOT_INTERVAL - 1, (, %rax, 8)
	RESTORE_SCRATCH
	jz	.Lhot\@
	ret

.Lnot_on\@:
	cmpb	$KP_STATE_OFF, (%r11)
	jne	.Lnot_off\@
	ret

.Lnot_off\@:
	cmpl	$KP_STATE_TRACING, (%r11)
	jne	.Lnot_tracing\@
	SAVE_SCRATCH
	READ_CLOCK
	FIND	\frame, .Lnext_traced\@, .Lmiss\@
	mov	%fs:KP_TLS_RING(%rcx), %rcx
	test	%rcx, %rcx
	jz	.Lmiss\@
	incq	(, %rax, 8)
	mov	%r11d, %eax
	xor	%rax, %r11
	/* %rcx is the ring, and %r11 the entry's first word: arc << 32, with sequence 0. */
.Lappend\@:
	mov	$1, %eax
	xadd	%rax, KP_RING_HEAD(%rcx)
	mov	KP_RING_MASK(%rcx), %rdx
	and	%rax, %rdx
	imul	$KP_TRACE_ENTRY_BYTES, %rdx
	lea	KP_RING_ENTRIES(%rcx, %rdx), %rcx
	mov	%r11, (%rcx)
	lea	1(%rax, %rax), %r11d
	mov	\frame, KP_TRACE_STACK_POINTER(%rcx)
	mov	%rdi, KP_TRACE_FIRST_ARGUMENT(%rcx)
	mov	%rsi, KP_TRACE_FIRST_ARGUMENT + 8(%rcx)
	mov	SAVED_RDX, %rdx
	mov	%rdx, KP_TRACE_FIRST_ARGUMENT + 16(%rcx)
	mov	CYCLES, %rdx
	mov	%rdx, KP_TRACE_CYCLES(%rcx)
	mov	%r11d, (%rcx)
.Ldone\@:
	RESTORE_SCRATCH
.Lreturn\@:
	ret

.Lnot_tracing\@:
	cmpb	$KP_STATE_PARKED, (%r11)
	jne	.Lslow\@
	mov	kp_entry_tls@gottpoff(%rip), %r11
	decq	%fs:KP_TLS_PARK_COUNTDOWN(%r11)
	js	.Lslow\@
	ret

	FIND_NEXT .Lnext_counted\@, .Lmiss\@
	FIND_NEXT .Lnext_traced\@, .Lmiss\@

.Lhot\@:
	lea	kp_handle_hot_call(%rip), %r11
	jmp	.Lcall_c\@
.Lmiss\@:
	RESTORE_SCRATCH
.Lslow\@:
	lea	kp_count_call(%rip), %r11
.Lcall_c\@:
	push	%rbx
	.cfi_adjust_cfa_offset 8
	.cfi_offset %rbx, -16
	mov	%rsp, %rbx
	.cfi_def_cfa_register %rbx
.irp register, rax, rcx, rdx, rsi, rdi, r8, r9, r10
	push	%\register
.endr
	and	$-16, %rsp
	mov	8(%rbx), %rsi
.ifc \frame, %rbp
	mov	8(%rbp), %rdi
.else
	/*
	 * A nested function pushes its static chain around the call, so `from` is one word higher.
	 * In any other function that word may be unmapped: select the address, not the value.
	 */
	lea	16(%rbx), %rdi
	cmpb	$POP_R10_PREFIX, (%rsi)
	jne	.Lload_from\@
	cmpb	$POP_R10_OPCODE, 1(%rsi)
	jne	.Lload_from\@
	add	$8, %rdi
.Lload_from\@:
	mov	(%rdi), %rdi
.endif
	call	*%r11
	mov	%eax, %r11d
	lea	-64(%rbx), %rsp
.irp register, r10, r9, r8, rdi, rsi, rdx, rcx, rax
	pop	%\register
.endr
	pop	%rbx
	.cfi_def_cfa %rsp, 8
	.cfi_restore %rbx
	shl	$32, %r11
	jz	.Lreturn\@
	SAVE_SCRATCH
	READ_CLOCK
	mov	kp_entry_tls@gottpoff(%rip), %rcx
	mov	%fs:KP_TLS_RING(%rcx), %rcx
	test	%rcx, %rcx
	jnz	.Lappend\@
	jmp	.Ldone\@
	.cfi_endproc
	.size	\name, . - \name
.endm

.macro EXPORT name, trampoline
	.globl	\name
	.type	\name, @function
	.set	\name, \trampoline
.endm

	.text
	ENTRY_STUB kp_mcount, %rbp
	ENTRY_STUB kp_fentry, %rsp
	EXPORT mcount, kp_mcount
	EXPORT _mcount, kp_mcount
	EXPORT __fentry__, kp_fentry

/* The near trampoline area, covered by a single FDE. */
	.section .bss.kp_trampolines, "aw", @nobits
	.p2align 12
	.globl	kp_trampolines
	.hidden	kp_trampolines
kp_trampolines:
	.cfi_startproc simple
	.cfi_escape KP_TRAMPOLINE_CFI
	.skip	KP_TRAMPOLINE_AREA_BYTES
	.cfi_endproc
	.size	kp_trampolines, . - kp_trampolines

	.section .note.GNU-stack, "", @progbits
