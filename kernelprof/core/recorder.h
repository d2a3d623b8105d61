/*
 * The recorder writes samples and calls to a segment. It is freestanding C: its only dependency is
 * a struct kp_port.
 *
 * Any number of threads and interrupt handlers may record at once, and may interrupt each other.
 * Nothing here locks or waits. Data that does not fit is counted as lost.
 */
#ifndef KP_CORE_RECORDER_H
#define KP_CORE_RECORDER_H

#include "include/segment.h"

/* Both functions must be safe wherever recording happens, and must be reentrant. */
struct kp_port {
	/*
	 * Returns an address at which the segment's first `size` bytes can be used without a fault,
	 * or NULL. Addresses that it returned earlier stay valid. New bytes are zero.
	 */
	struct kp_segment *(*reach)(void *context, uint32_t size);
	/* Returns zeroed, 8-byte aligned private memory that is never freed, or NULL. */
	void *(*allocate)(void *context, size_t size);
	void *context;
};

struct kp_index_table;
struct kp_transient_thread;

#define KP_MAX_GENERATIONS 16U

/* Private to generations.c. */
struct kp_generation_ring {
	_Atomic uint32_t current; /* its position plus 1, or 0 */
	_Atomic uint32_t writer_counts[KP_MAX_GENERATIONS];
	_Atomic uint32_t is_rotating; /* a try-lock for writing the members below */
	uint32_t count;
	uint32_t scanned_bytes; /* no unknown generation lies before this offset */
	kp_ref refs[KP_MAX_GENERATIONS];
};

struct kp_recorder {
	struct kp_port port;
	struct kp_segment *segment; /* valid for the header; use kp_record_at for records */
	uint32_t limit;
	_Atomic(struct kp_index_table *) index;
	_Atomic uint32_t bytes_of_kind[KP_RECORD_KINDS];
	struct kp_generation_ring generations;
	/* Private to threads.c. */
	_Atomic kp_ref other_threads;
	_Atomic uint32_t thread_serial;
	_Atomic uint32_t has_requested_thread_cache;
	_Atomic(struct kp_transient_thread *) thread_cache;
};

struct kp_sample {
	const kp_location *stack; /* innermost first */
	size_t depth;             /* at least 1 */
	bool stack_is_whole;
	enum kp_activity activity;
	uint16_t cpu;
	kp_ref metric;
	kp_ref thread;
	uint64_t amount;
	uint64_t samples; /* 0 for a weight that was measured rather than sampled */
};

/*
 * Lays out an empty segment that may grow to `limit` bytes, switched off. The caller fills in the
 * header's `process`, `event` and `machine`, and then calls kp_recorder_publish.
 */
bool kp_recorder_init(struct kp_recorder *recorder, const struct kp_port *port, uint32_t limit);

/*
 * Resumes another recorder's segment, and indexes its records again. Only one of a segment's
 * recorders may record samples at a time.
 */
bool kp_recorder_resume(struct kp_recorder *recorder, const struct kp_port *port, uint32_t limit);

/* Makes readers accept the segment. */
void kp_recorder_publish(struct kp_recorder *recorder);

/* These return 0 if the segment is full. An object or metric that is added again keeps its ref. */
kp_ref kp_add_object(struct kp_recorder *recorder, const struct kp_object_identity *identity,
		     const char *path);
kp_ref kp_add_metric(struct kp_recorder *recorder, const struct kp_event *event);

/* Returns a handle for this recorder's samples, which need not be a record's ref; or 0. */
kp_ref kp_add_thread(struct kp_recorder *recorder, uint64_t tid, const char *name);

void kp_rename_thread(struct kp_recorder *recorder, kp_ref thread, const char *name);

/* Adds to the CPU's histogram and the thread's stacks. Returns false if the sample was lost. */
bool kp_record_sample(struct kp_recorder *recorder, const struct kp_sample *sample);

/* Counts one call with an atomic add. Returns the arc's record, or 0 if the call was lost. */
kp_ref kp_record_call(struct kp_recorder *recorder, kp_location caller, kp_location callee);

/* `cpu` may be KP_NO_CPU. */
void kp_record_statistic(struct kp_recorder *recorder, uint16_t cpu, enum kp_statistic statistic,
			 uint64_t increment);

#endif
