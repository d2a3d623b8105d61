/*
 * A jump has a range of 2 GB, so trampolines are allocated from two areas. The near area is inside
 * the runtime, in range of the libraries or of the executable that it is linked into. The far area
 * is mapped just below the executable.
 */
#include "kernelprof/patching/x86_64/trampolines.h"

#include <string.h>

#include "kernelprof/arch/x86_64/code.h"
#include "kernelprof/counting/call_cache.h"
#include "kernelprof/objects/object_table.h"
#include "kernelprof/patching/text_pages.h"

struct area {
	uint8_t code[KP_TRAMPOLINES_PER_AREA][KP_TRAMPOLINE_BYTES];
	/* An alias of the segment's first page, so that one instruction tests the state. */
	alignas(KP_MIN_PAGE_SIZE) uint8_t header[KP_MIN_PAGE_SIZE];
	struct kp_first_caller first_callers[KP_TRAMPOLINES_PER_AREA];
	const char *entry_stubs[2];
	_Atomic uint32_t used;
	uint32_t free_head; /* index + 1, like each trampoline's next_free */
	struct kp_trampoline trampolines[KP_TRAMPOLINES_PER_AREA];
};

static_assert(sizeof(struct area) == (size_t)KP_TRAMPOLINE_AREA_BYTES, "must match entry.S");

extern struct area kp_trampolines;

/* The near and the far area, each initialized on first use. */
static _Atomic(struct area *) areas[2];

/* Without a segment, maps a zero page, which the trampolines read as KP_STATE_OFF. */
static bool map_header(struct area *area)
{
	const struct kp_process_state *process = kp_get_process();

	if (process && kp_syscall(mremap, process->recorder.segment, 0, KP_MIN_PAGE_SIZE,
				  MREMAP_MAYMOVE | MREMAP_FIXED, area->header) > 0)
		return true;
	kp_syscall(mmap, area->header, KP_MIN_PAGE_SIZE, PROT_READ | PROT_WRITE,
		   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
	return false;
}

static bool init_area(struct area *area)
{
	area->entry_stubs[0] = kp_mcount;
	area->entry_stubs[1] = kp_fentry;
	kp_syscall(madvise, area->first_callers, sizeof area->first_callers, MADV_WIPEONFORK);
	return kp_syscall(mprotect, area->code, sizeof area->code, PROT_READ | PROT_EXEC) == 0 &&
	       map_header(area);
}

static bool is_in_range(uintptr_t area, uintptr_t self)
{
	return kp_is_in_rel32_range(self, area) &&
	       kp_is_in_rel32_range(self, area + sizeof(struct area));
}

static struct area *create_far_area(uintptr_t self)
{
	/* A gap is left, so that a stray access just below the executable still faults. */
	const uintptr_t requested = kp_get_executable()->layout.map_start - 2 * sizeof(struct area);

	if (!kp_register_far_area || !is_in_range(requested, self))
		return nullptr;
	struct area *area =
		kp_mapping_or_null(kp_syscall(mmap, requested, sizeof *area, PROT_READ | PROT_WRITE,
					      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
	if (!area)
		return nullptr;
	if ((uintptr_t)area != requested || !init_area(area)) {
		kp_syscall(munmap, area, sizeof *area);
		return nullptr;
	}
	kp_register_far_area(requested);
	return area;
}

static struct area *get_area_for_site(uintptr_t self)
{
	const bool is_far = !is_in_range((uintptr_t)&kp_trampolines, self);
	struct area *area = atomic_load(&areas[is_far]);

	if (area)
		return is_in_range((uintptr_t)area, self) ? area : nullptr;
	area = is_far                       ? create_far_area(self)
	       : init_area(&kp_trampolines) ? &kp_trampolines
					    : nullptr;
	atomic_store(&areas[is_far], area);
	return area;
}

static struct area *find_area(uintptr_t address)
{
	for (size_t i = 0; i < KP_COUNT_OF(areas); i++) {
		struct area *area = atomic_load(&areas[i]);
		if (area && address - (uintptr_t)area < sizeof *area)
			return area;
	}
	return nullptr;
}

static struct kp_trampoline *allocate_trampoline(struct area *area)
{
	const uint32_t used = atomic_load(&area->used);
	struct kp_trampoline *trampoline;

	if (area->free_head) {
		trampoline = &area->trampolines[area->free_head - 1];
		area->free_head = trampoline->next_free;
		return trampoline;
	}
	if (used == KP_TRAMPOLINES_PER_AREA)
		return nullptr;
	trampoline = &area->trampolines[used];
	trampoline->first = &area->first_callers[used];
	kp_callers_init(trampoline);
	atomic_store(&area->used, used + 1);
	return trampoline;
}

void kp_trampoline_free(struct kp_trampoline *trampoline)
{
	struct area *area = find_area((uintptr_t)trampoline);

	kp_callers_invalidate(trampoline, 0, UINTPTR_MAX);
	trampoline->next_free = area->free_head;
	area->free_head = (uint32_t)(trampoline - area->trampolines) + 1;
}

struct kp_trampoline *kp_trampoline_create(uintptr_t self, const char *entry_stub, uintptr_t *entry)
{
	struct area *area = get_area_for_site(self);
	struct kp_trampoline *trampoline = area ? allocate_trampoline(area) : nullptr;
	uint8_t code[KP_TRAMPOLINE_BYTES];

	if (!trampoline)
		return nullptr;
	const struct kp_trampoline_operands operands = {
		.address = (uintptr_t)area->code[trampoline - area->trampolines],
		.self = self,
		.data = trampoline,
		.state = area->header + offsetof(struct kp_segment, state),
		.entry_stub = &area->entry_stubs[entry_stub == kp_fentry]
	};
	if (kp_unprotect_text(operands.address, sizeof code) != 0) {
		kp_trampoline_free(trampoline);
		return nullptr;
	}
	*entry = operands.address + kp_assemble_trampoline(&operands, code);
	memcpy((void *)operands.address, code, sizeof code);
	return trampoline;
}

uintptr_t kp_resolve_trampoline(uintptr_t address)
{
	const struct area *area = find_area(address);

	if (!area || address - (uintptr_t)area >= atomic_load(&area->used) * sizeof area->code[0])
		return address;
	return kp_decode_rel32((address | (KP_TRAMPOLINE_LINE - 1)) + 1);
}

static size_t count_trampolines(const struct area *area)
{
	return area ? atomic_load(&area->used) : 0;
}

void kp_invalidate_site_caches(uintptr_t start, uintptr_t end)
{
	for (size_t i = 0; i < KP_COUNT_OF(areas); i++) {
		struct area *area = atomic_load(&areas[i]);
		bool has_unloaded_site = false;

		for (size_t j = 0; j < count_trampolines(area); j++) {
			kp_callers_invalidate(&area->trampolines[j], start, end);
			has_unloaded_site |=
				kp_resolve_trampoline((uintptr_t)area->code[j]) - start <
				end - start;
		}
		/* The call cache is keyed by trampoline addresses, which will be reused. */
		if (has_unloaded_site)
			kp_call_cache_invalidate((uintptr_t)area->code, (uintptr_t)area->header);
	}
}

void kp_reset_trampolines(void)
{
	for (size_t i = 0; i < KP_COUNT_OF(areas); i++) {
		struct area *area = atomic_load(&areas[i]);

		if (area)
			map_header(area);
		for (size_t j = 0; j < count_trampolines(area); j++)
			kp_callers_init(&area->trampolines[j]);
	}
}
