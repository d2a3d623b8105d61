/* A trampoline's direct-mapped caller table. It doubles until the callers no longer collide. */
#include "kernelprof/counting/rows.h"
#include "kernelprof/patching/x86_64/trampolines.h"

#define ADDRESS_BITS 47
#define ADDRESS_MASK ((1ULL << ADDRESS_BITS) - 1)
#define MIN_ENTRIES 8
#define MAX_ENTRIES 1024

/* No return address equals it. Zero would match a coroutine's first frame, which has none. */
#define EMPTY 1

static_assert(KP_MAX_SLOTS == 1ULL << (64 - ADDRESS_BITS), "an entry holds an address and a slot");

/* Of the maximum size: a trampoline may have read its old mask just before the switch to this. */
static _Atomic uint64_t empty_table[MAX_ENTRIES];

static size_t get_index(uintptr_t from, size_t capacity)
{
	return from / 2 & (capacity - 1);
}

static size_t get_capacity(const struct kp_trampoline *trampoline)
{
	return atomic_load(&trampoline->mask) / sizeof(uint64_t) + 1;
}

static uintptr_t get_occupant(const struct kp_trampoline *trampoline, uintptr_t from)
{
	const size_t index = get_index(from, get_capacity(trampoline));

	return atomic_load(&atomic_load(&trampoline->callers)[index]) & ADDRESS_MASK;
}

void kp_callers_init(struct kp_trampoline *trampoline)
{
	atomic_store(&empty_table[0], EMPTY);
	atomic_store(&trampoline->first->from, EMPTY);
	atomic_store(&trampoline->mask, 0);
	atomic_store(&trampoline->callers, empty_table);
}

bool kp_callers_can_add(const struct kp_trampoline *trampoline, uintptr_t from)
{
	const uintptr_t occupant = get_occupant(trampoline, from);

	return from > EMPTY && from <= ADDRESS_MASK &&
	       from != atomic_load(&trampoline->first->from) &&
	       (occupant == EMPTY ||
		get_index(occupant, MAX_ENTRIES) != get_index(from, MAX_ENTRIES));
}

static bool grow_table(struct kp_trampoline *trampoline, struct kp_arena *arena, size_t capacity)
{
	_Atomic uint64_t *old = atomic_load(&trampoline->callers);
	_Atomic uint64_t *new = kp_arena_allocate(arena, capacity * sizeof *new);

	if (!new)
		return false;
	for (size_t i = 0; i < capacity; i++)
		atomic_init(&new[i], EMPTY);
	for (size_t i = 0; i < get_capacity(trampoline); i++) {
		const uint64_t entry = atomic_load(&old[i]);
		if (entry != EMPTY)
			atomic_init(&new[get_index(entry & ADDRESS_MASK, capacity)], entry);
	}
	/* The table before the mask, because the trampoline reads the mask first. */
	atomic_store(&trampoline->callers, new);
	atomic_store(&trampoline->mask, (uint32_t)((capacity - 1) * sizeof *new));
	return true;
}

void kp_callers_add(struct kp_trampoline *trampoline, struct kp_arena *arena, uintptr_t from,
		    uint32_t slot)
{
	if (!kp_callers_can_add(trampoline, from))
		return;
	if (atomic_load(&trampoline->first->from) == EMPTY) {
		atomic_store(&trampoline->first->slot, slot);
		atomic_store(&trampoline->first->from, from);
		return;
	}
	const uintptr_t occupant = get_occupant(trampoline, from);
	size_t capacity = KP_MAX(get_capacity(trampoline), MIN_ENTRIES);

	while (occupant != EMPTY && get_index(occupant, capacity) == get_index(from, capacity))
		capacity *= 2;
	if (capacity == get_capacity(trampoline) || grow_table(trampoline, arena, capacity))
		atomic_store(&atomic_load(&trampoline->callers)[get_index(from, capacity)],
			     from ^ (uint64_t)slot << ADDRESS_BITS);
}

void kp_callers_invalidate(struct kp_trampoline *trampoline, uintptr_t start, uintptr_t end)
{
	const size_t capacity = get_capacity(trampoline);
	_Atomic uint64_t *callers = atomic_load(&trampoline->callers);

	if (atomic_load(&trampoline->first->from) - start < end - start)
		atomic_store(&trampoline->first->from, EMPTY);
	for (size_t i = 0; i < capacity; i++)
		if ((atomic_load(&callers[i]) & ADDRESS_MASK) - start < end - start)
			atomic_store(&callers[i], EMPTY);
}
