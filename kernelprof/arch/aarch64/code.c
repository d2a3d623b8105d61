/*
 * A call to the entry stub is a `bl`, possibly to a PLT entry or a linker veneer. The architecture
 * allows concurrent modification between `bl` and `nop`, but not for the `blr` of -fno-plt, so
 * those sites are never patched.
 */
#include <stdatomic.h>
#include <string.h>

#include "kernelprof/arch/aarch64/encoding.h"
#include "kernelprof/arch/arch.h"
#include "lib/base/syscall.h"

#define NOP 0xd503201fU
#define BTI_C 0xd503245fU
#define BR_X16 0xd61f0200U
#define IS_B(instruction) ((instruction) >> 26 == 0x05)
#define IS_BL(instruction) ((instruction) >> 26 == 0x25)
#define IS_ADRP_X16(instruction) (((instruction) & 0x9f00001fU) == 0x90000010U)
#define IS_LDR_X17_X16(instruction) (((instruction) & 0xffc003ffU) == 0xf9400211U)
#define IS_ADD_X16_X16(instruction) (((instruction) & 0xffc003ffU) == 0x91000210U)
#define MAX_PLT_HOPS 3

extern const char kp_mcount[];

/* Returns 0, an undefined instruction, if `address` is not readable. */
static uint32_t read_instruction(uintptr_t address)
{
	return address % KP_INSTRUCTION_BYTES == 0 && kp_is_readable(address - address % 8)
		       ? *(const uint32_t *)address
		       : 0;
}

static uintptr_t decode_branch_target(uintptr_t address, uint32_t instruction)
{
	return address + (uintptr_t)(kp_extract_signed(instruction, 0, 26) * KP_INSTRUCTION_BYTES);
}

static uintptr_t decode_adrp_target(uintptr_t address, uint32_t adrp)
{
	const int64_t pages = kp_extract_signed(adrp, 5, 19) * 4 + kp_extract_bits(adrp, 29, 2);

	return (address & ~(uintptr_t)0xfff) + (uintptr_t)(pages * 0x1000);
}

/* Returns the jump target of a PLT entry or veneer, or 0. */
static uintptr_t follow_plt(uintptr_t entry)
{
	if (read_instruction(entry) == BTI_C)
		entry += KP_INSTRUCTION_BYTES;

	const uint32_t first = read_instruction(entry);
	const uint32_t second = read_instruction(entry + KP_INSTRUCTION_BYTES);
	const uintptr_t page = decode_adrp_target(entry, first);
	const uintptr_t offset = kp_extract_bits(second, 10, 12);

	if (IS_B(first))
		return decode_branch_target(entry, first);
	if (!IS_ADRP_X16(first))
		return 0;
	if (IS_ADD_X16_X16(second) && read_instruction(entry + 2 * KP_INSTRUCTION_BYTES) == BR_X16)
		return page + offset;

	const uintptr_t slot = page + offset * sizeof(uintptr_t);

	return IS_LDR_X17_X16(second) && kp_is_readable(slot) ? *(const uintptr_t *)slot : 0;
}

static struct kp_instruction pack_instruction(uint32_t instruction)
{
	struct kp_instruction code = { .size = sizeof instruction };

	memcpy(code.bytes, &instruction, sizeof instruction);
	return code;
}

static uint32_t unpack_instruction(const struct kp_instruction *code)
{
	uint32_t instruction;

	memcpy(&instruction, code->bytes, sizeof instruction);
	return instruction;
}

bool kp_decode_entry_call(uintptr_t self, struct kp_instruction *call)
{
	const uint32_t instruction = read_instruction(self - KP_INSTRUCTION_BYTES);
	uintptr_t target = decode_branch_target(self - KP_INSTRUCTION_BYTES, instruction);

	if (!IS_BL(instruction))
		return false;
	for (int hops = 0; target && target != (uintptr_t)kp_mcount && hops < MAX_PLT_HOPS; hops++)
		target = follow_plt(target);
	*call = pack_instruction(instruction);
	return target == (uintptr_t)kp_mcount;
}

struct kp_instruction kp_encode_nop(uintptr_t, const struct kp_instruction *)
{
	return pack_instruction(NOP);
}

bool kp_replace_instruction(uintptr_t self, const struct kp_instruction *old,
			    const struct kp_instruction *new)
{
	_Atomic uint32_t *site = (_Atomic uint32_t *)(self - KP_INSTRUCTION_BYTES);
	uint32_t expected = unpack_instruction(old);

	/* Fails only if a debugger sets a breakpoint concurrently. */
	if (!atomic_compare_exchange_strong(site, &expected, unpack_instruction(new)))
		return false;
	/* Invalidates the instruction caches of all cores. */
	__builtin___clear_cache((char *)site, (char *)self);
	return true;
}
