#include "kernelprof/counting/call_cache.h"

#include "kernelprof/arch/entry.h"

#define MIN_ENTRIES 64U
#define MAX_ENTRIES (4 * KP_MAX_SLOTS)
#define INITIALIZING 1

struct entry {
	alignas(KP_CACHE_STEP) _Atomic uintptr_t self;
	_Atomic uintptr_t from;
	_Atomic struct kp_cached_call call;
};

/* Open addressing, at most half full, so that every probe sequence ends. */
struct call_cache {
	uint64_t mask; /* of a byte offset in `entries` */
	_Atomic uint32_t count;
	_Atomic bool is_growing;
	struct entry entries[];
};

static_assert(sizeof(struct entry) == KP_CACHE_STEP &&
	      offsetof(struct call_cache, mask) == KP_CACHE_MASK &&
	      offsetof(struct call_cache, entries[0].self) == KP_CACHE_SELF &&
	      offsetof(struct call_cache, entries[0].from) == KP_CACHE_FROM &&
	      offsetof(struct call_cache, entries[0].call) == KP_CACHE_SLOT);

_Atomic(struct call_cache *) kp_call_cache;

static size_t get_capacity(const struct call_cache *cache)
{
	return cache->mask / KP_CACHE_STEP + 1;
}

static struct entry *get_probe_entry(struct call_cache *cache, uintptr_t from, uintptr_t self,
				     size_t step)
{
	const uint64_t start = (self * KP_CACHE_FACTOR ^ from) * KP_CACHE_FACTOR >> KP_CACHE_SHIFT;

	return &cache->entries[((start + step * KP_CACHE_STEP) & cache->mask) / KP_CACHE_STEP];
}

static struct call_cache *create_cache(struct kp_process_state *process, size_t capacity)
{
	struct call_cache *cache = kp_arena_allocate(
		&process->wipe_on_fork_arena, sizeof *cache + capacity * sizeof(struct entry));

	if (cache)
		cache->mask = (capacity - 1) * KP_CACHE_STEP;
	return cache;
}

bool kp_call_cache_init(struct kp_process_state *process)
{
	struct call_cache *cache = create_cache(process, MIN_ENTRIES);

	if (cache)
		atomic_store(&kp_call_cache, cache);
	return cache != nullptr;
}

struct kp_cached_call kp_call_cache_lookup(uintptr_t from, uintptr_t self)
{
	struct call_cache *cache = atomic_load(&kp_call_cache);

	for (size_t step = 0;; step++) {
		struct entry *entry = get_probe_entry(cache, from, self, step);
		const uintptr_t occupant = atomic_load(&entry->self);

		if (!occupant)
			return (struct kp_cached_call){ KP_NO_SLOT, 0 };
		if (occupant == self && atomic_load(&entry->from) == from) {
			const struct kp_cached_call call = atomic_load(&entry->call);
			if (atomic_load(&entry->self) == self)
				return call;
		}
	}
}

/* The larger cache starts empty: copying could restore an entry that dlclose has just evicted. */
static void grow_cache(struct kp_process_state *process, struct call_cache *cache)
{
	if (get_capacity(cache) >= MAX_ENTRIES || atomic_exchange(&cache->is_growing, true))
		return;
	struct call_cache *larger =
		create_cache(process, KP_MIN(4 * get_capacity(cache), MAX_ENTRIES));
	if (larger)
		atomic_compare_exchange_strong(&kp_call_cache, &cache, larger);
}

void kp_call_cache_insert(struct kp_process_state *process, uintptr_t from, uintptr_t self,
			  struct kp_cached_call call)
{
	struct call_cache *cache = atomic_load(&kp_call_cache);

	/* A signal handler may have forked since the caller read `process`. */
	if (process != kp_get_process())
		return;
	if (atomic_fetch_add(&cache->count, 1) >= get_capacity(cache) / 2) {
		atomic_fetch_sub(&cache->count, 1);
		grow_cache(process, cache);
		return;
	}
	for (size_t step = 0;; step++) {
		struct entry *entry = get_probe_entry(cache, from, self, step);
		uintptr_t empty = 0;

		/* Races with insertions by other threads and signal handlers. */
		if (atomic_compare_exchange_strong(&entry->self, &empty, INITIALIZING)) {
			atomic_store(&entry->from, from);
			atomic_store(&entry->call, call);
			atomic_store(&entry->self, self);
			return;
		}
	}
}

void kp_call_cache_invalidate(uintptr_t start, uintptr_t end)
{
	struct call_cache *cache = atomic_load(&kp_call_cache);

	for (size_t i = 0; i < get_capacity(cache); i++) {
		struct entry *entry = &cache->entries[i];
		uintptr_t self = atomic_load(&entry->self);

		if (self > INITIALIZING &&
		    (self - start < end - start ||
		     atomic_load(&entry->from) - start < end - start) &&
		    atomic_compare_exchange_strong(&entry->self, &self, 0))
			atomic_fetch_sub(&cache->count, 1);
	}
}
