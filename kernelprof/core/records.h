/* Allocates and accesses records in a segment. */
#ifndef KP_CORE_RECORDS_H
#define KP_CORE_RECORDS_H

#include "kernelprof/core/recorder.h"

/* The maximum number of bytes in records of this kind. */
uint32_t kp_get_quota(const struct kp_recorder *recorder, enum kp_record_kind kind);

/*
 * Returns a zeroed record of `size` bytes, a multiple of 8, and stores its ref; or NULL if the
 * segment or this kind's quota is full. Readers skip it until kp_publish_record.
 */
void *kp_claim_record(struct kp_recorder *recorder, enum kp_record_kind kind, size_t size,
		      kp_ref *ref);

static inline void kp_publish_record(struct kp_record *record, enum kp_record_kind kind)
{
	atomic_store_explicit(&record->kind, kind, memory_order_release);
}

/* Returns an address that is valid for the first `size` bytes of a claimed record. */
static inline void *kp_record_at(const struct kp_recorder *recorder, kp_ref ref, size_t size)
{
	return (char *)recorder->port.reach(recorder->port.context, ref + (uint32_t)size) + ref;
}

static inline void kp_count(struct kp_counter *counter, uint64_t increment)
{
	atomic_fetch_add_explicit(&counter->value, increment, memory_order_relaxed);
}

#endif
