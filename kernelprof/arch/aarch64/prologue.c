/* Symbolic execution of a prologue. An unmodelled instruction yields an unknown value. */
#include "kernelprof/arch/aarch64/prologue.h"

#include <stdckdint.h>

#include "kernelprof/arch/aarch64/encoding.h"

#define FP 29
#define SP 31
#define FRAME_RECORD_BYTES 16
#define MAX_STORES 6

enum kind {
	UNKNOWN,
	NUMBER,
	ON_STACK /* the stack pointer at entry, plus the addend */
};

/*
 * The low 1 << size_shift bytes equal the addend plus each argument times its factor. A function
 * that only sums its arguments may have done so before the call.
 */
struct value {
	uint8_t kind : 2;
	uint8_t size_shift : 2;
	int8_t factors[KP_TRACE_ARGUMENTS];
	int32_t addend;
};

struct machine {
	struct value registers[32];
	struct store {
		struct value value;
		int32_t offset; /* from the stack pointer at entry */
	} stores[MAX_STORES];
	size_t store_count;
};

static const struct value unknown = { .kind = UNKNOWN };

static struct value make_constant(uint32_t number)
{
	return (struct value){ .kind = NUMBER, .size_shift = 3, .addend = (int32_t)number };
}

static bool depends_on_arguments(struct value value)
{
	return value.kind == NUMBER && (value.factors[0] || value.factors[1] || value.factors[2]);
}

static uint32_t get_rd(uint32_t instruction)
{
	return kp_extract_bits(instruction, 0, 5);
}

static uint32_t get_rn(uint32_t instruction)
{
	return kp_extract_bits(instruction, 5, 5);
}

static uint32_t get_size_shift(uint32_t instruction)
{
	return 2 + kp_extract_bits(instruction, 31, 1);
}

static struct value truncate_value(struct value value, uint32_t size_shift)
{
	value.size_shift = KP_MIN(value.size_shift, size_shift) & 3U;
	return value;
}

static struct value add_constant(struct value value, int64_t addend)
{
	return ckd_add(&value.addend, value.addend, addend) ? unknown : value;
}

/* In most instructions, register 31 is the zero register. */
static struct value read_register(const struct machine *machine, uint32_t number)
{
	return number == SP ? unknown : machine->registers[number];
}

static void write_register(struct machine *machine, uint32_t number, struct value value)
{
	if (number != SP)
		machine->registers[number] = value;
}

/* ---- Arithmetic ---- */

static struct value multiply_add(struct value sum, struct value term, int64_t factor)
{
	for (size_t i = 0; i < KP_TRACE_ARGUMENTS; i++)
		if (ckd_add(&sum.factors[i], sum.factors[i], term.factors[i] * factor))
			return unknown;
	return term.kind == NUMBER ? add_constant(sum, term.addend * factor) : unknown;
}

/* In the immediate and extended forms register 31 is sp, unless they set flags. */
static void execute_add(struct machine *machine, uint32_t instruction, bool has_sp,
			struct value term, uint32_t shift)
{
	const uint32_t size_shift = get_size_shift(instruction);
	const int64_t factor =
		(kp_extract_bits(instruction, 30, 1) ? -1 : 1) * ((int64_t)1 << shift);
	const struct value first = has_sp ? machine->registers[get_rn(instruction)]
					  : read_register(machine, get_rn(instruction));
	struct value sum = truncate_value(multiply_add(first, term, factor), size_shift);

	/* A narrow term would make a full-width argument appear narrow. */
	if (depends_on_arguments(term) && KP_MIN(first.size_shift, term.size_shift) < size_shift)
		sum = unknown;
	if (has_sp && !kp_extract_bits(instruction, 29, 1))
		machine->registers[get_rd(instruction)] = sum;
	else
		write_register(machine, get_rd(instruction), sum);
}

/* Returns log2 of the bytes that an `and` or an extension keeps; -1 for other instructions. */
static int decode_extension_size(uint32_t instruction)
{
	const bool is_and = (instruction & 0x7f800000) == 0x12000000;
	const bool is_bitfield = (instruction & 0x3f800000) == 0x13000000;
	const uint32_t last_bit = kp_extract_bits(instruction, 10, 6);

	if (!(is_and || is_bitfield) || kp_extract_bits(instruction, 16, 6) != 0)
		return -1;
	return last_bit == 7 ? 0 : last_bit == 15 ? 1 : last_bit == 31 ? 2 : -1;
}

