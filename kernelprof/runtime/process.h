/* The process's segment and the state that refers to it. A forked child creates its own. */
#pragma once

#include "kernelprof/counting/rows.h"
#include "kernelprof/counting/trace_rings.h"
#include "kernelprof/runtime/runtime.h"
#include "kernelprof/sampling/sampler.h"
#include "lib/shm/segment_file.h"

struct kp_process_state {
	struct kp_recorder recorder;
	struct kp_segment_name name;
	/* Holds the tables that lead an entry stub to a counter, so every fork clears them. */
	struct kp_arena wipe_on_fork_arena;
	const volatile bool *is_unforked; /* in wipe_on_fork_arena */
	struct kp_process_rows rows;
	struct kp_process_rings rings;
	struct kp_process_sampling sampling;
	_Atomic bool is_resetting;
	struct kp_segment_file file;
};

struct kp_process_origin {
	uint32_t parent_pid;
	uint64_t start_ticks; /* 0: read the origin from /proc */
	uint64_t pid_namespace;
};

/* The initial control state of a segment. */
struct kp_process_options {
	enum kp_mode mode;
	bool has_parked_sites;
	bool is_tracing;
	bool is_debugging;
	bool is_cycle_counter_disabled;
	bool is_forked;
	uint64_t full_rate_until_ns; /* if is_forked */
	struct kp_event event;
	struct kp_process_origin origin;
};

extern _Atomic(struct kp_process_state *) kp_active_process;
/* The PID namespace at exec, before any fork. */
extern uint64_t kp_initial_pid_namespace;

/* Returns nullptr if the process is not being profiled. */
static inline struct kp_process_state *kp_get_process(void)
{
	return atomic_load_explicit(&kp_active_process, memory_order_acquire);
}

/* Creates and activates a segment. If even an anonymous one fails, disables recording. */
[[nodiscard]] struct kp_process_state *kp_start_process(const struct kp_process_options *options);
/* Makes the entry stubs return at once, and kp_get_process return nullptr. */
void kp_disable_recording(void);
