/* The DWARF stack machine, as far as call-frame information uses it. */
#include "lib/unwind/frame.h"

#define STACK_WORDS 8
#define MAX_STEPS 64

/* DW_OP_* */
enum operation {
	DEREF = 0x06,
	CONST1U = 0x08,
	CONST8S = 0x0f,
	CONSTU = 0x10,
	CONSTS = 0x11,
	DUP = 0x12,
	DROP = 0x13,
	OVER = 0x14,
	PICK = 0x15,
	SWAP = 0x16,
	AND = 0x1a,
	MINUS = 0x1c,
	MUL = 0x1e,
	NEG = 0x1f,
	NOT = 0x20,
	OR = 0x21,
	PLUS = 0x22,
	PLUS_UCONST = 0x23,
	SHL = 0x24,
	SHR = 0x25,
	SHRA = 0x26,
	XOR = 0x27,
	BRA = 0x28,
	EQ = 0x29,
	GE = 0x2a,
	GT = 0x2b,
	LE = 0x2c,
	LT = 0x2d,
	NE = 0x2e,
	SKIP = 0x2f,
	LIT0 = 0x30,
	LIT31 = 0x4f,
	BREG0 = 0x70,
	BREG31 = 0x8f,
	BREGX = 0x92,
	DEREF_SIZE = 0x94,
	NOP = 0x96,
};

/* Every kind of fault marks `code` as failed. */
struct expression_machine {
	const struct kp_unwind_target *target;
	const struct kp_unwind_frame *frame;
	struct kp_cursor code;
	uint64_t first_offset;
	uint64_t stack[STACK_WORDS];
	unsigned depth;
};

static bool require(struct expression_machine *machine, bool condition)
{
	machine->code.failed |= !condition;
	return condition;
}

static void push(struct expression_machine *machine, uint64_t value)
{
	if (require(machine, machine->depth < STACK_WORDS))
		machine->stack[machine->depth++] = value;
}

static uint64_t pop(struct expression_machine *machine)
{
	return require(machine, machine->depth > 0) ? machine->stack[--machine->depth] : 0;
}

static void pick(struct expression_machine *machine, unsigned from_top)
{
	if (require(machine, from_top < machine->depth))
		push(machine, machine->stack[machine->depth - 1 - from_top]);
}

static void push_register(struct expression_machine *machine, uint64_t number)
{
	uint64_t value = 0;

	require(machine, kp_frame_get_register(machine->frame, number, &value));
	push(machine, value + (uint64_t)kp_cursor_read_sleb(&machine->code));
}

/* The fixed-size constants come in pairs, unsigned and signed, of 1, 2, 4 and 8 bytes. */
static void push_constant(struct expression_machine *machine, unsigned variant)
{
	unsigned size = 1U << variant / 2;

	push(machine, variant % 2 ? (uint64_t)kp_cursor_read_signed(&machine->code, size)
				  : kp_cursor_read_unsigned(&machine->code, size));
}

static void dereference(struct expression_machine *machine, unsigned size)
{
	const struct kp_unwind_target *target = machine->target;
	uint64_t address = pop(machine);
	uint64_t word = 0;

	require(machine, target->read_word(target->context, address, &word));
	push(machine, size < 8 ? word & ((1ULL << 8 * size) - 1) : word);
}

static void branch(struct expression_machine *machine, bool taken)
{
	uint64_t distance = (uint64_t)kp_cursor_read_signed(&machine->code, 2);
	uint64_t to = machine->code.offset + distance;

	if (taken && require(machine, to >= machine->first_offset && to <= machine->code.end))
		machine->code.offset = to;
}

static uint64_t apply_binary_operator(struct expression_machine *machine, uint8_t operation,
				      uint64_t a, uint64_t b)
{
	switch (operation) {
	case AND:
		return a & b;
	case OR:
		return a | b;
	case XOR:
		return a ^ b;
	case PLUS:
		return a + b;
	case MINUS:
		return a - b;
	case MUL:
		return a * b;
	case SHL:
		return b < 64 ? a << b : 0;
	case SHR:
		return b < 64 ? a >> b : 0;
	case SHRA:
		return (uint64_t)((int64_t)a >> KP_MIN(b, 63U));
	case EQ:
		return a == b;
	case NE:
		return a != b;
	case GE:
		return (int64_t)a >= (int64_t)b;
	case GT:
		return (int64_t)a > (int64_t)b;
	case LE:
		return (int64_t)a <= (int64_t)b;
	case LT:
		return (int64_t)a < (int64_t)b;
	case SWAP:
		push(machine, b);
		return a;
	default:
		return require(machine, false);
	}
}

static void execute_binary(struct expression_machine *machine, uint8_t operation)
{
	uint64_t top = pop(machine);
	uint64_t second = pop(machine);

	push(machine, apply_binary_operator(machine, operation, second, top));
}

static void execute_named(struct expression_machine *machine, uint8_t operation)
{
	struct kp_cursor *code = &machine->code;

	switch (operation) {
	case DEREF:
	case DEREF_SIZE:
		dereference(machine, operation == DEREF ? 8 : kp_cursor_read_byte(code));
		break;
	case CONSTU:
		push(machine, kp_cursor_read_uleb(code));
		break;
	case CONSTS:
		push(machine, (uint64_t)kp_cursor_read_sleb(code));
		break;
	case BREGX:
		push_register(machine, kp_cursor_read_uleb(code));
		break;
	case DUP:
	case OVER:
		pick(machine, operation == OVER);
		break;
	case PICK:
		pick(machine, kp_cursor_read_byte(code));
		break;
	case DROP:
		pop(machine);
		break;
	case NEG:
	case NOT:
		push(machine, ~pop(machine) + (operation == NEG));
		break;
	case PLUS_UCONST:
		push(machine, kp_cursor_read_uleb(code));
		execute_binary(machine, PLUS);
		break;
	case SKIP:
	case BRA:
		branch(machine, operation == SKIP || pop(machine) != 0);
		break;
	case NOP:
		break;
	default:
		execute_binary(machine, operation);
	}
}

static void execute_instruction(struct expression_machine *machine)
{
	unsigned operation = kp_cursor_read_byte(&machine->code);

	if (operation >= BREG0 && operation <= BREG31)
		push_register(machine, operation - BREG0);
	else if (operation >= LIT0 && operation <= LIT31)
		push(machine, operation - LIT0);
	else if (operation >= CONST1U && operation <= CONST8S)
		push_constant(machine, operation - CONST1U);
	else
		execute_named(machine, (uint8_t)operation);
}

bool kp_unwind_evaluate(struct kp_cursor at, const struct kp_unwind_target *target,
			const struct kp_unwind_frame *frame, const uint64_t *cfa, uint64_t *result)
{
	struct expression_machine machine; /* no initialiser, which would be a call to memset */

	machine.target = target;
	machine.frame = frame;
	machine.code = kp_cursor_slice(&at, kp_cursor_read_uleb(&at));
	machine.first_offset = machine.code.offset;
	machine.depth = 0;
	if (cfa)
		push(&machine, *cfa);
	for (unsigned steps = 0; kp_cursor_has_more(&machine.code); steps++)
		if (require(&machine, steps < MAX_STEPS))
			execute_instruction(&machine);
	*result = pop(&machine);
	return !machine.code.failed;
}
