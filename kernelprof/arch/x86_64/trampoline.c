/*
 * A trampoline's instructions, in three cache lines. `from` is 8(%rbp), or (%rsp) with -mfentry.
 *
 * The first caller's counter is at an address that does not depend on `from`. That matters more
 * than the number of instructions: the function's own loads need not wait for it.
 */
#include <string.h>

#include "kernelprof/arch/entry.h"
#include "kernelprof/arch/x86_64/code.h"
#include "kernelprof/arch/x86_64/trampoline.h"

#define COLD_PART 40
#define COLD_CALL 53
#define PART_BYTES 62

struct emitter {
	const struct kp_trampoline_operands *operands;
	uint8_t *code;
	size_t next;
};

#define EMIT(out, bytes) emit(out, bytes, sizeof(bytes) - 1)

static void emit(struct emitter *out, const void *bytes, size_t size)
{
	memcpy(out->code + out->next, bytes, size);
	out->next += size;
}

static void emit_word(struct emitter *out, uintptr_t word)
{
	emit(out, &(uint32_t){ (uint32_t)word }, sizeof(uint32_t));
}

/* `trailing` bytes of the instruction follow the displacement. */
static void emit_relative(struct emitter *out, const volatile void *target, size_t trailing)
{
	emit_word(out, (uintptr_t)target -
			       (out->operands->address + out->next + sizeof(uint32_t) + trailing));
}

static void emit_short_jump(struct emitter *out, size_t target)
{
	emit(out, &(uint8_t){ (uint8_t)(target - out->next - 1) }, 1);
}

static void emit_tls_offset(struct emitter *out, uintptr_t field)
{
	emit_word(out, (uintptr_t)&kp_entry_tls + field - (uintptr_t)__builtin_thread_pointer());
}

/* The operands %r11 and `from`. */
static void emit_from(struct emitter *out)
{
	if (*out->operands->entry_stub == kp_fentry)
		EMIT(out, "\x1c\x24");
	else
		EMIT(out, "\x5d\x08");
}

static void emit_jump_back(struct emitter *out)
{
	EMIT(out, "\xe9"); /* jmp self */
	emit_relative(out, (const void *)out->operands->self, 0);
}

/* The slot is in %r11. */
static void emit_count(struct emitter *out)
{
	EMIT(out, "\x64\x4c\x3b\x1c\x25"); /* cmp %fs:row_slots, %r11 */
	emit_tls_offset(out, KP_TLS_ROW_SLOTS);
	EMIT(out, "\x73"); /* jae cold_call */
	emit_short_jump(out, COLD_CALL);
	EMIT(out, "\x64\x4c\x03\x1c\x25"); /* add %fs:row_base, %r11 */
	emit_tls_offset(out, KP_TLS_ROW_BASE);
	EMIT(out, "\x4a\xff\x04\xdd\0\0\0\0"); /* incq (, %r11, 8) */
	emit_jump_back(out);
}

static void emit_cold_part(struct emitter *out)
{
	EMIT(out, "\x80\x3d"); /* cmpb $KP_STATE_OFF, state(%rip) */
	emit_relative(out, out->operands->state, 1);
	EMIT(out, "\x00\x0f\x84"); /* je self */
	emit_relative(out, (const void *)out->operands->self, 0);
	EMIT(out, "\xff\x15"); /* cold_call: call *entry_stub(%rip) */
	emit_relative(out, out->operands->entry_stub, 0);
	emit_jump_back(out);
}

static void emit_first_caller(struct emitter *out, size_t other_callers)
{
	EMIT(out, "\x83\x3d"); /* cmpl $KP_STATE_ON, state(%rip) */
	emit_relative(out, out->operands->state, 1);
	EMIT(out, "\x01\x75"); /* jne cold_part */
	emit_short_jump(out, COLD_PART);
	EMIT(out, "\x4c\x8b"); /* mov from, %r11 */
	emit_from(out);
	EMIT(out, "\x4c\x3b\x1d"); /* cmp first->from(%rip), %r11 */
	emit_relative(out, &out->operands->data->first->from, 0);
	EMIT(out, "\x75"); /* jne other_callers */
	emit_short_jump(out, other_callers);
	EMIT(out, "\x44\x8b\x1d"); /* mov first->slot(%rip), %r11d */
	emit_relative(out, &out->operands->data->first->slot, 0);
	emit_count(out);
}

/* entry ^ from yields the slot on a match, and otherwise a value that fails the bounds check. */
static void emit_other_callers(struct emitter *out)
{
	EMIT(out, "\x41\xc1\xe3\x02\x44\x23\x1d"); /* shl $2, %r11d; and mask(%rip), %r11d */
	emit_relative(out, &out->operands->data->mask, 0);
	EMIT(out, "\x4c\x03\x1d"); /* add callers(%rip), %r11 */
	emit_relative(out, &out->operands->data->callers, 0);
	EMIT(out, "\x4d\x8b\x1b\x4c\x33"); /* mov (%r11), %r11; xor from, %r11 */
	emit_from(out);
	EMIT(out, "\x49\xc1\xc3\x11"); /* rol $17, %r11 */
	emit_count(out);
}

size_t kp_assemble_trampoline(const struct kp_trampoline_operands *operands,
			      uint8_t code[KP_TRAMPOLINE_BYTES])
{
	struct emitter out = { operands, code, COLD_PART };
	/* The two hot parts have the same length, and each must end with its line. */
	const size_t gap = KP_TRAMPOLINE_LINE - PART_BYTES;

	memset(code, 0xcc, KP_TRAMPOLINE_BYTES);
	emit_cold_part(&out);
	out.next += gap;
	emit_first_caller(&out, 2 * KP_TRAMPOLINE_LINE + gap);
	out.next += gap;
	emit_other_callers(&out);
	return KP_TRAMPOLINE_LINE + gap;
}
