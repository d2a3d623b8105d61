/* Synthetic segments and profiles, for the fuzzers' seeds and for the gmon suites. */
#pragma once

#include "gmon/snapshot/snapshot.h"
#include "kernelprof/core/recorder.h"

#define SYNTHETIC_SEGMENT_OBJECTS 3
#define SYNTHETIC_SEGMENT_THREADS 3
#define SYNTHETIC_SEGMENT_CPUS 4
#define SYNTHETIC_SEGMENT_SLOTS 8
#define SYNTHETIC_SEGMENT_RING_ENTRIES 4

/* A segment in private memory, written by the real recorder. It is never freed. */
struct synthetic_segment {
	struct kp_recorder recorder;
	struct kp_segment_view view;
	uint64_t random;
	kp_ref objects[SYNTHETIC_SEGMENT_OBJECTS];
	kp_ref threads[SYNTHETIC_SEGMENT_THREADS];
	kp_ref metrics[2]; /* "cpu" and "page-faults" */
	struct kp_row_record *rows[2];
	uint64_t slots_used;
	/* Expected totals of the recorded data. */
	uint64_t calls;
	uint64_t cpu_ns;
};

/* The PID is `seed`. All synthetic segments have the same objects, at different refs. */
struct synthetic_segment *synthetic_segment_create(uint32_t seed, uint32_t limit);

uint64_t synthetic_segment_random(struct synthetic_segment *synthetic, uint64_t bound);

/* Records random calls and samples. */
void synthetic_segment_record(struct synthetic_segment *synthetic, unsigned steps);

/* Adds a trace ring that has wrapped around. */
void synthetic_segment_add_ring(struct synthetic_segment *synthetic);

/* Assigns every location a function and an inlined line, as symbolization would. */
void synthetic_segment_add_names(struct kp_profile *profile);

/*
 * A digest of all that is counted and traced, with what it refers to. It does not depend on ids,
 * and the digest of a sum is the sum of the digests.
 */
uint64_t compute_profile_digest(const struct kp_profile *profile);
