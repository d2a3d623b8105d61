/*
 * Maps (from, self) to an arc and a slot, for the entry stubs. Lookups and insertions are
 * lock-free. The slow path reinserts evicted entries.
 */
#pragma once

#include "kernelprof/runtime/process.h"

#define KP_NO_SLOT UINT32_MAX

struct kp_cached_call {
	alignas(8) uint32_t slot;
	kp_ref arc; /* 0 if the call is not in the cache */
};

/* Installs an empty cache for `process`. Returns false if out of memory. */
[[nodiscard]] bool kp_call_cache_init(struct kp_process_state *process);

struct kp_cached_call kp_call_cache_lookup(uintptr_t from, uintptr_t self);
void kp_call_cache_insert(struct kp_process_state *process, uintptr_t from, uintptr_t self,
			  struct kp_cached_call call);

/* Evicts the calls whose `from` or `self` is in [start, end). */
void kp_call_cache_invalidate(uintptr_t start, uintptr_t end);
