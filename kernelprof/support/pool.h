/* A lock-free free list (Treiber stack). Nodes are 64-byte aligned and are never unmapped. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

/* The first member of each pooled object. */
struct kp_pool_node {
	_Atomic(struct kp_pool_node *) next;
};

/* All zeros is an empty pool. */
struct kp_pool {
	_Atomic uint64_t top;
	_Atomic uint32_t count;
};

void kp_pool_push(struct kp_pool *pool, struct kp_pool_node *item);

/* Returns nullptr if the pool is empty. */
void *kp_pool_pop(struct kp_pool *pool);
