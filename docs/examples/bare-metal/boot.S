/* Reset and the interrupt entry. The kernel runs at EL1 and uses no vector registers. */

#define STACK_BYTES 65536
#define SAVED_BYTES 160 /* x0 to x18, and x30 */

	.section .text.boot, "ax"
	.global _start
	.type _start, %function
_start:
	ldr	x0, =bss_start
	ldr	x1, =bss_end
1:	stp	xzr, xzr, [x0], #16
	cmp	x0, x1
	b.lo	1b
	ldr	x0, =stack + STACK_BYTES
	mov	sp, x0
	adr	x0, vectors
	msr	vbar_el1, x0
	bl	board_init
	bl	profile_init
	bl	kernel_main
	b	board_power_off
	.size _start, . - _start

	.balign 2048
	.type vectors, %function
vectors:
	.rept 5 /* every fault that can happen here */
	b	board_power_off
	.balign 128
	.endr
	/* An interrupt. The handler gets the address that it interrupted. */
	stp	x0, x1, [sp, #-SAVED_BYTES]!
	stp	x2, x3, [sp, #16]
	stp	x4, x5, [sp, #32]
	stp	x6, x7, [sp, #48]
	stp	x8, x9, [sp, #64]
	stp	x10, x11, [sp, #80]
	stp	x12, x13, [sp, #96]
	stp	x14, x15, [sp, #112]
	stp	x16, x17, [sp, #128]
	stp	x18, x30, [sp, #144]
	mrs	x0, elr_el1
	bl	board_interrupt
	ldp	x18, x30, [sp, #144]
	ldp	x16, x17, [sp, #128]
	ldp	x14, x15, [sp, #112]
	ldp	x12, x13, [sp, #96]
	ldp	x10, x11, [sp, #80]
	ldp	x8, x9, [sp, #64]
	ldp	x6, x7, [sp, #48]
	ldp	x4, x5, [sp, #32]
	ldp	x2, x3, [sp, #16]
	ldp	x0, x1, [sp], #SAVED_BYTES
	eret
	.size vectors, . - vectors

	.bss
	.balign 16
stack:	.skip STACK_BYTES

	.section .note.GNU-stack, "", %progbits
