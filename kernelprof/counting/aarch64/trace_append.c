/* Appending to a thread's trace ring. It runs on the program's stack: keep the frames small. */
#include <string.h>

#include "kernelprof/arch/aarch64/encoding.h"
#include "kernelprof/arch/aarch64/prologue.h"
#include "kernelprof/arch/arch.h"
#include "kernelprof/arch/entry.h"
#include "kernelprof/patching/trampolines.h"
#include "lib/base/syscall.h"

#define MAX_PROLOGUE_INSTRUCTIONS 96
#define CACHE_ENTRIES 4096
#define PAYLOAD_BITS 28
#define PAYLOAD_MASK ((1U << PAYLOAD_BITS) - 1)

/* A struct kp_prologue, as words of PAYLOAD_BITS each. */
union packed {
	struct kp_prologue prologue;
	uint32_t words[1 + KP_TRACE_ARGUMENTS];
};

static_assert(sizeof(struct kp_prologue) == sizeof(((union packed *)0)->words));

/*
 * Cache of analysed prologues. Any thread or handler may replace an entry at any time, so each word
 * holds an address tag above its payload, and an entry is valid only if all its tags match.
 */
static alignas(32) _Atomic uint64_t prologue_cache[CACHE_ENTRIES][1 + KP_TRACE_ARGUMENTS];
static _Atomic bool is_cache_used;

/* For entry.S. `registers` has x0 to x8 and x18 to x29, by number, as they were at the call. */
void kp_append_trace_entry(kp_ref arc, uintptr_t self, const uint64_t *registers);

static _Atomic uint64_t *get_cache_entry(uintptr_t self)
{
	return prologue_cache[self / KP_INSTRUCTION_BYTES % CACHE_ENTRIES];
}

static uint64_t get_cache_tag(uintptr_t self)
{
	return self / KP_INSTRUCTION_BYTES / CACHE_ENTRIES << PAYLOAD_BITS;
}

[[gnu::noinline]] static union packed analyze_and_cache(uintptr_t self)
{
	const uintptr_t call = self - KP_INSTRUCTION_BYTES;
	uintptr_t start = call - MAX_PROLOGUE_INSTRUCTIONS * KP_INSTRUCTION_BYTES;

	if (start / KP_MIN_PAGE_SIZE != call / KP_MIN_PAGE_SIZE && !kp_is_readable(start))
		start = call - call % KP_MIN_PAGE_SIZE;

	const union packed packed = { kp_analyze_prologue((const uint32_t *)start,
							  (call - start) / KP_INSTRUCTION_BYTES) };

	atomic_store_explicit(&is_cache_used, true, memory_order_relaxed);
	for (size_t i = 0; i < KP_COUNT_OF(packed.words); i++)
		atomic_store_explicit(&get_cache_entry(self)[i],
				      get_cache_tag(self) | (packed.words[i] & PAYLOAD_MASK),
				      memory_order_relaxed);
	return packed;
}

static struct kp_prologue get_prologue(uintptr_t self)
{
	union packed packed;
	uint64_t mismatch = 0;

	for (size_t i = 0; i < KP_COUNT_OF(packed.words); i++) {
		const uint64_t word =
			atomic_load_explicit(&get_cache_entry(self)[i], memory_order_relaxed) ^
			get_cache_tag(self);

		mismatch |= word >> PAYLOAD_BITS;
		packed.words[i] = (uint32_t)word;
	}
	return mismatch ? analyze_and_cache(self).prologue : packed.prologue;
}

static uint64_t read_copy(struct kp_argument_copy copy, const uint64_t *registers)
{
	uint64_t value = 0;

	if (copy.storage == KP_COPY_IN_REGISTER)
		return registers[copy.location];
	/* A narrow copy may end at the last mapped byte of the stack. */
	memcpy(&value, (const char *)registers[KP_UNWIND_FP] + copy.location,
	       (size_t)1 << copy.size_shift);
	return value;
}

static uint64_t recover_argument(const struct kp_prologue *prologue, unsigned argument,
				 const uint64_t *registers)
{
	const struct kp_argument_copy copy = prologue->arguments[argument];
	const unsigned next = KP_NEXT_ARGUMENT(argument), last = KP_NEXT_ARGUMENT(next);

	if (copy.storage == KP_COPY_NONE)
		return 0;

	uint64_t value = read_copy(copy, registers) - (uint64_t)copy.addend;

	if (copy.next_factor)
		value -= (uint64_t)copy.next_factor * recover_argument(prologue, next, registers);
	if (copy.last_factor)
		value -= (uint64_t)copy.last_factor * recover_argument(prologue, last, registers);
	return value & UINT64_MAX >> (64 - (8 << copy.size_shift));
}

void kp_append_trace_entry(kp_ref arc, uintptr_t self, const uint64_t *registers)
{
	struct kp_ring_record *ring = kp_entry_tls.ring_record;

	if (!ring)
		return;

	const struct kp_prologue prologue = get_prologue(self);
	const uint64_t cycles = kp_read_cycles();
	const uint64_t number = atomic_fetch_add_explicit(&ring->head, 1, memory_order_relaxed);
	struct kp_trace_entry *entry = &ring->entries[number & ring->mask];

	atomic_store_explicit(&entry->sequence, 0, memory_order_relaxed);
	/* A store-store barrier, which C has no fence for. */
	__asm__ volatile("dmb ishst" ::: "memory");
	entry->arc = arc;
	entry->cycles = cycles;
	entry->stack_pointer = registers[KP_UNWIND_FP] + prologue.frame_top;
	for (unsigned i = 0; i < KP_TRACE_ARGUMENTS; i++)
		entry->arguments[i] = recover_argument(&prologue, i, registers);
	atomic_store_explicit(&entry->sequence, (uint32_t)(2 * number + 1), memory_order_release);
}

/* Other code may be mapped at these addresses later. */
void kp_invalidate_site_caches(uintptr_t start, uintptr_t end)
{
	if (!atomic_load(&is_cache_used))
		return;
	for (size_t i = 0; i < CACHE_ENTRIES; i++) {
		const uint64_t tag =
			atomic_load_explicit(&prologue_cache[i][0], memory_order_relaxed);
		const uintptr_t self =
			((tag >> PAYLOAD_BITS) * CACHE_ENTRIES + i) * KP_INSTRUCTION_BYTES;

		if (self - start < end - start)
			atomic_store(&prologue_cache[i][0], 0);
	}
}
