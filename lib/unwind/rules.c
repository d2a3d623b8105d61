#include "lib/unwind/rules.h"

#define MAX_REMEMBERED_ROWS 4

/* DW_CFA_*. The last three carry an operand in their low six bits. */
enum instruction {
	NOP = 0x00,
	SET_LOC = 0x01,
	ADVANCE_LOC1 = 0x02,
	ADVANCE_LOC2 = 0x03,
	ADVANCE_LOC4 = 0x04,
	OFFSET_EXTENDED = 0x05,
	RESTORE_EXTENDED = 0x06,
	UNDEFINED = 0x07,
	SAME_VALUE = 0x08,
	REGISTER = 0x09,
	REMEMBER_STATE = 0x0a,
	RESTORE_STATE = 0x0b,
	DEF_CFA = 0x0c,
	DEF_CFA_REGISTER = 0x0d,
	DEF_CFA_OFFSET = 0x0e,
	DEF_CFA_EXPRESSION = 0x0f,
	EXPRESSION = 0x10,
	OFFSET_EXTENDED_SF = 0x11,
	DEF_CFA_SF = 0x12,
	DEF_CFA_OFFSET_SF = 0x13,
	VAL_OFFSET = 0x14,
	VAL_OFFSET_SF = 0x15,
	VAL_EXPRESSION = 0x16,
	NEGATE_RA_STATE_WITH_PC = 0x2c,
	NEGATE_RA_STATE = 0x2d,
	GNU_ARGS_SIZE = 0x2e,
	GNU_NEGATIVE_OFFSET_EXTENDED = 0x2f,
	ADVANCE_LOC = 0x40,
	OFFSET = 0x80,
	RESTORE = 0xc0,
};

struct cfi_machine {
	const struct kp_fde *entry;
	struct kp_cursor program;
	uint64_t location;
	struct kp_cfi_rules *rules;
	struct kp_cfi_row initial;
	struct kp_cfi_row remembered[MAX_REMEMBERED_ROWS];
	unsigned depth;
};

/* Returns KP_CFI_COLUMNS for a register that the unwinder does not restore. */
static enum kp_cfi_column get_column(const struct cfi_machine *machine, uint64_t number)
{
	if (number == machine->entry->return_column)
		return KP_CFI_RETURN;
	if (number == KP_UNWIND_FP)
		return KP_CFI_FP;
	return number == KP_UNWIND_BASE ? KP_CFI_BASE : KP_CFI_COLUMNS;
}

static int32_t narrow_operand(struct cfi_machine *machine, uint64_t value)
{
	if ((int64_t)value != (int32_t)value)
		machine->program.failed = true;
	return (int32_t)value;
}

static uint8_t narrow_register(uint64_t number)
{
	return (uint8_t)KP_MIN(number, UINT8_MAX);
}

static uint64_t read_unsigned_offset(struct cfi_machine *machine)
{
	return kp_cursor_read_uleb(&machine->program) * (uint64_t)machine->entry->data_factor;
}

static uint64_t read_signed_offset(struct cfi_machine *machine)
{
	return (uint64_t)kp_cursor_read_sleb(&machine->program) *
	       (uint64_t)machine->entry->data_factor;
}

static uint64_t skip_expression(struct cfi_machine *machine)
{
	uint64_t address = kp_cursor_get_address(&machine->program);

	kp_cursor_slice(&machine->program, kp_cursor_read_uleb(&machine->program));
	return address - machine->rules->origin;
}

static struct kp_cfi_rule make_rule(struct cfi_machine *machine, enum kp_cfi_rule_kind kind,
				    uint64_t operand)
{
	return (struct kp_cfi_rule){ (uint8_t)kind, 0, narrow_operand(machine, operand) };
}

/* Reads what follows the register's number in an instruction that sets its rule. */
static struct kp_cfi_rule read_rule(struct cfi_machine *machine, uint8_t instruction,
				    enum kp_cfi_column column)
{
	switch (instruction) {
	case OFFSET:
	case OFFSET_EXTENDED:
		return make_rule(machine, KP_CFI_OFFSET, read_unsigned_offset(machine));
	case OFFSET_EXTENDED_SF:
		return make_rule(machine, KP_CFI_OFFSET, read_signed_offset(machine));
	case GNU_NEGATIVE_OFFSET_EXTENDED:
		return make_rule(machine, KP_CFI_OFFSET, -read_unsigned_offset(machine));
	case VAL_OFFSET:
		return make_rule(machine, KP_CFI_VAL_OFFSET, read_unsigned_offset(machine));
	case VAL_OFFSET_SF:
		return make_rule(machine, KP_CFI_VAL_OFFSET, read_signed_offset(machine));
	case EXPRESSION:
		return make_rule(machine, KP_CFI_EXPRESSION, skip_expression(machine));
	case VAL_EXPRESSION:
		return make_rule(machine, KP_CFI_VAL_EXPRESSION, skip_expression(machine));
	case REGISTER:
		return (struct kp_cfi_rule){
			KP_CFI_REGISTER, narrow_register(kp_cursor_read_uleb(&machine->program)), 0
		};
	case RESTORE:
	case RESTORE_EXTENDED:
		return machine->initial.columns[column % KP_CFI_COLUMNS];
	case UNDEFINED:
		return make_rule(machine, KP_CFI_UNDEFINED, 0);
	case SAME_VALUE:
		return make_rule(machine, KP_CFI_SAME_VALUE, 0);
	default:
		machine->program.failed = true;
		return make_rule(machine, KP_CFI_UNDEFINED, 0);
	}
}

