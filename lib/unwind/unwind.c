/* Steps from each frame to its caller's: by cached rules, by the tables, or by frame pointers. */
#include "lib/unwind/cache.h"
#include "lib/unwind/frame.h"

/* Call-frame instructions per stack: some milliseconds at worst. */
#define INSTRUCTION_BUDGET (1U << 18)
/* How often the stack pointer may fail to rise: leaf frames, signal stacks and coroutines. */
#define MAX_STACK_SWITCHES 8
/* Code without tables may use the register for anything; a real frame pointer is near. */
#define MAX_FP_FRAME_BYTES (1U << 20)

enum step {
	STEP_FAILED,
	STEP_TAKEN,
	STEP_OUTERMOST,
};

struct cfi_unwinder {
	const struct kp_unwind_target *target;
	struct kp_unwind_frame frame;
	uint32_t budget;
	bool followed_frame_pointer;
};

static bool read_word(const struct cfi_unwinder *unwinder, uint64_t address, uint64_t *word)
{
	return unwinder->target->read_word(unwinder->target->context, address, word);
}

static uint64_t strip_signature(uint64_t address)
{
#ifdef __aarch64__
	register uint64_t link __asm__("x30") = address;

	__asm__("hint #7" : "+r"(link)); /* xpaclri, a no-op without pointer authentication */
	return link;
#else
	return address;
#endif
}

static uint64_t get_lookup_address(const struct kp_unwind_frame *frame)
{
	return frame->pc - !frame->was_interrupted;
}

/* Completes a step, once the columns hold the caller's values. */
static enum step enter_caller(struct kp_unwind_frame *frame, uint64_t sp, bool was_interrupted)
{
	uint64_t address;

	if (!kp_frame_get_column(frame, KP_CFI_RETURN, &address))
		return STEP_FAILED;
	kp_frame_set_column(frame, KP_CFI_RETURN, false, 0);
	frame->pc = strip_signature(address);
	frame->sp = sp;
	frame->was_interrupted = was_interrupted;
	frame->sp_is_estimate = false;
	frame->registers = NULL;
	return frame->pc ? STEP_TAKEN : STEP_OUTERMOST;
}

static void restore_column(struct cfi_unwinder *unwinder, enum kp_cfi_column column,
			   uint64_t address)
{
	uint64_t word = 0;
	bool known = read_word(unwinder, address, &word);

	/* An epilogue's rules still name slots that it has popped. The register has the value. */
	if (known || address >= unwinder->frame.sp)
		kp_frame_set_column(&unwinder->frame, column, known, word);
}

/* Asks the target for a frame pointer that was not among the initial registers. */
static void recover_frame_pointer(struct cfi_unwinder *unwinder,
				  const struct kp_unwind_table *table)
{
	const struct kp_unwind_target *target = unwinder->target;
	struct kp_unwind_frame *frame = &unwinder->frame;
	struct kp_fde entry;
	uint64_t fp;

	if (!target->find_frame_pointer || kp_frame_get_column(frame, KP_CFI_FP, &fp))
		return;
	if (!table || !kp_unwind_find_fde(table, get_lookup_address(frame), &entry))
		entry.start = 0;
	if (target->find_frame_pointer(target->context, entry.start, frame->sp, &fp))
		kp_frame_set_column(frame, KP_CFI_FP, true, fp);
}

static enum step step_by_frame_pointer(struct cfi_unwinder *unwinder)
{
	struct kp_unwind_frame *frame = &unwinder->frame;
	uint64_t fp;

	recover_frame_pointer(unwinder, NULL);
	if (!kp_frame_get_column(frame, KP_CFI_FP, &fp))
		return STEP_FAILED;
	if (fp == 0 && unwinder->followed_frame_pointer)
		return STEP_OUTERMOST;
	/* Go on aarch64 keeps its record one word below the stack pointer. */
	if (fp % 8 != 0 || fp + 8 - frame->sp > MAX_FP_FRAME_BYTES)
		return STEP_FAILED;
	unwinder->followed_frame_pointer = true;
	frame->known = 0;
	restore_column(unwinder, KP_CFI_FP, fp);
	restore_column(unwinder, KP_CFI_RETURN, fp + 8);

