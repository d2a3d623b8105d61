/*
 * The flight recorder's reading side: a thread's last function entries, copied out of its ring.
 * Nothing here allocates, so the runtime can use it in a crash handler.
 */
#pragma once

#include "gmon/snapshot/snapshot.h"
#include "gmon/snapshot/trace_clock.h"

struct kp_trace_call {
	uint64_t number;  /* counts the thread's entries from 0; a jump is a gap */
	uint64_t time_ns; /* on the process's CLOCK_MONOTONIC */
	kp_location caller;
	kp_location callee;
	uint64_t stack_pointer;
	uint64_t arguments[KP_TRACE_ARGUMENTS];
};

/* One thread's calls, oldest first. */
struct kp_trace {
	uint64_t tid;
	char name[KP_THREAD_NAME_BYTES + 1];
	size_t count;
	struct kp_trace_call *calls;
};

/* A mapped segment, of which nothing is trusted. Only its first `used` bytes are touched. */
struct kp_trace_reader {
	const struct kp_segment *segment;
	uint32_t used;
	struct kp_trace_clock clock;
};

void kp_trace_reader_init(struct kp_trace_reader *reader, const struct kp_segment *segment,
			  uint32_t used);

/* For the functions of gmon/snapshot/records.h, which only read. */
static inline struct kp_segment_view kp_trace_get_view(const struct kp_trace_reader *reader)
{
	return (struct kp_segment_view){ (struct kp_segment *)reader->segment, reader->used };
}

/* How many calls the ring holds now; 0 if it is corrupt. Its bytes bound the result. */
size_t kp_trace_get_ring_length(const struct kp_trace_reader *reader, kp_ref ring);

/*
 * Fills in `trace` with the ring's newest complete entries, at most `capacity`, the length of
 * trace->calls. Entries that are unfinished, or overwritten meanwhile, are left out.
 */
void kp_trace_read(const struct kp_trace_reader *reader, kp_ref ring, struct kp_trace *trace,
		   size_t capacity);
