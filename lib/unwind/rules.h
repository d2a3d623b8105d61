/* Runs an entry's call-frame program up to an address, which gives the rules for that frame. */
#ifndef KP_UNWIND_RULES_H
#define KP_UNWIND_RULES_H

#include "lib/unwind/fde.h"

/*
 * The unwinder restores only the registers that CFA rules use: the frame pointer, and the base
 * register (x19 or rbx), through which the dynamic linker's resolver and hand-written code realign
 * the stack.
 */
#ifdef __aarch64__
#define KP_UNWIND_BASE 19
#else
#define KP_UNWIND_BASE 3
#endif

enum kp_cfi_column {
	KP_CFI_RETURN,
	KP_CFI_FP,
	KP_CFI_BASE,
	KP_CFI_COLUMNS,
};

enum kp_cfi_rule_kind {
	KP_CFI_SAME_VALUE,
	KP_CFI_UNDEFINED,
	KP_CFI_OFFSET,     /* stored at the CFA + operand */
	KP_CFI_VAL_OFFSET, /* the CFA + operand */
	KP_CFI_REGISTER,   /* the register `number` + operand */
	KP_CFI_EXPRESSION, /* the operand is the expression's offset from the rules' origin */
	KP_CFI_VAL_EXPRESSION,
};

struct kp_cfi_rule {
	uint8_t kind; /* enum kp_cfi_rule_kind */
	uint8_t number;
	int32_t operand;
};

struct kp_cfi_row {
	struct kp_cfi_rule cfa; /* the canonical frame address: the caller's stack pointer */
	struct kp_cfi_rule columns[KP_CFI_COLUMNS];
};

struct kp_cfi_rules {
	struct kp_cfi_row row;
	uint64_t origin;
	uint8_t return_column;
	bool is_signal_frame;
};

/* Each instruction decrements *budget. Fails on a corrupt program, or when that reaches 0. */
bool kp_unwind_compute_rules(const struct kp_fde *entry, uint64_t pc, uint32_t *budget,
			     struct kp_cfi_rules *rules);

#endif