	enum step step = enter_caller(frame, fp + 16, false);

#ifdef KP_UNWIND_LR
	frame->sp_is_estimate = true; /* the record may lie anywhere in its frame */
#endif
	return step;
}

static bool compute_packed_cfa(struct cfi_unwinder *unwinder, const struct kp_unwind_table *table,
			       kp_packed_rules rules, uint64_t *cfa)
{
	struct kp_unwind_frame *frame = &unwinder->frame;
	uint64_t offset = rules >> KP_PACKED_OFFSET_SHIFT;
	uint64_t fp;

	if (kp_get_packed_kind(rules) == KP_PACKED_FROM_FP) {
		recover_frame_pointer(unwinder, table);
	} else if (frame->sp_is_estimate) {
		offset = kp_get_packed_offset(rules, KP_CFI_FP);
	} else {
		*cfa = frame->sp + offset;
		return true;
	}

	bool known = kp_frame_get_column(frame, KP_CFI_FP, &fp);

	*cfa = fp + offset;
	return known && offset != 0;
}

static enum step step_by_packed_rules(struct cfi_unwinder *unwinder,
				      const struct kp_unwind_table *table, kp_packed_rules rules)
{
	uint64_t cfa;
	uint64_t link;

	/* A leaf function, seen from outside, whose return address is only in a register. */
	if (kp_get_packed_offset(rules, KP_CFI_RETURN) == 0 &&
	    !kp_frame_get_column(&unwinder->frame, KP_CFI_RETURN, &link))
		return step_by_frame_pointer(unwinder);
	if (!compute_packed_cfa(unwinder, table, rules, &cfa))
		return STEP_FAILED;
	for (enum kp_cfi_column column = 0; column < KP_CFI_COLUMNS; column++)
		if (kp_get_packed_offset(rules, column) != 0)
			restore_column(unwinder, column, cfa - kp_get_packed_offset(rules, column));
	return enter_caller(&unwinder->frame, cfa, false);
}

/* Gives the value that a rule names, or the address of it. `cfa` is NULL for the CFA's own rule. */
static bool evaluate_rule(const struct cfi_unwinder *unwinder, const struct kp_unwind_frame *frame,
			  struct kp_cursor expression, const struct kp_cfi_rule *rule,
			  const uint64_t *cfa, uint64_t *value)
{
	uint64_t operand = (uint64_t)(int64_t)rule->operand;

	switch (rule->kind) {
	case KP_CFI_OFFSET:
	case KP_CFI_VAL_OFFSET:
		*value = cfa ? *cfa + operand : 0;
		return cfa != NULL;
	case KP_CFI_REGISTER:
		if (!kp_frame_get_register(frame, rule->number, value))
			return false;
		*value += operand;
		return true;
	case KP_CFI_EXPRESSION:
	case KP_CFI_VAL_EXPRESSION:
		return kp_unwind_evaluate(expression, unwinder->target, frame, cfa, value);
	default:
		return false;
	}
}

static struct kp_cursor get_expression(const struct kp_unwind_table *table,
				       const struct kp_cfi_rules *rules,
				       const struct kp_cfi_rule *rule)
{
	return kp_cursor_create(table, rules->origin + (uint64_t)(int64_t)rule->operand);
}