static struct value evaluate_move(const struct machine *machine, uint32_t instruction)
{
	const bool is_mov = (instruction & 0x7fe0ffe0) == 0x2a0003e0;
	const bool is_movz = (instruction & 0x7fe00000) == 0x52800000;
	const int extension_size = decode_extension_size(instruction);

	if (is_mov)
		return truncate_value(read_register(machine, kp_extract_bits(instruction, 16, 5)),
				      get_size_shift(instruction));
	if (is_movz)
		return make_constant(kp_extract_bits(instruction, 5, 16));
	if (extension_size >= 0)
		return truncate_value(read_register(machine, get_rn(instruction)),
				      (uint32_t)extension_size);
	return unknown;
}

static void execute_data_processing(struct machine *machine, uint32_t instruction)
{
	const bool adds_immediate = (instruction & 0x1f800000) == 0x11000000;
	const bool adds_extended = (instruction & 0x1fe0e000) == 0x0b206000; /* sub sp, sp, x12 */
	const bool adds_shifted = (instruction & 0x1fe0e000) == 0x0b000000;
	const bool is_conditional_compare = (instruction & 0x1fe00000) == 0x1a400000;

	if (adds_immediate)
		execute_add(machine, instruction, true,
			    make_constant(kp_extract_bits(instruction, 10, 12)),
			    12 * kp_extract_bits(instruction, 22, 1));
	else if (adds_extended || adds_shifted)
		execute_add(machine, instruction, adds_extended,
			    read_register(machine, kp_extract_bits(instruction, 16, 5)),
			    kp_extract_bits(instruction, 10, 3));
	else if (!is_conditional_compare)
		write_register(machine, get_rd(instruction), evaluate_move(machine, instruction));
}

/* ---- Loads and stores ---- */

struct access {
	int64_t offset;
	uint32_t size_shift;
	bool is_pair;
	bool is_load;
	bool is_pre_indexed; /* false: post-indexed */
	bool writes_back;
};

static struct access decode_pair_access(uint32_t instruction, bool is_vector)
{
	const uint32_t size_shift =
		is_vector ? 2 + kp_extract_bits(instruction, 30, 2) : get_size_shift(instruction);

	return (struct access){
		.offset = kp_extract_signed(instruction, 15, 7) * (1 << size_shift),
		.size_shift = size_shift,
		.is_pair = true,
		.is_load = kp_extract_bits(instruction, 22, 1),
		.is_pre_indexed = kp_extract_bits(instruction, 23, 2) != 1,
		.writes_back = kp_extract_bits(instruction, 23, 1),
	};
}

static struct access decode_single_access(uint32_t instruction)
{
	const uint32_t size_shift = kp_extract_bits(instruction, 30, 2);
	const bool is_scaled = kp_extract_bits(instruction, 24, 1);

	return (struct access){
		.offset = is_scaled ? (int64_t)kp_extract_bits(instruction, 10, 12) << size_shift
				    : kp_extract_signed(instruction, 12, 9),
		.size_shift = size_shift,
		.is_load = kp_extract_bits(instruction, 22, 2) != 0,
		.is_pre_indexed = is_scaled || kp_extract_bits(instruction, 10, 2) != 1,
		.writes_back = !is_scaled && kp_extract_bits(instruction, 10, 1),
	};
}

static void transfer_register(struct machine *machine, const struct access *access, uint32_t number,
			      struct value address)
{
	const struct value value =
		truncate_value(read_register(machine, number), access->size_shift);

	if (access->is_load)
		write_register(machine, number, unknown);
	else if (depends_on_arguments(value) && address.kind == ON_STACK &&
		 machine->store_count < MAX_STORES)
		machine->stores[machine->store_count++] = (struct store){ value, address.addend };
}

static void execute_load_store(struct machine *machine, uint32_t instruction)
{
	const bool is_vector = kp_extract_bits(instruction, 26, 1);
	const bool is_pair = (instruction & 0x3a000000) == 0x28000000;
	const bool is_single = (instruction & 0x3b000000) == 0x39000000 ||
			       (instruction & 0x3b200000) == 0x38000000;

	if (!is_pair && !is_single) {
		if (!is_vector)
			write_register(machine, get_rd(instruction), unknown);
		return;
	}

	const struct access access = is_pair ? decode_pair_access(instruction, is_vector)
					     : decode_single_access(instruction);
	struct value *base = &machine->registers[get_rn(instruction)];
	const struct value address = add_constant(*base, access.is_pre_indexed ? access.offset : 0);

	if (access.writes_back)
		*base = add_constant(*base, access.offset);
	if (is_vector)
		return;
	transfer_register(machine, &access, get_rd(instruction), address);
	if (is_pair)
		transfer_register(machine, &access, kp_extract_bits(instruction, 10, 5),
				  add_constant(address, 1 << access.size_shift));
}

