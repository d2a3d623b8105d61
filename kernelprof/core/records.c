#include "kernelprof/core/records.h"

/*
 * The share of the segment that a record kind may use, in units of 1/32. Kinds that grow for as
 * long as a service runs are limited, so that they never displace the arcs, whose counts must be
 * exact.
 */
static const uint8_t quota_shares[KP_RECORD_KINDS] = {
	[KP_RECORD_OBJECT] = 32,    [KP_RECORD_METRIC] = 32,   [KP_RECORD_THREAD] = 2,
	[KP_RECORD_ARC] = 32,       [KP_RECORD_ROW] = 8,       [KP_RECORD_BIN] = 3,
	[KP_RECORD_FRAME] = 1,      [KP_RECORD_STACK] = 2,     [KP_RECORD_CPU] = 32,
	[KP_RECORD_RING] = 6,       [KP_RECORD_SAMPLING] = 32, [KP_RECORD_SWITCH_LOG] = 2,
	[KP_RECORD_GENERATION] = 6,
};

uint32_t kp_get_quota(const struct kp_recorder *recorder, enum kp_record_kind kind)
{
	return recorder->limit / 32 * quota_shares[kind];
}

/*
 * A record is claimed by a compare-and-swap of its size; then any writer advances `used` past it.
 * So a writer that is interrupted or killed in between blocks neither other writers nor readers.
 */
void *kp_claim_record(struct kp_recorder *recorder, enum kp_record_kind kind, size_t size,
		      kp_ref *ref)
{
	if (atomic_load(&recorder->bytes_of_kind[kind]) + size > kp_get_quota(recorder, kind))
		return NULL;
	for (;;) {
		uint32_t used = atomic_load(&recorder->segment->used);
		if (used < KP_FIRST_RECORD || used % 8 || (uint64_t)used + size > recorder->limit)
			return NULL;
		char *base =
			(char *)recorder->port.reach(recorder->port.context, used + (uint32_t)size);
		if (!base)
			return NULL;
		struct kp_record *record = (struct kp_record *)(base + used);
		uint32_t existing_size = 0;
		const bool is_claimed = atomic_compare_exchange_strong(
			&record->size, &existing_size, (uint32_t)size);
		if (existing_size % 8 || existing_size > recorder->limit - used)
			return NULL;
		*ref = used;
		atomic_compare_exchange_strong(
			&recorder->segment->used, &used,
			used + (is_claimed ? (uint32_t)size : existing_size));
		if (is_claimed) {
			atomic_fetch_add(&recorder->bytes_of_kind[kind], (uint32_t)size);
			return record;
		}
	}
}
