/*
 * Small blocks are bump-allocated from a static pool, which is reset once all of them are free, so
 * that a small profile costs no system call. Other blocks are mappings.
 */
#include "lib/base/allocator.h"

#include <stdatomic.h>
#include <stdint.h>
#include <string.h>

#include "lib/base/syscall.h"

#define POOL_BYTES (128 * 1024)
#define POOL_BLOCK_MAX_BYTES (16 * 1024)
#define ONE_BLOCK (1ULL << 32)

static alignas(16) uint8_t pool[POOL_BYTES];
/* The number of live blocks, in units of ONE_BLOCK, plus the offset of the pool's free part. */
static _Atomic uint64_t pool_state;
/*
 * Until then the pool is still zero, and clearing a block would only fault in pages that stay
 * unused.
 */
static _Atomic bool was_pool_reused;

static bool is_in_pool(const void *block)
{
	return (uintptr_t)block - (uintptr_t)pool < POOL_BYTES;
}

static void *allocate_from_pool(size_t size)
{
	const size_t rounded = KP_ROUND_UP(size, 16);
	uint64_t state = atomic_load(&pool_state);

	do { /* Races with other threads and signal handlers. */
		if ((uint32_t)state + rounded > POOL_BYTES)
			return nullptr;
	} while (!atomic_compare_exchange_weak(&pool_state, &state, state + ONE_BLOCK + rounded));
	if (atomic_load(&was_pool_reused))
		memset(pool + (uint32_t)state, 0, size);
	return pool + (uint32_t)state;
}

static void free_to_pool(void)
{
	uint64_t state = atomic_load(&pool_state);
	bool is_last;

	do {
		is_last = state < 2 * ONE_BLOCK;
		if (is_last)
			atomic_store(&was_pool_reused, true);
	} while (!atomic_compare_exchange_weak(&pool_state, &state,
					       is_last ? 0 : state - ONE_BLOCK));
}

static void *allocate_block(size_t size)
{
	void *block = size <= POOL_BLOCK_MAX_BYTES ? allocate_from_pool(size) : nullptr;

	return block ? block : kp_map_populated(size);
}

static void free_block(void *block, size_t size)
{
	if (is_in_pool(block))
		free_to_pool();
	else if (block)
		kp_syscall(munmap, block, size);
}

void *kp_memory_resize(void *block, size_t old_size, size_t new_size)
{
	void *moved = nullptr;

	if (new_size == 0) {
		free_block(block, old_size);
		return nullptr;
	}
	if (block && !is_in_pool(block))
		moved = kp_mapping_or_null(
			kp_syscall(mremap, block, old_size, new_size, MREMAP_MAYMOVE));
	if (moved)
		return moved;
	moved = allocate_block(new_size); /* A seccomp filter may have refused mremap alone. */
	if (moved && block) {
		memcpy(moved, block, old_size);
		free_block(block, old_size);
	}
	return moved;
}
