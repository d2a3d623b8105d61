/*
 * Recovers the frame pointer, which /proc/PID/syscall omits, by scanning the stack for the frame
 * record: the caller's frame pointer and the return address. Uninitialized locals contain stale
 * records, so the scan starts above the space that the prologue reserves, and checks that the
 * return address follows a call to `function`.
 */
#include <string.h>

#include "ctl/collector/remote_unwind.h"

static constexpr uint32_t MAX_SEARCH_SIZE = 128U << 10;
static constexpr uint32_t MAX_FRAME_SIZE = 8U << 20;

enum call {
	NO_CALL,
	DIRECT_CALL,
	INDIRECT_CALL,
};

#ifdef __aarch64__

#define ADDRESS_MASK ((1ULL << 48) - 1) /* strips the pointer authentication code */

/* The record lies at the bottom of the frame, or just above arguments and alloca's blocks. */
static uint64_t get_min_frame_size(struct kp_remote_memory *, uint64_t)
{
	return 0;
}

static enum call decode_preceding_call(struct kp_remote_memory *memory, uint64_t address,
				       uint64_t *target)
{
	uint32_t code;

	if (!kp_read_remote_memory(memory, address - 4, &code, sizeof code))
		return NO_CALL;
	*target = address - 4 + (uint64_t)((int64_t)(int32_t)(code << 6) >> 4);
	if (code >> 26 == 0x25) /* bl */
		return DIRECT_CALL;
	return (code & 0xfefff000) == 0xd63f0000 ? INDIRECT_CALL : NO_CALL; /* blr, signed or not */
}

/* A PLT entry starts with adrp x16, perhaps after bti c. */
static bool is_stub(struct kp_remote_memory *memory, uint64_t address)
{
	uint32_t code[2];

	return kp_read_remote_memory(memory, address, code, sizeof code) &&
	       (code[code[0] == 0xd503245f] & 0x9f00001f) == 0x90000010;
}

#else

#define ADDRESS_MASK UINT64_MAX
#define PROLOGUE_BYTES 128
#define MAX_INSTRUCTION_SIZE 8

static bool starts_with(const uint8_t *code, const char *bytes)
{
	return memcmp(code, bytes, strlen(bytes)) == 0;
}

static int32_t read_int32(const uint8_t *code)
{
	int32_t value;

	memcpy(&value, code, sizeof value);
	return value;
}

/* Returns the length of a known prologue instruction, or 0. Adds its stack usage to `reserved`. */
static size_t decode_prologue_instruction(const uint8_t *code, int64_t *reserved)
{
	const size_t prefix = (code[0] & 0xf0) == 0x40;
	const uint8_t opcode = code[prefix];

	if ((opcode & 0xf8) == 0x50) { /* push */
		*reserved += 8;
		return prefix + 1;
	}
	if (starts_with(code, "\x48\x83\xec") || starts_with(code, "\x48\x83\xc4\x80")) {
		*reserved += code[3]; /* sub $N, %rsp, or add $-128, %rsp */
		return 4;
	}
	if (starts_with(code, "\x48\x81\xec")) {
		*reserved += read_int32(code + 3);
		return 7;
	}
	if (starts_with(code, "\x48\x83\x0c\x24")) /* or $0, (%rsp): a stack probe */
		return 5;
	if ((opcode == 0x89 || opcode == 0x8b || opcode == 0x31) && code[prefix + 1] >= 0xc0)
		return prefix + 2; /* mov or xor between registers */
	return (opcode & 0xf8) == 0xb8 && code[0] < 0x48 ? prefix + 5 : 0;
}

/* A lower bound on the distance from the stack pointer to the frame record. */
static uint64_t get_min_frame_size(struct kp_remote_memory *memory, uint64_t function)
{
	static const uint8_t set_frame_pointer[] = { 0x48, 0x89, 0xe5 };
	uint8_t code[PROLOGUE_BYTES + MAX_INSTRUCTION_SIZE];
	int64_t reserved = 0;

	if (!function || !kp_read_remote_memory(memory, function, code, sizeof code))
		return 0;
	const uint8_t *next =
		memmem(code, PROLOGUE_BYTES / 2, set_frame_pointer, sizeof set_frame_pointer);
	for (size_t length = sizeof set_frame_pointer; next && length;) {
		next += length;
		length = next < code + PROLOGUE_BYTES ? decode_prologue_instruction(next, &reserved)
						      : 0;
	}
	return reserved > 0 ? (uint64_t)reserved : 0;
}

