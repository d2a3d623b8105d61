/*
 * A call to an entry stub is `ff 15 rel32`, through the GOT, or `e8 rel32`, possibly to a PLT.
 *
 * A locked store within one cache line invalidates that line in the other cores, so they execute
 * either the old instruction or the new one. Patching never changes an instruction's length.
 */
#include "kernelprof/arch/x86_64/code.h"

#include <string.h>
#include <sys/single_threaded.h>

#include "lib/base/syscall.h"

#define LINE_BYTES 64
#define CALL 0xe8
#define JUMP 0xe9
#define MAX_PLT_HOPS 2

static bool matches_bytes(uintptr_t address, const char *bytes, size_t size)
{
	return memcmp((const void *)address, bytes, size) == 0;
}

uintptr_t kp_decode_rel32(uintptr_t end)
{
	int32_t displacement;

	memcpy(&displacement, (const void *)(end - sizeof displacement), sizeof displacement);
	return end + (uintptr_t)(intptr_t)displacement;
}

static uintptr_t read_pointer(uintptr_t address)
{
	return address % sizeof(uintptr_t) == 0 && kp_is_readable(address)
		       ? *(const uintptr_t *)address
		       : 0;
}

/* Returns the jump target of a PLT entry from ld, gold, lld or mold, or 0. */
static uintptr_t follow_plt(uintptr_t entry)
{
	if (!kp_is_readable(entry) || !kp_is_readable(entry + 9))
		return 0;
	if (matches_bytes(entry, "\xf3\x0f\x1e\xfa", 4)) /* endbr64 */
		entry += 4;
	if (matches_bytes(entry, "\x41\xbb", 2)) /* mov $index, %r11d */
		entry += 6;
	if (matches_bytes(entry, "\xf2", 1)) /* bnd */
		entry++;
	return matches_bytes(entry, "\xff\x25", 2) ? read_pointer(kp_decode_rel32(entry + 6)) : 0;
}

static uint8_t get_call_size(uintptr_t self)
{
	if (!kp_is_readable(self - 6))
		return 0;
	if (matches_bytes(self - 6, "\xff\x15", 2))
		return 6;
	return *(const uint8_t *)(self - 5) == CALL ? 5 : 0;
}

const char *kp_find_called_stub(uintptr_t self)
{
	const uint8_t size = get_call_size(self);
	uintptr_t target = size ? kp_decode_rel32(self) : 0;

	if (size == 6)
		target = read_pointer(target);
	for (int hops = 0; target && hops <= MAX_PLT_HOPS; hops++) {
		if (target == (uintptr_t)kp_mcount || target == (uintptr_t)kp_fentry)
			return (const char *)target;
		target = follow_plt(target);
	}
	return nullptr;
}

bool kp_decode_entry_call(uintptr_t self, struct kp_instruction *call)
{
	if (!kp_find_called_stub(self))
		return false;
	*call = (struct kp_instruction){ .size = get_call_size(self) };
	memcpy(call->bytes, (const void *)(self - call->size), call->size);
	return true;
}

static bool is_same_cache_line(uintptr_t first, uintptr_t last)
{
	return first / LINE_BYTES == last / LINE_BYTES;
}

struct kp_instruction kp_encode_nop(uintptr_t self, const struct kp_instruction *call)
{
	static const struct kp_instruction nops[] = { { 5, { 0x0f, 0x1f, 0x44, 0x00, 0x00 } },
						      { 6,
							{ 0x66, 0x0f, 0x1f, 0x44, 0x00, 0x00 } } };
	struct kp_instruction test = *call;

	if (is_same_cache_line(self - call->size, self - 1))
		return nops[call->size - 5];
	/* Changing one byte turns the call or jump into a `test`; the flags are dead here. */
	if (test.bytes[0] == 0xff)
		test.bytes[0] = 0x85;
	else
		test.bytes[call->size - 5] = 0xa9;
	return test;
}

bool kp_is_in_rel32_range(uintptr_t from, uintptr_t to)
{
	return (intptr_t)(to - from) == (int32_t)(to - from);
}

struct kp_instruction kp_encode_jump(uintptr_t self, const struct kp_instruction *call,
				     uintptr_t target)
{
	const uint32_t displacement = (uint32_t)(target - self);
	/* The address-size prefix pads the jump to six bytes and has no effect. */
	struct kp_instruction jump = { call->size, { 0x67 } };

	jump.bytes[call->size - 5] = JUMP;
	memcpy(jump.bytes + call->size - 4, &displacement, sizeof displacement);
	return jump;
}

bool kp_can_replace_atomically(uintptr_t self, const struct kp_instruction *call)
{
	return __libc_single_threaded || is_same_cache_line(self - call->size, self - 1);
}

static bool replace_in_cache_line(uintptr_t address, const uint8_t *bytes, size_t size)
{
	const uintptr_t last_word = (address | (LINE_BYTES - 1)) + 1 - sizeof(uint64_t);
	const uintptr_t word = KP_MIN(address, last_word);
	uint64_t old, new;

	memcpy(&old, (const void *)word, sizeof old);
	new = old;
	memcpy((uint8_t *)&new + (address - word), bytes, size);
	/* Fails only if a debugger sets a breakpoint concurrently. */
	return __sync_bool_compare_and_swap((uint64_t *)word, old, new);
}

bool kp_replace_instruction(uintptr_t self, const struct kp_instruction *old,
			    const struct kp_instruction *new)
{
	const uintptr_t start = self - old->size;
	size_t first = 0, end = old->size;

	while (first < end && old->bytes[first] == new->bytes[first])
		first++;
	while (first < end && old->bytes[end - 1] == new->bytes[end - 1])
		end--;
	if (first < end && is_same_cache_line(start + first, start + end - 1))
		return replace_in_cache_line(start + first, new->bytes + first, end - first);
	if (!__libc_single_threaded)
		return first == end;
	memcpy((void *)start, new->bytes, new->size);
	return true;
}
