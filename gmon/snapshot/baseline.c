#include "gmon/snapshot/baseline.h"

/* A private baseline. Values of zero are not stored. */
struct saved_value {
	uint64_t offset; /* of the corresponding pair of baselines in the segment */
	uint64_t value;
};

#define SAVED_VALUE_LAYOUT KP_ROW_LAYOUT(struct saved_value, value)

static uint64_t get_offset(const struct kp_baseline_access *access, const _Atomic uint64_t *word)
{
	return (uintptr_t)word - (uintptr_t)access->view.segment;
}

uint64_t kp_get_baseline(const struct kp_baseline_access *access,
			 const _Atomic uint64_t baselines[2])
{
	if (!access->start)
		return atomic_load_explicit(&baselines[access->resets % 2], memory_order_relaxed);

	struct kp_table *values = &access->start->values;
	const uint64_t offset = get_offset(access, baselines);
	const kp_id id = kp_table_find(values, SAVED_VALUE_LAYOUT, &offset);

	return id == KP_NONE ? 0 : ((const struct saved_value *)values->at)[id].value;
}

void kp_set_next_baseline(struct kp_baseline_access *access, _Atomic uint64_t baselines[2],
			  uint64_t value)
{
	_Atomic uint64_t *next = &baselines[(access->resets + 1) % 2];
	const struct saved_value saved = { get_offset(access, baselines), value };

	/* Storing only changes avoids invalidating the writers' cache lines. */
	if (access->prepares_reset && atomic_load_explicit(next, memory_order_relaxed) != value)
		atomic_store_explicit(next, value, memory_order_relaxed);
	if (access->next && value != 0 &&
	    kp_table_intern(&access->next->values, SAVED_VALUE_LAYOUT, &saved) == KP_NONE)
		access->out_of_memory = true;
}

void kp_baseline_release(struct kp_baseline *baseline)
{
	kp_table_release(&baseline->values, SAVED_VALUE_LAYOUT);
	*baseline = (struct kp_baseline){ 0 };
}
