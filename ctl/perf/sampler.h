/* Opens sampling perf events and parses their samples. */
#pragma once

#include "ctl/perf/ring_buffers.h"
#include "include/segment.h"
#include "lib/unwind/unwind.h"

enum kp_perf_scope : uint8_t {
	KP_SCOPE_THREADS,     /* current and future threads of a process */
	KP_SCOPE_DESCENDANTS, /* its child processes too */
	KP_SCOPE_KERNEL,
};

struct kp_perf_event_set {
	struct perf_event_attr attributes;
	struct pollfd *events;
	size_t count;
};

/*
 * The zero value is closed. Both sets are inherited by new threads. They are separate so that the
 * sampling events can be replaced at any time without losing a fork, exec or mmap record.
 */
struct kp_perf_sampler {
	struct kp_ring_set rings;
	struct kp_perf_event_set tracking;
	struct kp_perf_event_set sampling;
};

/* The period of a clock `event` at its full rate. */
uint64_t kp_get_clock_period(const struct kp_event *event);

/*
 * Sets the attributes for `event`, and opens the ring buffers once. Returns 0 or a negative errno.
 */
[[nodiscard]] int kp_perf_sampler_configure(struct kp_perf_sampler *sampler,
					    const struct kp_event *event, enum kp_perf_scope scope);

/* Applies to the clock events that are opened from now on. */
void kp_perf_sampler_set_period(struct kp_perf_sampler *sampler, uint64_t period_ns);

/*
 * Opens one event of `set` per CPU for `tid`, or for all tasks if it is -1. Returns 0 or a negative
 * errno.
 */
[[nodiscard]] int kp_perf_sampler_add(struct kp_perf_sampler *sampler,
				      struct kp_perf_event_set *set, pid_t tid,
				      bool enable_on_exec);

/* Closes the events whose threads, including those that inherited them, have exited. */
void kp_perf_sampler_prune(struct kp_perf_sampler *sampler);

/* Closes the sampling events. Unread records stay in the ring buffers. */
void kp_perf_sampler_stop(struct kp_perf_sampler *sampler);
void kp_perf_sampler_close(struct kp_perf_sampler *sampler);

struct kp_perf_sample {
	struct kp_sample_id sample_id;
	uint64_t period;
	bool in_kernel;
	const uint64_t *callchain; /* KP_SCOPE_KERNEL only; includes PERF_CONTEXT_* markers */
	size_t callchain_length;
	struct kp_unwind_registers registers; /* other scopes: user-mode state */
	const char *stack;
	size_t stack_size;
};

/* Returns false if `record` is truncated. `sample` points into `record`. */
[[nodiscard]] bool kp_perf_sampler_parse(const struct kp_perf_sampler *sampler,
					 const struct perf_event_header *record,
					 struct kp_perf_sample *sample);

/*
 * The number of samples that `record` reports as lost, by a full buffer or by throttling. Pass it
 * every record that is not a sample.
 */
uint64_t kp_count_lost_samples(const struct kp_perf_sampler *sampler, struct kp_ring_buffer *ring,
			       const struct perf_event_header *record);
