/*
 * A profile aggregated by function: the input of every report and export.
 *
 * Weights are nanoseconds if `is_time`, and event counts otherwise. The functions' self weights sum
 * to `total`, as do the stacks' weights if `has_stacks`. References are indexes into the view's
 * arrays. Strings are never nullptr and are untrusted: renderers must escape them.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "gmon/model/profile.h"

#define KP_MIN_RELIABLE_SAMPLES 100
#define KP_NOTE_CALLS_OMITTED "Call counts cannot be split by CPU or thread, and are left out."

struct kp_view_object {
	const char *name;     /* the basename of `path` */
	const char *path;     /* "" for a pseudo-object such as [unsampled] */
	const char *build_id; /* in hexadecimal, or "" */
	enum kp_object_kind kind;
	struct kp_weight self;
};

enum kp_function_kind {
	KP_FUNCTION_NAMED,
	KP_FUNCTION_UNNAMED,   /* code without a symbol: libc.so.6+0x9a0, [libc.so.6], [unknown] */
	KP_FUNCTION_PROFILER,  /* [profiler] */
	KP_FUNCTION_UNSAMPLED, /* [unsampled] */
};

struct kp_view_function {
	const char *name;   /* demangled; not unique */
	const char *symbol; /* as in the symbol table */
	const char *file;   /* "" and line 0 without line information */
	uint32_t line;
	uint32_t object;
	uint64_t address; /* link-time */
	enum kp_function_kind kind;
	bool is_ambiguous; /* another function of its object has the same name */
	bool has_calls;    /* instrumented, so `calls` is exact */
	uint64_t calls;
	struct kp_weight self;
	struct kp_weight total; /* inclusive, recursion counted once; self if no stacks */
	uint64_t system;        /* the part of self.value spent in the kernel */
	uint64_t waiting;       /* the part of self.value spent off the CPU */
};

/* A caller-callee pair: counted, sampled, or both. */
struct kp_view_edge {
	uint32_t caller;
	uint32_t callee;
	uint64_t calls;           /* exact; 0 where the edge was only sampled */
	struct kp_weight sampled; /* inclusive, each stack counted once */
};

/* A call tree node. Parents precede their children, and siblings have distinct functions. */
struct kp_view_node {
	uint32_t parent; /* KP_NONE for a root */
	uint32_t function;
	struct kp_weight self; /* over all threads */
	struct kp_weight total;
	uint32_t preorder_index; /* its descendants have the indexes that follow */
	bool is_outermost;       /* no ancestor has the same function */
};

/* The weight of one thread's samples whose leaf is `node`. Sorted by thread. */
struct kp_view_stack {
	uint32_t thread;
	uint32_t node;
	struct kp_weight weight;
};

struct kp_view_process {
	const char *name;
	const char *host;
	uint32_t pid;
	int32_t rank; /* or -1 */
	struct kp_weight self;
};

struct kp_view_thread {
	const char *name;
	uint64_t tid; /* 0 for weight that is not attributed to a thread */
	uint32_t process;
	struct kp_weight self;
};

struct kp_view_line {
	uint32_t function;
	uint32_t line; /* 0, and file "", if unknown */
	const char *file;
	const char *inlined; /* the innermost function inlined here, demangled, or "" */
	struct kp_weight self;
};

struct kp_view {
	const char *title;  /* the program's name */
	const char *metric; /* "cpu", "wall" or an event's name */
	const char *source; /* for display: "perf clock at 997 Hz" */
	bool is_time;
	bool has_stacks;       /* otherwise each stack is one frame deep */
	bool has_calls;        /* some function is instrumented */
	bool has_per_call;     /* samples and calls cover the same execution */
	bool may_have_decayed; /* samples may mix the default rate and its decayed value */
	uint32_t rate;         /* as achieved, in Hz; or 0 */
	uint64_t duration_ns;  /* of the profile's window, or 0 */

	struct kp_weight total; /* includes `profiler` and `unsampled` */
	uint64_t profiler;
	uint64_t unsampled;
	uint64_t calls;
	uint64_t lost_samples;
	uint64_t lost_calls;
	uint64_t lost_stacks;

	struct kp_view_function *functions; /* by descending self weight, calls, total */
	struct kp_view_edge *edges;         /* by caller, then callee */
	struct kp_view_node *nodes;
	struct kp_view_stack *stacks;
	struct kp_view_line *lines; /* by descending weight; only with kp_view_options.lines */
	struct kp_view_object *objects;
	struct kp_view_process *processes;
	struct kp_view_thread *threads;
	const char **notes; /* warnings for every report, such as losses or missing symbols */
	size_t function_count, edge_count, node_count, stack_count, line_count;
	size_t object_count, process_count, thread_count, note_count;

	/* Mappings from the profile. */
	const struct kp_profile *profile;
	uint32_t metric_id;
	uint32_t *function_by_location; /* KP_NONE for a location that the view does not use */
	uint32_t *process_by_id;

	char **strings; /* owned by the view */
	size_t string_count;
};

/* Zero-initialized options are the defaults. */
struct kp_view_options {
	const char *metric; /* nullptr: the most recently sampled metric */
	bool lines;
};

/*
 * `profile` must be symbolized, and must outlive the view, which borrows its strings. `options` may
 * be nullptr. options->metric, if set, must exist in the profile.
 */
struct kp_view *kp_view_create(const struct kp_profile *profile,
			       const struct kp_view_options *options);
void kp_view_destroy(struct kp_view *view);

/* The functions of one stack, leaf first. Zero-initialize, reuse, and free `functions`. */
struct kp_call_path {
	uint32_t *functions;
	size_t depth;
	size_t capacity;
};

void kp_view_get_call_path(const struct kp_view *view, uint32_t node, struct kp_call_path *path);

/* Returns the metric's id, or KP_NONE. A `name` of nullptr selects the default metric. */
uint32_t kp_find_metric(const struct kp_profile *profile, const char *name);

/* Such as "perf clock" or "timer". `source` is an enum kp_source, and may be out of range. */
const char *kp_get_sample_source_name(uint32_t source);
