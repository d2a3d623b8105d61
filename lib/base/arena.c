#include "lib/base/arena.h"

#include "lib/base/syscall.h"

#define ALIGNMENT 64
#define INITIAL_CHUNK_BYTES KP_MAX_PAGE_SIZE
#define MAX_SHARED_CHUNK_BYTES (4UL << 20)

struct kp_arena_chunk {
	struct kp_arena_chunk *previous;
	size_t size;
	_Atomic size_t used;
};

static struct kp_arena_chunk *map_chunk(const struct kp_arena *arena, size_t size)
{
	struct kp_arena_chunk *chunk = kp_map_memory(size);

	if (!chunk)
		return nullptr;
	if (arena->wiped_on_fork)
		kp_syscall(madvise, chunk, size, MADV_WIPEONFORK);
	chunk->size = size;
	return chunk;
}

void *kp_arena_allocate(struct kp_arena *arena, size_t size)
{
	struct kp_arena_chunk *current = atomic_load(&arena->current);

	size = KP_ROUND_UP(size, ALIGNMENT);
	if (current) {
		size_t used = atomic_load(&current->used);
		while (used + size <= current->size)
			if (atomic_compare_exchange_weak(&current->used, &used, used + size))
				return (char *)current + used;
	}
	const size_t default_size = current ? KP_MIN(2 * current->size, MAX_SHARED_CHUNK_BYTES) : 0;
	struct kp_arena_chunk *chunk = map_chunk(
		arena, KP_ROUND_UP(KP_MAX(default_size, size + ALIGNMENT), INITIAL_CHUNK_BYTES));
	if (!chunk)
		return nullptr;
	atomic_store(&chunk->used, ALIGNMENT + size);
	/* A racing thread that also found the arena full links its own chunk too. */
	do
		chunk->previous = current;
	while (!atomic_compare_exchange_weak(&arena->current, &current, chunk));
	return (char *)chunk + ALIGNMENT;
}

void kp_arena_visit(const struct kp_arena *arena, kp_mapping_visitor *visit, void *context)
{
	for (auto chunk = atomic_load(&arena->current); chunk; chunk = chunk->previous)
		visit(context, (uintptr_t)chunk, chunk->size);
}

void kp_arena_release(struct kp_arena *arena)
{
	struct kp_arena_chunk *chunk = atomic_exchange(&arena->current, nullptr);

	/* A chunk that MADV_WIPEONFORK zeroed has lost its size, so its address space is leaked. */
	while (chunk && chunk->size) {
		struct kp_arena_chunk *previous = chunk->previous;

		kp_syscall(munmap, chunk, chunk->size);
		chunk = previous;
	}
}
