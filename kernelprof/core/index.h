/*
 * The writer's private hash index of all records. It grows without a lock. A race may drop an
 * entry, which only results in a second record with the same key.
 */
#ifndef KP_CORE_INDEX_H
#define KP_CORE_INDEX_H

#include "kernelprof/core/recorder.h"

/* Iterates over the records that have one hash. Start with only `hash` set. */
struct kp_index_search {
	uint32_t hash;
	uint32_t probes;
	uint32_t steps; /* taken in `table` */
	const struct kp_index_table *table;
};

static inline uint64_t kp_hash_mix(uint64_t hash, uint64_t word)
{
	hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
	return hash ^ hash >> 32;
}

/* Returns the next candidate, whose key the caller must compare, or 0. */
kp_ref kp_index_next(const struct kp_recorder *recorder, struct kp_index_search *search);

/* Whether one more record can be added. Grows the index when it is half full. */
bool kp_index_reserve(struct kp_recorder *recorder);

void kp_index_add(struct kp_recorder *recorder, uint32_t hash, kp_ref ref);

/* Adds an existing object or metric record; ignores any other. In names.c. */
void kp_index_named_record(struct kp_recorder *recorder, kp_ref ref,
			   const struct kp_record *record);

#endif
