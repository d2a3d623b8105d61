/* The unwinder's state for the current frame. */
#ifndef KP_UNWIND_FRAME_H
#define KP_UNWIND_FRAME_H

#include "lib/unwind/rules.h"

struct kp_unwind_frame {
	uint64_t pc;
	uint64_t sp;
	uint64_t values[KP_CFI_COLUMNS]; /* the return column is the link register, if any */
	unsigned known;                  /* a bit for each column */
	bool was_interrupted;            /* `pc` is not a return address */
	bool sp_is_estimate;
	const struct kp_unwind_registers *registers; /* in the innermost frame only */
};

static inline bool kp_frame_get_column(const struct kp_unwind_frame *frame,
				       enum kp_cfi_column column, uint64_t *value)
{
	*value = frame->values[column];
	return frame->known >> column & 1;
}

static inline void kp_frame_set_column(struct kp_unwind_frame *frame, enum kp_cfi_column column,
				       bool known, uint64_t value)
{
	frame->values[column] = value;
	frame->known = (frame->known & ~(1U << column)) | (unsigned)known << column;
}

static inline bool kp_frame_get_register(const struct kp_unwind_frame *frame, uint64_t number,
					 uint64_t *value)
{
	switch (number) {
	case KP_UNWIND_SP:
		*value = frame->sp;
		return true;
	case KP_UNWIND_FP:
		return kp_frame_get_column(frame, KP_CFI_FP, value);
	case KP_UNWIND_BASE:
		return kp_frame_get_column(frame, KP_CFI_BASE, value);
#ifdef KP_UNWIND_LR
	case KP_UNWIND_LR:
		return kp_frame_get_column(frame, KP_CFI_RETURN, value);
#else
	case 16: /* rip, which the rules of PLT entries test */
		*value = frame->pc;
		return true;
#endif
	default:
		if (!frame->registers || number >= KP_UNWIND_REGISTERS)
			return false;
		*value = frame->registers->value[number];
		return frame->registers->known >> number & 1;
	}
}

/* Evaluates the DWARF expression whose length is at the cursor. `cfa`, unless NULL, is pushed. */
bool kp_unwind_evaluate(struct kp_cursor at, const struct kp_unwind_target *target,
			const struct kp_unwind_frame *frame, const uint64_t *cfa, uint64_t *result);

#endif