static enum step step_by_rules(struct cfi_unwinder *unwinder, const struct kp_unwind_table *table,
			       const struct kp_cfi_rules *rules)
{
	const struct kp_cfi_rule *rule = &rules->row.cfa;
	uint64_t cfa;

	if (!rules->is_signal_frame)
		recover_frame_pointer(unwinder, table);

	const struct kp_unwind_frame callee = unwinder->frame;

	if (!evaluate_rule(unwinder, &callee, get_expression(table, rules, rule), rule, NULL, &cfa))
		return STEP_FAILED;
	for (enum kp_cfi_column column = 0; column < KP_CFI_COLUMNS; column++) {
		uint64_t value = 0;

		rule = &rules->row.columns[column];

		bool known = evaluate_rule(unwinder, &callee, get_expression(table, rules, rule),
					   rule, &cfa, &value);

		if (known && (rule->kind == KP_CFI_OFFSET || rule->kind == KP_CFI_EXPRESSION))
			restore_column(unwinder, column, value);
		else if (rule->kind != KP_CFI_SAME_VALUE)
			kp_frame_set_column(&unwinder->frame, column, known, value);
	}
#ifdef KP_UNWIND_LR
	if (rules->row.columns[KP_CFI_RETURN].kind == KP_CFI_SAME_VALUE) {
		uint64_t link = 0;
		bool known = kp_frame_get_register(&callee, rules->return_column, &link);

		kp_frame_set_column(&unwinder->frame, KP_CFI_RETURN, known, link);
	}
#endif
	return enter_caller(&unwinder->frame, cfa, rules->is_signal_frame);
}

static bool has_fde(const struct cfi_unwinder *unwinder, uint64_t pc)
{
	const struct kp_unwind_table *table =
		unwinder->target->find_table(unwinder->target->context, pc);
	struct kp_fde entry;

	return table && kp_unwind_find_fde(table, pc, &entry);
}

/* PLT entries and start-up stubs often have no entry, and no frame either. */
static enum step step_out_of_stub(struct cfi_unwinder *unwinder)
{
	struct kp_unwind_frame *frame = &unwinder->frame;
	uint64_t sp = frame->sp;
	uint64_t address;

#ifdef KP_UNWIND_LR
	bool known = kp_frame_get_column(frame, KP_CFI_RETURN, &address);
#else
	bool known = read_word(unwinder, sp, &address);

	sp += 8;
#endif
	if (!known || !has_fde(unwinder, strip_signature(address) - 1))
		return step_by_frame_pointer(unwinder);
	kp_frame_set_column(frame, KP_CFI_RETURN, true, address);
	return enter_caller(frame, sp, false);
}

#ifdef __aarch64__
#define SIGNAL_RETURN_CODE 0xd4000001d2801168ULL /* mov x8, #139; svc #0 */
#define SIGNAL_FRAME_REGISTERS 312               /* the offset of x0, after which come sp and pc */

/* Linux gives its signal trampoline on aarch64 no rules that restore the interrupted frame. */
static bool is_signal_return(const struct cfi_unwinder *unwinder,
			     const struct kp_unwind_table *table)
{
	struct kp_cursor code = kp_cursor_create(table, unwinder->frame.pc);

	return kp_cursor_read_unsigned(&code, 8) == SIGNAL_RETURN_CODE;
}

static enum step step_out_of_signal(struct cfi_unwinder *unwinder)
{
	struct kp_unwind_frame *frame = &unwinder->frame;
	uint64_t saved = frame->sp + SIGNAL_FRAME_REGISTERS;
	uint64_t sp;

	if (!read_word(unwinder, saved + 8 * KP_UNWIND_SP, &sp))
		return STEP_FAILED;
	restore_column(unwinder, KP_CFI_RETURN, saved + 8 * (KP_UNWIND_SP + 1));
	restore_column(unwinder, KP_CFI_FP, saved + 8 * KP_UNWIND_FP);
	restore_column(unwinder, KP_CFI_BASE, saved + 8 * KP_UNWIND_BASE);

	enum step step = enter_caller(frame, sp, true);
	uint64_t link = 0;
	bool known = read_word(unwinder, saved + 8 * KP_UNWIND_LR, &link);

	kp_frame_set_column(frame, KP_CFI_RETURN, known, link);
	return step;
}
#endif

static enum step step_by_kind(struct cfi_unwinder *unwinder, const struct kp_unwind_table *table,
			      kp_packed_rules rules)
{
	switch (kp_get_packed_kind(rules)) {
	case KP_PACKED_FROM_SP:
	case KP_PACKED_FROM_FP:
		return step_by_packed_rules(unwinder, table, rules);
	case KP_PACKED_OUTERMOST:
		return STEP_OUTERMOST;
	default:
		return unwinder->frame.was_interrupted ? step_out_of_stub(unwinder)
						       : step_by_frame_pointer(unwinder);
	}
}

