/* Computes how a trace's calls nest. Only entries are recorded, so returns are inferred. */
#pragma once

#include "gmon/snapshot/trace_reader.h"

/* The symbol information of a location. */
struct kp_trace_function {
	uint64_t id;     /* equal for all locations in one function; 0 if it is unknown */
	uint64_t object; /* equal for all locations in one object */
	bool is_in_vdso;
};

/* The caller fills in the functions, and kp_trace_compute_depths the depth. */
struct kp_trace_nesting {
	struct kp_trace_function caller;
	struct kp_trace_function callee;
	int64_t depth;
};

size_t kp_trace_nest_scratch_bytes(size_t count);

/* Depths are relative, and may be negative. `scratch` is zeroed, and aligned to 8 bytes. */
void kp_trace_compute_depths(const struct kp_trace *trace, struct kp_trace_nesting *nestings,
			     void *scratch);

/* Returns where the last `requested` of `count` calls start, and gives their shallowest depth 0. */
size_t kp_trace_keep_last(struct kp_trace_nesting *nestings, size_t count, size_t requested);
