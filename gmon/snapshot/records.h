/* Bounds-checked access to a segment's records. Another process may be changing any of it. */
#pragma once

#include "gmon/snapshot/snapshot.h"

/* Reads a field once, so that the value that was checked is the one that is used. */
#define KP_READ_ONCE(field) __atomic_load_n(&(field), __ATOMIC_RELAXED)

/* All zeros is before the first record. */
struct kp_record_iterator {
	kp_ref ref;
	uint32_t size;
	uint32_t kind; /* enum kp_record_kind; `size` is enough for that kind's struct */
	void *record;
	bool is_corrupt;
};

/* Advances to the next record. Returns false at the end, and where it sets `is_corrupt`. */
bool kp_next_record(struct kp_segment_view view, struct kp_record_iterator *iterator);

/* Returns the record at `ref` if it is of that kind and its struct lies in the view, or nullptr. */
const void *kp_get_record(struct kp_segment_view view, uint64_t ref, enum kp_record_kind kind);

/* The part of a checked view that holds records now. */
struct kp_segment_view kp_get_used_view(struct kp_segment_view view);

int kp_return_corrupt_segment(const char **error_message);
