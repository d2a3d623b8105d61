/*
 * The profile: the one model behind every file format and every view.
 *
 * It is a set of tables whose rows refer to each other by id. Read them directly, as in
 * profile->bins.at[id]; add to them only through the functions below, which find the row that has
 * the same key and add to it. In each row the key comes first. An id is never KP_NONE unless its
 * comment says so, a string is never nullptr, and a row refers only to earlier rows of its own
 * table.
 *
 * Bins and stacks each hold all the weight, split by CPU and by thread. The profiler's own time and
 * unsampled time are in both, as locations like any other, so a plain sum is the total.
 *
 * Functions in gmon/ that take `error_message` return 0, or a negative errno with *error_message
 * set to a string in static storage that can follow "FILE: ".
 */
#pragma once

#include "include/segment.h"
#include "lib/base/string_set.h"
#include "lib/base/table.h"

/* Every profile starts with these objects, and with one location in each that has the same id. */
enum {
	KP_ID_UNKNOWN,   /* "[unknown]": in no loaded object; also the caller that is not known */
	KP_ID_PROFILER,  /* "[profiler]" */
	KP_ID_UNSAMPLED, /* "[unsampled]": CPU time that no sample accounts for */
	KP_PSEUDO_OBJECTS,
};

enum kp_object_flag {
	KP_OBJECT_INSTRUMENTED = 1, /* some of it was compiled with -pg */
	KP_OBJECT_HAS_NAMES = 2,    /* its locations' functions were looked up */
	KP_OBJECT_HAS_LINES = 4,    /* and their source lines */
	KP_OBJECT_UNTRUSTED = 8,    /* root took its path from another user's file */
};

struct kp_object {
	const char *key; /* the build ID in hex, or else made of size, time and path */
	const char *path;
	struct kp_object_identity identity;
	uint32_t flags; /* a set of enum kp_object_flag */
};

static inline bool kp_is_kernel_object(const struct kp_object *object)
{
	return object->identity.kind == KP_OBJECT_KERNEL ||
	       object->identity.kind == KP_OBJECT_MODULE;
}

enum kp_function_flag {
	KP_FUNCTION_INSTRUMENTED = 1, /* it calls the entry stub, so no arc means no call */
};

/* A symbol. Profiles have these once ctl/ has looked up their names. */
struct kp_function {
	uint64_t start;
	const char *name; /* as in the symbol table, not demangled */
	kp_id object;
	/* End of key. */
	uint32_t flags; /* enum kp_function_flag */
	uint64_t end;
	const char *file; /* where it is defined, or "" */
	uint32_t line;
};

/* A source position. All of it is key. */
struct kp_line {
	const char *file;
	const char *function; /* whose source this is, perhaps an inlined one; not demangled */
	uint32_t number;
	kp_id inlined_at; /* the line that the function was inlined into, or KP_NONE */
};

/* An address in an object. Return addresses are minus 1, so they lie inside the caller. */
struct kp_profile_location {
	uint64_t address; /* link-time; 0 in the pseudo-objects */
	kp_id object;
	/* End of key. The symbolizer stores these directly. */
	kp_id function; /* or KP_NONE */
	kp_id line;     /* the innermost, or KP_NONE */
};

struct kp_metric {
	const char *name; /* "cpu", "wall", or the event's name */
	uint32_t unit;    /* enum kp_unit */
};

/* One segment: a process has a row for each exec, and one for a wall-time collector beside it. */
struct kp_process {
	uint64_t start_ticks;
	uint64_t started_realtime_ns;
	const char *name;
	uint32_t pid; /* 0 for a kernel, and where processes were collapsed */
	uint32_t exec_count;
	uint32_t writer;  /* enum kp_writer */
	int32_t rank;     /* or -1 */
	kp_id executable; /* an object; KP_ID_UNKNOWN if there is none */
	/* End of key. */
	kp_id metric; /* the last that it sampled, or KP_NONE */
	const char *host;
	uint32_t parent_pid;
	uint32_t is_descendant;
	uint32_t machine; /* ELF e_machine */
	uint32_t mode;    /* enum kp_mode */
	uint32_t source;  /* enum kp_source */
	uint32_t rate;    /* in Hz, or 0 if it sampled by period */
	uint64_t period;
	int32_t perf_error; /* as in struct kp_segment */
	int32_t timer_error;
	uint32_t finished;
	uint32_t crashed_tid;
	uint64_t window_start_ns; /* real time */
	uint64_t window_end_ns;
	uint64_t cpu_ns;    /* by the kernel's clock, in the window, whether on or off */
	uint64_t instances; /* how many processes were collapsed into this row; otherwise 1 */
};

/* Tid 0 stands for no thread in particular. */
struct kp_thread {
	uint64_t tid;
	const char *group; /* for tid 0 the name, which distinguishes such rows; otherwise "" */
	kp_id process;
	/* End of key. */
	const char *name;
};

struct kp_weight {
	uint64_t value; /* in the metric's unit */
	uint64_t samples;
};

static inline uint64_t kp_add_saturating(uint64_t a, uint64_t b)
{
	return a + b < a ? UINT64_MAX : a + b;
}

struct kp_bin {
	kp_id metric;
	kp_id process;
	kp_id location;
	uint32_t cpu;      /* or KP_NO_CPU */
	uint32_t activity; /* enum kp_activity */
	/* End of key. */
	struct kp_weight weight;
};

