#include "kernelprof/support/pool.h"

#include <stddef.h>

/*
 * The unused address bits of `top` hold a modification count. It prevents the ABA problem, where a
 * delayed pop installs a stale successor.
 */
#define ALIGNMENT_BITS 6
#define ADDRESS_BITS (48 - ALIGNMENT_BITS)

static struct kp_pool_node *decode_top(uint64_t top)
{
	return (struct kp_pool_node *)((top & ((1ULL << ADDRESS_BITS) - 1)) << ALIGNMENT_BITS);
}

static uint64_t encode_next_top(uint64_t top, const struct kp_pool_node *item)
{
	return ((top >> ADDRESS_BITS) + 1) << ADDRESS_BITS | (uintptr_t)item >> ALIGNMENT_BITS;
}

void kp_pool_push(struct kp_pool *pool, struct kp_pool_node *item)
{
	uint64_t top = atomic_load(&pool->top);

	atomic_fetch_add(&pool->count, 1);
	do
		atomic_store(&item->next, decode_top(top));
	while (!atomic_compare_exchange_weak(&pool->top, &top, encode_next_top(top, item)));
}

void *kp_pool_pop(struct kp_pool *pool)
{
	uint64_t top = atomic_load(&pool->top);
	struct kp_pool_node *item;

	while ((item = decode_top(top))) {
		if (atomic_compare_exchange_weak(&pool->top, &top,
						 encode_next_top(top, atomic_load(&item->next)))) {
			atomic_fetch_sub(&pool->count, 1);
			break;
		}
	}
	return item;
}