/* The length of `call *operand`, without a prefix, or 0 for another instruction. */
static size_t get_indirect_call_length(const uint8_t *code)
{
	const unsigned mode = code[1] >> 6;
	const unsigned base = code[1] & 7;
	const bool has_index = mode != 3 && base == 4;

	if (code[0] != 0xff || (code[1] >> 3 & 7) != 2)
		return 0;
	if (mode == 2 || (mode == 0 && (has_index ? code[2] & 7 : base) == 5))
		return 6U + has_index;
	return 2U + has_index + (mode == 1);
}

static enum call decode_preceding_call(struct kp_remote_memory *memory, uint64_t address,
				       uint64_t *target)
{
	uint8_t code[MAX_INSTRUCTION_SIZE + 1] = {};
	const uint8_t *end = code + MAX_INSTRUCTION_SIZE;

	if (!kp_read_remote_memory(memory, address - MAX_INSTRUCTION_SIZE, code,
				   MAX_INSTRUCTION_SIZE))
		return NO_CALL;
	*target = address + (uint64_t)(int64_t)read_int32(end - 4);
	if (end[-5] == 0xe8 && kp_is_code_address(memory->space, *target))
		return DIRECT_CALL;
	for (size_t length = 2; length < MAX_INSTRUCTION_SIZE; length++)
		if (get_indirect_call_length(end - length) == length)
			return INDIRECT_CALL;
	return NO_CALL;
}

/* A PLT entry, or a function that only jumps to another. */
static bool is_stub(struct kp_remote_memory *memory, uint64_t address)
{
	uint8_t code[MAX_INSTRUCTION_SIZE];

	if (!kp_read_remote_memory(memory, address, code, sizeof code))
		return false;
	const uint8_t *jump = code + (starts_with(code, "\xf3\x0f\x1e\xfa") ? 4 : 0);
	jump += jump[0] == 0xf2;
	return starts_with(jump, "\xff\x25") || jump[0] == 0xe9;
}

#endif

enum likelihood {
	UNLIKELY,
	POSSIBLE,
	TAIL_CALL, /* it follows a call to another function, which may have jumped to this one */
	CERTAIN,
};

/*
 * `is_expected` means that `address` is the one predicted from the prologue, which raises the
 * score.
 */
static enum likelihood score_frame_record(struct kp_remote_memory *memory, uint64_t function,
					  uint64_t address, const uint64_t record[2],
					  bool is_expected)
{
	const uint64_t return_address = record[1] & ADDRESS_MASK;
	const bool links_upward = record[0] - address - 1 < MAX_FRAME_SIZE;
	uint64_t target = 0;
	const enum call call = kp_is_code_address(memory->space, return_address)
				       ? decode_preceding_call(memory, return_address, &target)
				       : NO_CALL;

	if (call == NO_CALL)
		return UNLIKELY;
	if (!function)
		return links_upward ? CERTAIN : UNLIKELY;
	if (call == DIRECT_CALL && target == function)
		return CERTAIN;
	if (call == INDIRECT_CALL || is_stub(memory, target))
		return is_expected ? CERTAIN : POSSIBLE;
	return is_expected ? TAIL_CALL : UNLIKELY;
}

bool kp_find_frame_pointer(void *memory, uint64_t function, uint64_t sp, uint64_t *fp)
{
	const uint64_t first = sp + get_min_frame_size(memory, function);
	enum likelihood best = UNLIKELY;
	uint64_t record[2];

	for (uint64_t address = first;
	     best != CERTAIN && address - first < MAX_SEARCH_SIZE &&
	     kp_read_remote_memory(memory, address, record, sizeof record);
	     address += 8) {
		const enum likelihood likelihood =
			score_frame_record(memory, function, address, record, address == first);

		if (likelihood > best) {
			best = likelihood;
			*fp = address;
		}
	}
	return best != UNLIKELY;
}
