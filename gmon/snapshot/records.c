#include "gmon/snapshot/records.h"

#include "lib/base/error.h"

static const uint16_t min_record_size[KP_RECORD_KINDS] = {
	[KP_RECORD_PENDING] = sizeof(struct kp_record),
	[KP_RECORD_OBJECT] = sizeof(struct kp_object_record),
	[KP_RECORD_METRIC] = sizeof(struct kp_metric_record),
	[KP_RECORD_THREAD] = sizeof(struct kp_thread_record),
	[KP_RECORD_ARC] = sizeof(struct kp_arc_record),
	[KP_RECORD_ROW] = sizeof(struct kp_row_record),
	[KP_RECORD_BIN] = sizeof(struct kp_bin_record),
	[KP_RECORD_FRAME] = sizeof(struct kp_frame_record),
	[KP_RECORD_STACK] = sizeof(struct kp_stack_record),
	[KP_RECORD_CPU] = sizeof(struct kp_cpu_record),
	[KP_RECORD_RING] = sizeof(struct kp_ring_record),
	[KP_RECORD_SAMPLING] = sizeof(struct kp_sampling_record),
	[KP_RECORD_SWITCH_LOG] = sizeof(struct kp_switch_log_record),
	[KP_RECORD_GENERATION] = sizeof(struct kp_generation_record),
};

static struct kp_record *get_checked_record(struct kp_segment_view view, uint64_t ref, size_t size)
{
	if (ref < KP_FIRST_RECORD || ref % 8 != 0 || ref > view.size || size > view.size - ref)
		return nullptr;
	return (struct kp_record *)((char *)view.segment + ref);
}

bool kp_next_record(struct kp_segment_view view, struct kp_record_iterator *iterator)
{
	const kp_ref ref = iterator->ref ? iterator->ref + iterator->size : KP_FIRST_RECORD;
	struct kp_record *record = get_checked_record(view, ref, sizeof *record);

	if (!record)
		return false;
	*iterator = (struct kp_record_iterator){ .ref = ref, .record = record };
	iterator->kind = atomic_load_explicit(&record->kind, memory_order_acquire);
	iterator->size = atomic_load_explicit(&record->size, memory_order_relaxed);
	iterator->is_corrupt = iterator->kind >= KP_RECORD_KINDS ||
			       iterator->size < min_record_size[iterator->kind] ||
			       iterator->size % 8 != 0;
	if (!iterator->is_corrupt && iterator->size > view.size - ref) {
		/* A view may end in the middle of a record, but `used` never does. */
		iterator->is_corrupt = (uint64_t)ref + iterator->size > view.segment->used;
		return false;
	}
	return !iterator->is_corrupt;
}

const void *kp_get_record(struct kp_segment_view view, uint64_t ref, enum kp_record_kind kind)
{
	const struct kp_record *record = get_checked_record(view, ref, min_record_size[kind]);

	return record && record->kind == kind ? record : nullptr;
}

struct kp_segment_view kp_get_used_view(struct kp_segment_view view)
{
	const size_t used = view.segment->used;

	view.size = KP_MIN(KP_MIN(view.size, used), KP_SEGMENT_MAX_BYTES);
	return view;
}

int kp_return_corrupt_segment(const char **error_message)
{
	return kp_return_error(error_message, EBADMSG, "the segment is corrupt");
}

int kp_segment_check(struct kp_segment_view view, const char **error_message)
{
	const struct kp_segment *segment = view.segment;

	if (view.size < KP_FIRST_RECORD || segment->magic == 0)
		return kp_return_error(error_message, EAGAIN,
				       "the segment is empty or not ready yet");
	if (segment->magic != KP_SEGMENT_MAGIC)
		return kp_return_error(error_message, EBADMSG, "not a kernelprof segment");
	if (segment->version != KP_SEGMENT_VERSION)
		return kp_return_error(
			error_message, EPROTO,
			"written by another release of the runtime; use its kgmonctl");

	const uint32_t used = segment->used;

	if (used < KP_FIRST_RECORD || used % 8 != 0 || used > segment->limit ||
	    segment->limit > KP_SEGMENT_MAX_BYTES)
		return kp_return_corrupt_segment(error_message);
	return 0;
}

/* The magic number also occurs in code and on stacks, so the rest of the header must fit too. */
bool kp_find_segment(void *image, size_t searched, size_t size, struct kp_segment_view *view)
{
	const uint64_t *words = image;
	const char *error_message;

	for (size_t offset = 0; offset < searched && offset + KP_FIRST_RECORD <= size;
	     offset += sizeof *words) {
		if (words[offset / sizeof *words] != KP_SEGMENT_MAGIC)
			continue;
		*view = (struct kp_segment_view){ (void *)((char *)image + offset), size - offset };
		if (kp_segment_check(*view, &error_message) == 0 &&
		    view->segment->used <= view->size)
			return true;
	}
	return false;
}