/* ---- Prologue analysis ---- */

static void execute_instruction(struct machine *machine, uint32_t instruction)
{
	const bool converts_to_integer = (instruction & 0x7f20fc00) == 0x1e200000 &&
					 !(0x8c >> kp_extract_bits(instruction, 16, 3) & 1);
	const bool reads_vector_lane = (instruction & 0xbfe0ec00) == 0x0e002c00;
	const bool is_mrs = (instruction & 0xfff00000) == 0xd5300000;

	if ((instruction & 0x0a000000) == 0x08000000)
		execute_load_store(machine, instruction);
	else if ((instruction & 0x1c000000) == 0x10000000 ||
		 (instruction & 0x0e000000) == 0x0a000000)
		execute_data_processing(machine, instruction);
	else if (converts_to_integer || reads_vector_lane || is_mrs)
		write_register(machine, get_rd(instruction), unknown);
}

/* The preceding function ends with a branch, a trap or padding. A prologue contains none. */
static bool is_function_boundary(uint32_t instruction)
{
	const bool is_system = (instruction & 0xffc00000) == 0xd5000000;

	return instruction >> 16 == 0 || ((instruction & 0x1c000000) == 0x14000000 && !is_system);
}

/* A PLT entry or the entry stub may have clobbered x9 to x18. */
static bool is_preserved_register(int number)
{
	return number <= 8 || number >= 19;
}

/* Selects `value` if the argument can be recovered from it, at a greater width than before. */
static void select_copy(struct kp_prologue *prologue, unsigned argument,
			enum kp_copy_storage storage, int64_t location, struct value value)
{
	const unsigned next = KP_NEXT_ARGUMENT(argument), last = KP_NEXT_ARGUMENT(next);
	struct kp_argument_copy *copies = prologue->arguments;
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wconversion" /* `fits` detects truncation */
	const struct kp_argument_copy copy = {
		.storage = storage & 3U,
		.size_shift = value.size_shift,
		.next_factor = value.factors[next],
		.last_factor = value.factors[last],
		.addend = value.addend,
		.location = location,
	};
#pragma GCC diagnostic pop
	const bool fits = copy.next_factor == value.factors[next] &&
			  copy.last_factor == value.factors[last] && copy.addend == value.addend &&
			  copy.location == location;

	if (value.kind != NUMBER || value.factors[argument] != 1 || !fits)
		return;
	for (unsigned other = next; other != argument; other = KP_NEXT_ARGUMENT(other))
		if (value.factors[other] && (copies[argument].storage || !copies[other].storage ||
					     copies[other].size_shift < copy.size_shift))
			return;
	if (!copies[argument].storage || copy.size_shift > copies[argument].size_shift)
		copies[argument] = copy;
}

static void find_copy(struct kp_prologue *prologue, unsigned argument,
		      const struct machine *machine)
{
	for (size_t i = 0; i < machine->store_count; i++)
		select_copy(prologue, argument, KP_COPY_IN_FRAME,
			    (int64_t)machine->stores[i].offset + prologue->frame_top,
			    machine->stores[i].value);
	for (int number = 0; number < FP; number++)
		if (is_preserved_register(number))
			select_copy(prologue, argument, KP_COPY_IN_REGISTER, number,
				    machine->registers[number]);
}

struct kp_prologue kp_analyze_prologue(const uint32_t *code, size_t count)
{
	struct kp_prologue prologue = { .frame_top = FRAME_RECORD_BYTES };
	struct machine machine = { .registers[SP] = { .kind = ON_STACK, .size_shift = 3 } };
	size_t start = count;

	for (size_t i = 0; i < KP_TRACE_ARGUMENTS; i++) {
		machine.registers[i] = make_constant(0);
		machine.registers[i].factors[i] = 1;
	}
	while (start > 0 && !is_function_boundary(code[start - 1]))
		start--;
	for (size_t i = start; i < count; i++)
		execute_instruction(&machine, code[i]);

	const struct value frame = machine.registers[FP];

	if (frame.kind != ON_STACK || frame.addend > -FRAME_RECORD_BYTES)
		return prologue;
	prologue.frame_top = -(uint32_t)frame.addend;
	/* Each pass can use the arguments that the previous pass located. */
	for (unsigned i = 0; i < KP_TRACE_ARGUMENTS * KP_TRACE_ARGUMENTS; i++)
		find_copy(&prologue, i % KP_TRACE_ARGUMENTS, &machine);
	return prologue;
}
