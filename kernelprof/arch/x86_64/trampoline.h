/*
 * A hot call site is patched to jump to its own trampoline, which counts and jumps back. That
 * avoids the call and return, which are most of the cost, and the call cache lookup. The trampoline
 * compares `from` with the first hot caller, then searches a small table of other callers, and
 * otherwise calls the entry stub. Its code is written once; only its data changes.
 */
#pragma once

/* The entry stub calls kp_handle_hot_call whenever a counter reaches a multiple of this. */
#define KP_HOT_INTERVAL 2048

#define KP_TRAMPOLINES_PER_AREA 4096
#define KP_TRAMPOLINE_LINE 64
#define KP_TRAMPOLINE_BYTES (3 * KP_TRAMPOLINE_LINE)
#define KP_TRAMPOLINE_CODE_BYTES (KP_TRAMPOLINES_PER_AREA * KP_TRAMPOLINE_BYTES)
#define KP_TRAMPOLINE_AREA_BYTES (KP_TRAMPOLINE_CODE_BYTES + 42 * 4096)

/*
 * A trampoline unwinds as a frameless function that its site called. Each of its cache lines ends
 * with the jump back, so the return address is that jump's target:
 *
 *	CFA = %rsp
 *	%rip = (*((%rip & -64) + 56) + (1 << 63) >> 32) - (1 << 31) + (%rip & -64) + 64
 *
 * That is a signed 32-bit load, using only DWARF operations that valgrind supports.
 */
#define KP_TRAMPOLINE_CFI                                                                          \
	0x0c, 7, 0, 0x16, 16, 30, 0x80, 0, 0x09, 0xc0, 0x1a, 0x23, 56, 0x06, 0x31, 0x09, 63, 0x24, \
		0x22, 0x09, 32, 0x25, 0x0d, 0, 0, 0, 0x80, 0x22, 0x80, 0, 0x09, 0xc0, 0x1a, 0x22,  \
		0x23, 64

#ifndef __ASSEMBLER__

#include "include/segment.h"

/* In MADV_WIPEONFORK memory, like the caller table. */
struct kp_first_caller {
	_Atomic uintptr_t from;
	_Atomic uint32_t slot;
};

/* The table entry for `from` is at byte offset (from * 4) & mask, and holds from ^ slot << 47. */
struct kp_trampoline {
	_Atomic(_Atomic uint64_t *) callers;
	_Atomic uint32_t mask;
	uint32_t next_free;
	struct kp_first_caller *first;
};

/* The addresses that a trampoline's instructions refer to. */
struct kp_trampoline_operands {
	uintptr_t address;
	uintptr_t self;
	const struct kp_trampoline *data;
	const void *state;
	const char *const *entry_stub;
};

kp_ref kp_handle_hot_call(uintptr_t from, uintptr_t self);

/* Returns the offset of the trampoline's entry point in `code`. */
size_t kp_assemble_trampoline(const struct kp_trampoline_operands *operands,
			      uint8_t code[KP_TRAMPOLINE_BYTES]);

#endif
