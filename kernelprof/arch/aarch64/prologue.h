/*
 * On aarch64 a function calls _mcount after its prologue, with the ordinary calling convention. By
 * then it has saved its arguments elsewhere, and gcc has overwritten x0. Analysing the prologue
 * yields their locations and the frame size.
 */
#pragma once

#include "include/segment.h"

enum kp_copy_storage {
	KP_COPY_NONE,
	KP_COPY_IN_REGISTER,
	KP_COPY_IN_FRAME,
};

#define KP_NEXT_ARGUMENT(argument) (((argument) + 1) % KP_TRACE_ARGUMENTS)

/* An argument's location at the call, and what the prologue has added to it. 28 bits. */
struct kp_argument_copy {
	uint32_t storage : 2;    /* enum kp_copy_storage */
	uint32_t size_shift : 2; /* only the low 1 << size_shift bytes are valid */
	int32_t next_factor : 2; /* times the next argument, and ... */
	int32_t last_factor : 2; /* ... the one after; no argument depends on itself this way */
	int32_t addend : 8;
	int32_t location : 12; /* a register number, or an offset from x29 */
};

struct kp_prologue {
	uint32_t frame_top; /* the stack pointer at entry, minus x29 */
	struct kp_argument_copy arguments[KP_TRACE_ARGUMENTS];
};

/* `code` holds the `count` instructions before the call; the prologue is a suffix of them. */
struct kp_prologue kp_analyze_prologue(const uint32_t *code, size_t count);