static void set_rule(struct cfi_machine *machine, uint8_t instruction, uint64_t number)
{
	enum kp_cfi_column column = get_column(machine, number);
	struct kp_cfi_rule rule = read_rule(machine, instruction, column);

	if (column < KP_CFI_COLUMNS)
		machine->rules->row.columns[column] = rule;
}

static void set_cfa(struct cfi_machine *machine, uint8_t instruction)
{
	struct kp_cfi_rule *cfa = &machine->rules->row.cfa;

	if (instruction == DEF_CFA || instruction == DEF_CFA_SF ||
	    instruction == DEF_CFA_REGISTER) {
		cfa->kind = KP_CFI_REGISTER;
		cfa->number = narrow_register(kp_cursor_read_uleb(&machine->program));
	}
	if (instruction == DEF_CFA || instruction == DEF_CFA_OFFSET)
		cfa->operand = narrow_operand(machine, kp_cursor_read_uleb(&machine->program));
	else if (instruction == DEF_CFA_SF || instruction == DEF_CFA_OFFSET_SF)
		cfa->operand = narrow_operand(machine, read_signed_offset(machine));
	else if (instruction == DEF_CFA_EXPRESSION)
		*cfa = make_rule(machine, KP_CFI_VAL_EXPRESSION, skip_expression(machine));
}

static void remember_row(struct cfi_machine *machine)
{
	if (machine->depth < MAX_REMEMBERED_ROWS)
		machine->remembered[machine->depth++] = machine->rules->row;
	else
		machine->program.failed = true;
}

static void restore_row(struct cfi_machine *machine)
{
	if (machine->depth > 0)
		machine->rules->row = machine->remembered[--machine->depth];
	else
		machine->program.failed = true;
}

static void advance_location(struct cfi_machine *machine, uint64_t steps)
{
	machine->location += steps * machine->entry->code_factor;
}

static void execute_instruction(struct cfi_machine *machine)
{
	struct kp_cursor *program = &machine->program;
	uint8_t byte = kp_cursor_read_byte(program);
	uint8_t instruction = byte < ADVANCE_LOC ? byte : byte & RESTORE;

	switch (instruction) {
	case ADVANCE_LOC:
		advance_location(machine, byte - instruction);
		break;
	case ADVANCE_LOC1:
	case ADVANCE_LOC2:
	case ADVANCE_LOC4:
		advance_location(machine, kp_cursor_read_unsigned(
						  program, 1U << (instruction - ADVANCE_LOC1)));
		break;
	case SET_LOC:
		machine->location =
			kp_cursor_read_pointer(program, machine->entry->pointer_encoding);
		break;
	case DEF_CFA:
	case DEF_CFA_SF:
	case DEF_CFA_REGISTER:
	case DEF_CFA_OFFSET:
	case DEF_CFA_OFFSET_SF:
	case DEF_CFA_EXPRESSION:
		set_cfa(machine, instruction);
		break;
	case REMEMBER_STATE:
		remember_row(machine);
		break;
	case RESTORE_STATE:
		restore_row(machine);
		break;
	case GNU_ARGS_SIZE:
		kp_cursor_read_uleb(program);
		break;
	case NOP:
	case NEGATE_RA_STATE: /* return addresses are stripped, signed or not */
	case NEGATE_RA_STATE_WITH_PC:
		break;
	case OFFSET:
	case RESTORE:
		set_rule(machine, instruction, byte - instruction);
		break;
	default:
		set_rule(machine, instruction, kp_cursor_read_uleb(program));
	}
}

static bool run_program(struct cfi_machine *machine, const struct kp_cursor *program, uint64_t pc,
			uint32_t *budget)
{
	machine->program = *program;
	while (machine->location <= pc && kp_cursor_has_more(&machine->program)) {
		if (*budget == 0)
			return false;
		--*budget;
		execute_instruction(machine);
	}
	return !machine->program.failed;
}

bool kp_unwind_compute_rules(const struct kp_fde *entry, uint64_t pc, uint32_t *budget,
			     struct kp_cfi_rules *rules)
{
	struct cfi_machine machine; /* no initialiser, which would be a call to memset */

	rules->row = (struct kp_cfi_row){ .cfa.kind = KP_CFI_UNDEFINED };
	rules->origin = kp_cursor_get_address(&entry->program);
	rules->return_column = narrow_register(entry->return_column);
	rules->is_signal_frame = entry->is_signal_frame;
	machine.entry = entry;
	machine.location = entry->start;
	machine.rules = rules;
	machine.initial = rules->row;
	machine.depth = 0;
	if (!run_program(&machine, &entry->cie_program, pc, budget))
		return false;
	machine.initial = rules->row;
	return run_program(&machine, &entry->program, pc, budget);
}
