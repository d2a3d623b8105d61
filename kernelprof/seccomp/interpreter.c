#include "kernelprof/seccomp/interpreter.h"

#include <string.h>

struct machine {
	const struct seccomp_data *call;
	uint32_t a, x;
	uint32_t memory[BPF_MEMWORDS];
};

static uint32_t load_operand(const struct machine *machine, struct sock_filter instruction)
{
	uint32_t word = 0;

	switch (BPF_MODE(instruction.code)) {
	case BPF_ABS:
		if (instruction.k <= sizeof *machine->call - sizeof word)
			memcpy(&word, (const char *)machine->call + instruction.k, sizeof word);
		return word;
	case BPF_MEM:
		return machine->memory[instruction.k % BPF_MEMWORDS];
	case BPF_LEN:
		return sizeof *machine->call;
	default:
		return instruction.k;
	}
}

static uint32_t execute_alu(unsigned operation, uint32_t a, uint32_t b)
{
	switch (operation) {
	case BPF_ADD:
		return a + b;
	case BPF_SUB:
		return a - b;
	case BPF_MUL:
		return a * b;
	case BPF_DIV:
		return b ? a / b : 0;
	case BPF_OR:
		return a | b;
	case BPF_AND:
		return a & b;
	case BPF_XOR:
		return a ^ b;
	case BPF_LSH:
		return a << b % 32;
	case BPF_RSH:
		return a >> b % 32;
	default:
		return -a;
	}
}

static uint32_t get_jump_offset(struct sock_filter instruction, uint32_t a, uint32_t b)
{
	switch (BPF_OP(instruction.code)) {
	case BPF_JEQ:
		return a == b ? instruction.jt : instruction.jf;
	case BPF_JGT:
		return a > b ? instruction.jt : instruction.jf;
	case BPF_JGE:
		return a >= b ? instruction.jt : instruction.jf;
	case BPF_JSET:
		return a & b ? instruction.jt : instruction.jf;
	default:
		return instruction.k;
	}
}

uint32_t kp_run_seccomp_filter(const struct sock_filter *code, size_t length,
			       const struct seccomp_data *call)
{
	struct machine machine = { .call = call };

	for (size_t next = 0; next < length; next++) {
		const struct sock_filter instruction = code[next];
		const uint32_t operand =
			BPF_SRC(instruction.code) == BPF_X ? machine.x : instruction.k;

		switch (BPF_CLASS(instruction.code)) {
		case BPF_LD:
			machine.a = load_operand(&machine, instruction);
			break;
		case BPF_LDX:
			machine.x = load_operand(&machine, instruction);
			break;
		case BPF_ST:
			machine.memory[instruction.k % BPF_MEMWORDS] = machine.a;
			break;
		case BPF_STX:
			machine.memory[instruction.k % BPF_MEMWORDS] = machine.x;
			break;
		case BPF_ALU:
			machine.a = execute_alu(BPF_OP(instruction.code), machine.a, operand);
			break;
		case BPF_JMP:
			next += get_jump_offset(instruction, machine.a, operand);
			break;
		case BPF_RET:
			return BPF_RVAL(instruction.code) == BPF_A ? machine.a : instruction.k;
		default:
			if (BPF_MISCOP(instruction.code) == BPF_TAX)
				machine.x = machine.a;
			else
				machine.a = machine.x;
		}
	}
	return SECCOMP_RET_ALLOW;
}