/* Not inlined, so that the common path stays small. */
__attribute__((noinline)) static enum step
step_by_table(struct cfi_unwinder *unwinder, const struct kp_unwind_table *table, uint64_t pc)
{
	kp_packed_rules packed = KP_PACKED_NO_FDE;
	struct kp_fde entry;
	struct kp_cfi_rules rules;

#ifdef __aarch64__
	if (is_signal_return(unwinder, table))
		return step_out_of_signal(unwinder);
#endif
	if (kp_unwind_find_fde(table, pc, &entry)) {
		if (!kp_unwind_compute_rules(&entry, pc, &unwinder->budget, &rules))
			return STEP_FAILED;
		packed = kp_pack_rules(&rules);
		if (packed == KP_PACKED_NONE)
			return step_by_rules(unwinder, table, &rules);
	}
	if (unwinder->target->cache)
		kp_cache_store(unwinder->target->cache, kp_cache_make_key(pc, table->generation),
			       packed);
	return step_by_kind(unwinder, table, packed);
}

static enum step step_to_caller(struct cfi_unwinder *unwinder)
{
	const struct kp_unwind_target *target = unwinder->target;
	uint64_t pc = get_lookup_address(&unwinder->frame);
	const struct kp_unwind_table *table = target->find_table(target->context, pc);

	if (!table)
		return step_by_frame_pointer(unwinder);

	kp_packed_rules rules =
		target->cache
			? kp_cache_find(target->cache, kp_cache_make_key(pc, table->generation))
			: KP_PACKED_NONE;

	return rules == KP_PACKED_NONE ? step_by_table(unwinder, table, pc)
				       : step_by_kind(unwinder, table, rules);
}

static void load_register(struct kp_unwind_frame *frame, enum kp_cfi_column column, unsigned number)
{
	kp_frame_set_column(frame, column, frame->registers->known >> number & 1,
			    frame->registers->value[number]);
}

static void init_unwinder(struct cfi_unwinder *unwinder, const struct kp_unwind_target *target,
			  const struct kp_unwind_registers *registers)
{
	struct kp_unwind_frame *frame = &unwinder->frame;

	unwinder->target = target;
	unwinder->budget = INSTRUCTION_BUDGET;
	unwinder->followed_frame_pointer = false;
	frame->pc = registers->pc;
	frame->sp = registers->value[KP_UNWIND_SP];
	frame->known = 0;
	frame->was_interrupted = true;
	frame->sp_is_estimate = false;
	frame->registers = registers;
	load_register(frame, KP_CFI_FP, KP_UNWIND_FP);
	load_register(frame, KP_CFI_BASE, KP_UNWIND_BASE);
#ifdef KP_UNWIND_LR
	load_register(frame, KP_CFI_RETURN, KP_UNWIND_LR);
#else
	kp_frame_set_column(frame, KP_CFI_RETURN, false, 0);
#endif
}

size_t kp_unwind(const struct kp_unwind_target *target, const struct kp_unwind_registers *registers,
		 uint64_t *addresses, size_t capacity, bool *is_complete)
{
	struct cfi_unwinder unwinder;
	size_t depth = 0;

	addresses[depth++] = registers->pc;
	*is_complete = false;
	if (!(registers->known >> KP_UNWIND_SP & 1))
		return depth;
	init_unwinder(&unwinder, target, registers);
	for (unsigned switches = 0;;) {
		uint64_t callee_pc = unwinder.frame.pc;
		uint64_t callee_sp = unwinder.frame.sp;
		enum step step = step_to_caller(&unwinder);

		*is_complete = step == STEP_OUTERMOST;
		switches += unwinder.frame.sp <= callee_sp;
		if (step != STEP_TAKEN || depth >= capacity || switches > MAX_STACK_SWITCHES)
			return depth;
		/* No call precedes a signal trampoline, so do not subtract 1. */
		if (unwinder.frame.was_interrupted)
			addresses[depth - 1] = callee_pc;
		addresses[depth++] = get_lookup_address(&unwinder.frame);
	}
}