/* Counted calls. Sampled arcs are not here: they are in the stacks. */
struct kp_arc {
	kp_id process;
	kp_id caller; /* locations */
	kp_id callee;
	/* End of key. */
	uint64_t calls;
};

/* A node in the tree of all stacks, at most KP_MAX_STACK_DEPTH deep. All of it is key. */
struct kp_frame {
	kp_id location;
	kp_id caller; /* an earlier frame, or KP_NONE */
};

struct kp_stack {
	kp_id metric;
	kp_id thread;
	kp_id leaf; /* a frame */
	/* End of key. */
	struct kp_weight weight;
};

struct kp_cpu {
	kp_id process;
	uint32_t cpu; /* or KP_NO_CPU */
	/* End of key. */
	uint64_t statistics[KP_STATISTICS];
};

/* A function entry from the flight recorder. Each thread's come oldest first. */
struct kp_traced_call {
	uint64_t number; /* counts the thread's entries; a jump is a gap */
	kp_id thread;
	/* End of key. */
	kp_id caller; /* locations */
	kp_id callee;
	uint64_t time_ns; /* CLOCK_MONOTONIC */
	uint64_t stack_pointer;
	uint64_t arguments[KP_TRACE_ARGUMENTS];
};

/* Data that a selection could not split, or that gmon.out does not store. */
enum kp_omission {
	KP_OMITS_CALLS = 1,
	KP_OMITS_STACKS = 2, /* each stack is a single frame, made from a bin */
	KP_OMITS_CPUS = 4,   /* each bin has KP_NO_CPU */
};

struct kp_profile {
	KP_TABLE(struct kp_object) objects;
	KP_TABLE(struct kp_function) functions;
	KP_TABLE(struct kp_line) lines;
	KP_TABLE(struct kp_profile_location) locations;
	KP_TABLE(struct kp_metric) metrics;
	KP_TABLE(struct kp_process) processes;
	KP_TABLE(struct kp_thread) threads;
	KP_TABLE(struct kp_bin) bins;
	KP_TABLE(struct kp_arc) arcs;
	KP_TABLE(struct kp_frame) frames;
	KP_TABLE(struct kp_stack) stacks;
	KP_TABLE(struct kp_cpu) cpus;
	KP_TABLE(struct kp_traced_call) trace;
	struct kp_string_set strings;
	uint32_t omissions; /* enum kp_omission */
	/*
	 * An add failed to allocate and returned KP_NONE. Later adds do nothing, and writers fail.
	 */
	bool out_of_memory;
};

void kp_profile_init(struct kp_profile *profile);

/* Accepts a zeroed profile, and leaves `profile` zeroed. */
void kp_profile_release(struct kp_profile *profile);

/*
 * Each returns the id of the row with that key. Strings are copied, and nullptr is treated as "".
 * Weights, calls and statistics are added to those that are there.
 */
kp_id kp_profile_add_object(struct kp_profile *profile, const struct kp_object_identity *identity,
			    const char *path);
kp_id kp_profile_add_function(struct kp_profile *profile, const struct kp_function *function);
kp_id kp_profile_add_line(struct kp_profile *profile, const struct kp_line *line);
kp_id kp_profile_add_location(struct kp_profile *profile, kp_id object, uint64_t address);
kp_id kp_profile_add_metric(struct kp_profile *profile, const char *name, enum kp_unit unit);
kp_id kp_profile_add_process(struct kp_profile *profile, const struct kp_process *process);
kp_id kp_profile_add_thread(struct kp_profile *profile, kp_id process, uint64_t tid,
			    const char *name);
kp_id kp_profile_add_bin(struct kp_profile *profile, const struct kp_bin *bin);
kp_id kp_profile_add_arc(struct kp_profile *profile, const struct kp_arc *arc);
kp_id kp_profile_add_frame(struct kp_profile *profile, kp_id caller, kp_id location);
kp_id kp_profile_add_stack(struct kp_profile *profile, const struct kp_stack *stack);
kp_id kp_profile_add_cpu(struct kp_profile *profile, const struct kp_cpu *cpu);
kp_id kp_profile_add_traced_call(struct kp_profile *profile, const struct kp_traced_call *call);

/* For weight that has no callers: adds the bin, and a stack of one frame for no thread. */
void kp_profile_add_stackless_bin(struct kp_profile *profile, const struct kp_bin *bin);

/* Returns a copy that lives as long as the profile. Equal strings give the same pointer. */
const char *kp_profile_string(struct kp_profile *profile, const char *text);

/* The default metric: the last one sampled that has weight. KP_NONE if there is none. */
kp_id kp_profile_get_main_metric(const struct kp_profile *profile);

/* The executable of the first process, after its last exec; or KP_ID_UNKNOWN. */
kp_id kp_profile_get_main_object(const struct kp_profile *profile);

struct kp_weight kp_profile_get_total(const struct kp_profile *profile, kp_id metric);
uint64_t kp_profile_get_statistic(const struct kp_profile *profile, enum kp_statistic statistic);

bool kp_profile_has_kernel_addresses(const struct kp_profile *profile);

/* Whether it holds a trace or kernel addresses, which only the file's owner may read. */
bool kp_profile_is_private(const struct kp_profile *profile);
