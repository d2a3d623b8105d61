#include "gmon/snapshot/trace_reader.h"

#include <string.h>

#include "gmon/snapshot/records.h"

/* A busy thread can wrap its ring while the reader is off the CPU. */
#define READ_ATTEMPTS 8

/* The ring's fields, read once: another process can change them after they were checked. */
struct ring {
	const struct kp_ring_record *record;
	uint64_t mask;
	uint64_t first;
	uint64_t head;
	size_t length;
};

enum entry_state {
	ENTRY_COMPLETE,
	ENTRY_UNFINISHED,
	ENTRY_OVERWRITTEN
};

void kp_trace_reader_init(struct kp_trace_reader *reader, const struct kp_segment *segment,
			  uint32_t used)
{
	*reader = (struct kp_trace_reader){ segment, used, kp_trace_calibrate_clock(segment) };
}

static bool open_ring(const struct kp_trace_reader *reader, kp_ref ref, struct ring *ring)
{
	ring->record = kp_get_record(kp_trace_get_view(reader), ref, KP_RECORD_RING);
	if (!ring->record)
		return false;
	ring->mask = KP_READ_ONCE(ring->record->mask);
	if (ring->mask >= reader->used || (ring->mask & (ring->mask + 1)) != 0)
		return false;

	const size_t size = sizeof *ring->record + (ring->mask + 1) * sizeof(struct kp_trace_entry);

	ring->first = ring->record->first;
	ring->head = ring->record->head;
	ring->length = KP_MIN(ring->head - ring->first, ring->mask + 1);
	return ring->head >= ring->first && size <= ring->record->record.size &&
	       size <= reader->used - ref;
}

size_t kp_trace_get_ring_length(const struct kp_trace_reader *reader, kp_ref ref)
{
	struct ring ring;

	return open_ring(reader, ref, &ring) ? ring.length : 0;
}

/* Leaves cycles in time_ns and the arc in callee, so that the race with the writer is short. */
static enum entry_state copy_entry(const struct ring *ring, uint64_t number,
				   struct kp_trace_call *call)
{
	const struct kp_trace_entry *entry = &ring->record->entries[number & ring->mask];
	const uint32_t expected = (uint32_t)(2 * number + 1);
	const uint32_t before = atomic_load_explicit(&entry->sequence, memory_order_acquire);

	call->number = number - ring->first;
	call->time_ns = entry->cycles;
	call->callee = entry->arc;
	call->stack_pointer = entry->stack_pointer;
	memcpy(call->arguments, entry->arguments, sizeof call->arguments);
	atomic_thread_fence(memory_order_acquire);
	if (before == expected && entry->sequence == expected)
		return ENTRY_COMPLETE;
	return ring->record->head - number > ring->mask + 1 ? ENTRY_OVERWRITTEN : ENTRY_UNFINISHED;
}

/* Goes from the newest entry back, away from the writer, so that the result is contiguous. */
static size_t copy_entries(const struct ring *ring, struct kp_trace_call *calls, size_t capacity)
{
	const size_t max_count = KP_MIN(capacity, ring->length);
	size_t count = 0;

	for (size_t age = 1; age <= ring->length && count < max_count; age++) {
		const enum entry_state state =
			copy_entry(ring, ring->head - age, &calls[max_count - 1 - count]);

		if (state == ENTRY_OVERWRITTEN)
			break;
		count += state == ENTRY_COMPLETE;
	}
	if (count < max_count)
		memmove(calls, calls + max_count - count, count * sizeof *calls);
	return count;
}

/* Stops at an arc that is newer than `used`: that call came after the moment being read. */
static size_t resolve_calls(const struct kp_trace_reader *reader, struct kp_trace_call *calls,
			    size_t count)
{
	for (size_t i = 0; i < count; i++) {
		const kp_ref ref = (kp_ref)calls[i].callee;
		const struct kp_arc_record *arc =
			kp_get_record(kp_trace_get_view(reader), ref, KP_RECORD_ARC);

		if (!arc && ref != 0)
			return i;
		calls[i].caller = arc ? arc->caller : 0;
		calls[i].callee = arc ? arc->callee : 0;
		calls[i].time_ns = kp_trace_cycles_to_ns(&reader->clock, calls[i].time_ns);
		/* A signal handler may have run between the reading of the clock and the entry. */
		if (i > 0)
			calls[i].time_ns = KP_MAX(calls[i].time_ns, calls[i - 1].time_ns);
	}
	return count;
}

void kp_trace_read(const struct kp_trace_reader *reader, kp_ref ref, struct kp_trace *trace,
		   size_t capacity)
{
	struct ring ring;

	trace->count = 0;
	for (int attempt = 0; attempt < READ_ATTEMPTS && trace->count == 0; attempt++) {
		if (!open_ring(reader, ref, &ring))
			return;
		trace->tid = ring.record->tid;
		memcpy(trace->name, ring.record->name, KP_THREAD_NAME_BYTES);
		trace->name[KP_THREAD_NAME_BYTES] = '\0';

		const size_t count = copy_entries(&ring, trace->calls, capacity);

		/* The ring may have been reassigned to another thread meanwhile. */
		if (ring.record->first == ring.first && ring.record->tid == trace->tid)
			trace->count = resolve_calls(reader, trace->calls, count);
	}
}
