/*
 * The entry stub that kernelprof/arch/entry.h describes.
 *
 * The function has built its frame record before it calls _mcount, so `self` is x30 and `from` is
 * at [x29, 8], where it may be signed. gcc also passes `from` in x0, but clang does not.
 *
 * Counting uses x9 to x17 and the flags, and no stack:
 *
 *	x9	kp_entry_tls			x14	from
 *	x11	arc << 32 | slot		x15	the cache's entry
 */
#include "kernelprof/arch/aarch64/assembly.h"
#include "kernelprof/arch/entry.h"

/* A frame record, and then x0 to x29 by number. */
#define REGISTER(n) (16 + 8 * (n))
#define FRAME_BYTES REGISTER(30)

.macro LOAD_TLS
	mrs	x9, tpidr_el0
	adrp	x12, :gottprel:kp_entry_tls
	ldr	x12, [x12, :gottprel_lo12:kp_entry_tls]
	add	x9, x9, x12
.endm

.macro LOAD_FROM
	mov	x15, x30
	.cfi_register x30, x15
	ldr	x30, [x29, 8]
	XPACLRI
	mov	x14, x30
	mov	x30, x15
	.cfi_restore x30
.endm

/* Counts the call in the thread's row and sets x11, or branches to .Lmiss. */
.macro COUNT
	LOAD_FROM
	adrp	x16, kp_call_cache
	ldr	x16, [x16, :lo12:kp_call_cache]
	movz	x12, KP_CACHE_FACTOR & 0xffff
	movk	x12, KP_CACHE_FACTOR >> 16, lsl 16
	mul	x13, x30, x12
	eor	x13, x13, x14
	mul	x13, x13, x12
	ldr	x17, [x16, KP_CACHE_MASK]
	add	x16, x16, KP_CACHE_SELF
	and	x13, x17, x13, lsr KP_CACHE_SHIFT
	b	2f
1:	cbz	x12, .Lmiss
	add	x13, x13, KP_CACHE_STEP
	and	x13, x13, x17
2:	add	x15, x16, x13
	ldar	x12, [x15]
	ldp	x10, x11, [x15, KP_CACHE_FROM - KP_CACHE_SELF]
	cmp	x12, x30
	ccmp	x10, x14, 0, eq
	b.ne	1b
	/* An address that depends on both values orders this load after them, with no barrier. */
	eor	x12, x10, x11
	eor	x12, x12, x12
	ldr	x12, [x15, x12]
	ldr	x13, [x9, KP_TLS_ROW_SLOTS]
	mov	w10, w11
	cmp	x12, x30
	ccmp	x10, x13, 2, eq
	b.hs	.Lmiss
	ldr	x13, [x9, KP_TLS_ROW_BASE]
	add	x13, x13, x10
	lsl	x13, x13, 3
	/* A signal in between fails the exclusive store, so a handler's increment is not lost. */
3:	ldxr	x12, [x13]
	add	x12, x12, 1
	stxr	w10, x12, [x13]
	cbnz	w10, 3b
.endm

.if KP_CACHE_SLOT != KP_CACHE_FROM + 8
.error "one ldp reads an entry's caller and slot"
.endif

	.text
	.p2align 6
FUNCTION kp_mcount
	adrp	x10, kp_entry_state
	ldr	x10, [x10, :lo12:kp_entry_state]
	cbz	x10, .Lslow
	ldr	w10, [x10]
	cmp	w10, KP_STATE_ON
	b.ne	.Lnot_on
	LOAD_TLS
	COUNT
.Lreturn:
	ret

.Lnot_on:
	ands	w11, w10, 0xff
	b.eq	.Lreturn
	LOAD_TLS
	cmp	w11, KP_STATE_PARKED
	b.eq	.Lparked
	mov	w11, KP_STATE_TRACING
	ldr	x12, [x9, KP_TLS_RING]
	cmp	w10, w11
	b.ne	.Lslow
	cbz	x12, .Lslow
	COUNT
	lsr	x11, x11, 32
	b	.Lcall_c

.Lparked:
	ldr	x12, [x9, KP_TLS_PARK_COUNTDOWN]
	subs	x12, x12, 1
	str	x12, [x9, KP_TLS_PARK_COUNTDOWN]
	b.pl	.Lreturn
.Lslow:
	LOAD_FROM
.Lmiss:
	mov	x11, 0
	/* x11 is the arc if the call has been counted, and is only to be traced. */
.Lcall_c:
	stp	x29, x30, [sp, -FRAME_BYTES]!
	.cfi_def_cfa_offset FRAME_BYTES
	.cfi_offset x29, -FRAME_BYTES
	.cfi_offset x30, -FRAME_BYTES + 8
	stp	x0, x1, [sp, REGISTER(0)]
	stp	x2, x3, [sp, REGISTER(2)]
	stp	x4, x5, [sp, REGISTER(4)]
	stp	x6, x7, [sp, REGISTER(6)]
	str	x8, [sp, REGISTER(8)]
	stp	x18, x19, [sp, REGISTER(18)]
	stp	x20, x21, [sp, REGISTER(20)]
	stp	x22, x23, [sp, REGISTER(22)]
	stp	x24, x25, [sp, REGISTER(24)]
	stp	x26, x27, [sp, REGISTER(26)]
	stp	x28, x29, [sp, REGISTER(28)]
	mov	x29, sp
	mov	w0, w11
	cbnz	w0, .Ltrace
	mov	x0, x14
	mov	x1, x30
	bl	kp_count_call
	cbz	w0, .Lrestore
.Ltrace:
	ldr	x1, [sp, 8]
	add	x2, sp, REGISTER(0)
	bl	kp_append_trace_entry
.Lrestore:
	ldp	x0, x1, [sp, REGISTER(0)]
	ldp	x2, x3, [sp, REGISTER(2)]
	ldp	x4, x5, [sp, REGISTER(4)]
	ldp	x6, x7, [sp, REGISTER(6)]
	ldr	x8, [sp, REGISTER(8)]
	ldr	x18, [sp, REGISTER(18)]
	ldp	x29, x30, [sp], FRAME_BYTES
	.cfi_def_cfa_offset 0
	.cfi_restore x29
	.cfi_restore x30
	ret
END kp_mcount

.irp name, _mcount, mcount
	.globl	\name
	.type	\name, %function
	.set	\name, kp_mcount
.endr

	NOTES
