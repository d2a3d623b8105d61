/*
 * The segment: all that one process image, collector or kernel has recorded.
 *
 * It is a header followed by self-describing records, stored contiguously up to `used`. Records
 * never move and are never freed, and their counters only grow. They refer to each other by offset.
 * The hash tables that find them are private to the writer, so two records may have the same key:
 * readers add them up. The one exception is the contents of a struct kp_generation_record.
 *
 * Writers are the entry stubs and sample handlers of any thread. Readers map the same memory, need
 * nothing from the writer, and trust none of it. Controllers write only the fields that are marked
 * as theirs.
 *
 * The layout is not a saved format: a runtime and a tool must have the same KP_SEGMENT_VERSION.
 */
#ifndef KP_SEGMENT_H
#define KP_SEGMENT_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "include/annotations.h"

#define KP_SEGMENT_MAGIC 0x746e656d6765736bULL /* "ksegment" */
#define KP_SEGMENT_VERSION 1
#define KP_SEGMENT_MAX_BYTES (1U << 30)

#define KP_NAME_BYTES 64
#define KP_THREAD_NAME_BYTES 16
#define KP_BUILD_ID_MAX_BYTES 32
#define KP_MAX_STACK_DEPTH 512
#define KP_TRACE_ARGUMENTS 3

/* A record's offset from the start of the segment, a multiple of 8. Zero is no record. */
typedef uint32_t kp_ref;

/*
 * An address that survives dlclose: an object in the high 27 bits and an offset from that object's
 * `start` in the rest. Return addresses are stored minus 1, so that they lie inside the calling
 * function.
 */
typedef uint64_t kp_location;

#define KP_LOCATION_OFFSET_BITS 37
#define KP_LOCATION_OFFSET_MASK ((1ULL << KP_LOCATION_OFFSET_BITS) - 1)

/* Objects that have no record. These refs lie inside the header. */
#define KP_OBJECT_UNKNOWN 0U  /* in no loaded object, such as JIT code; the offset means nothing */
#define KP_OBJECT_PROFILER 8U /* the profiler's own work */

static inline kp_location kp_location_of(kp_ref object, uint64_t offset)
{
	return (uint64_t)(object / 8) << KP_LOCATION_OFFSET_BITS |
	       (offset & KP_LOCATION_OFFSET_MASK);
}

static inline kp_ref kp_location_object(kp_location location)
{
	return (kp_ref)(location >> KP_LOCATION_OFFSET_BITS) * 8;
}

static inline uint64_t kp_location_offset(kp_location location)
{
	return location & KP_LOCATION_OFFSET_MASK;
}

/*
 * What a reader reports is value - baseline[resets % 2]. To reset, a controller stores each value
 * in the other baseline and then increments the header's `resets`, so one that dies before that has
 * changed nothing, and a reset needs no memory. Controllers exclude each other with a file lock.
 */
struct kp_counter {
	_Atomic uint64_t value;
	_Atomic uint64_t baseline[2];
};

/* ---- Control ---- */

enum kp_mode {
	KP_MODE_OFF,
	KP_MODE_ON,
	KP_MODE_PARKED,
};

/* One word, so that an entry stub decides with one comparison. Each byte has one writer. */
union kp_state {
	_Atomic uint32_t word;
	struct {
		_Atomic uint8_t mode; /* controller: enum kp_mode */
		_Atomic uint8_t
			sites_parked;    /* process: call sites are parked; no window is open */
		_Atomic uint8_t tracing; /* controller: 1 fills the trace rings while on */
	};
};

enum kp_event_kind {
	KP_EVENT_CPU,   /* CPU time from the finest clock that is allowed */
	KP_EVENT_TIMER, /* CPU time from the tick alone */
	KP_EVENT_WALL,  /* CPU time as KP_EVENT_CPU; a collector adds off-CPU time */
	KP_EVENT_PERF,  /* overflow of the perf counter below */
};

struct kp_event {
	uint32_t kind; /* enum kp_event_kind */
	uint32_t perf_type;
	uint64_t perf_config[3];
	uint64_t rate;   /* in Hz, unless there is a period; 0 is the default */
	uint64_t period; /* events or nanoseconds per sample; 0 uses `rate` */
	char name[KP_NAME_BYTES];
};

#define KP_DEFAULT_RATE 1000

static inline uint64_t kp_get_event_rate(const struct kp_event *event)
{
	return event->rate ? event->rate : KP_DEFAULT_RATE;
}

/* Only the default rate of a clock decays. */
static inline bool kp_event_rate_decays(const struct kp_event *event)
{
	return !event->rate && !event->period && event->kind != KP_EVENT_PERF;
}

/* What takes the samples. */
enum kp_source {
	KP_SOURCE_NONE,
	KP_SOURCE_TICK,
	KP_SOURCE_PERF_CLOCK,
	KP_SOURCE_PERF_COUNTER,
	KP_SOURCE_INTERRUPT, /* a bare-metal port's own timer */
};

enum kp_writer {
	KP_WRITER_RUNTIME,
	KP_WRITER_COLLECTOR, /* samples a process from outside */
	KP_WRITER_WALL,      /* adds off-CPU time beside a process's own segment */
	KP_WRITER_KERNEL,    /* samples the running Linux kernel */
	KP_WRITER_BARE_METAL,
};

/* ---- Records ---- */

enum kp_record_kind {
	KP_RECORD_PENDING, /* claimed but not yet filled in: skip it */
	KP_RECORD_OBJECT,
	KP_RECORD_METRIC,
	KP_RECORD_THREAD,
	KP_RECORD_ARC,
	KP_RECORD_ROW,
	KP_RECORD_BIN,
	KP_RECORD_FRAME,
	KP_RECORD_STACK,
	KP_RECORD_CPU,
	KP_RECORD_RING,
	KP_RECORD_SAMPLING,
	KP_RECORD_SWITCH_LOG,
	KP_RECORD_GENERATION,
	KP_RECORD_KINDS,
};

/* A record refers only to records that lie before it, so one pass reads them all. */
struct kp_record {
	_Atomic uint32_t size; /* with this header, a multiple of 8; zero ends the records */
	_Atomic uint32_t kind; /* enum kp_record_kind, stored last with release order */
};

enum kp_object_kind {
	KP_OBJECT_EXECUTABLE,
	KP_OBJECT_LIBRARY,
	KP_OBJECT_VDSO,
	KP_OBJECT_KERNEL,
	KP_OBJECT_MODULE,
};

/* Addresses are link-time addresses; adding `load_bias` gives those of its first loading. */
struct kp_object_identity {
	uint64_t start; /* the base of a location's offset */
	uint64_t text_start;
	uint64_t text_end;
	uint64_t load_bias;
	uint64_t file_size; /* with the next, distinguishes builds if there is no build ID */
	uint64_t file_mtime_ns;
	uint32_t kind; /* enum kp_object_kind */
	uint32_t build_id_size;
	uint8_t build_id[KP_BUILD_ID_MAX_BYTES];
};

struct kp_object_record {
	struct kp_record record;
	struct kp_object_identity identity;
	char path[]; /* absolute where the object is a file; ends with NUL */
};

enum kp_unit {
	KP_UNIT_NANOSECONDS,
	KP_UNIT_EVENTS,
};

/* What weights measure. Changing the event starts another metric and keeps the old samples. */
struct kp_metric_record {
	struct kp_record record;
	uint64_t unit;            /* enum kp_unit */
	char name[KP_NAME_BYTES]; /* "cpu" (also for the timer), "wall", or the event's name */
};

/* Tid 0 stands for all threads whose identity did not fit. */
struct kp_thread_record {
	struct kp_record record;
	uint64_t tid;
	char name[KP_THREAD_NAME_BYTES]; /* rewritten on renaming; may lack its NUL */
};

/* The arc's count is calls.value plus every row's counts[slot]. Baselines hold that sum. */
struct kp_arc_record {
	struct kp_record record;
	kp_location caller;
	kp_location callee; /* the last byte of the callee's call to the entry stub */
	struct kp_counter calls;
	_Atomic uint64_t slot; /* 0 until the arc is hot enough to get one */
};

/* Counters that one thread at a time increments without a lock. */
struct kp_row_record {
	struct kp_record record;
	_Atomic uint64_t counts[];
};

struct kp_weight_counters {
	struct kp_counter value; /* in the metric's unit */
	struct kp_counter samples;
};

/* The CPU of weight that belongs to none, such as off-CPU time. */
#define KP_NO_CPU 0xffffU

enum kp_activity {
	KP_ACTIVITY_USER,
	KP_ACTIVITY_SYSTEM, /* in the kernel, on behalf of this address */
	KP_ACTIVITY_OFF_CPU,
};

/* One bucket of one CPU's histogram. Buckets are a byte wide and exist from their first hit. */
struct kp_bin_record {
	struct kp_record record;
	kp_location location;
	kp_ref metric;
	uint16_t cpu;
	uint16_t activity; /* enum kp_activity */
	struct kp_weight_counters weight;
};

/* A node in the tree of all sampled stacks. */
struct kp_frame_record {
	struct kp_record record;
	kp_location location;
	uint64_t caller; /* a frame's ref, or 0 for an outermost frame */
};

struct kp_stack_record {
	struct kp_record record;
	uint64_t leaf; /* a frame's ref */
	kp_ref metric;
	kp_ref thread; /* 0 if the thread's record did not fit */
	struct kp_weight_counters weight;
};

/* A frame, or a part of a thread's identity. A node's ID is its index plus 1. */
struct kp_generation_node {
	uint64_t word;   /* a frame's location */
	uint64_t parent; /* a lower ID, or 0 */
};

/* A thread is a node that holds its TID, and two ancestors that hold its name. */
#define KP_NODES_PER_THREAD 3

enum kp_entry_flag {
	KP_ENTRY_INCLUDES_BIN = 1, /* otherwise a bin record holds the same weight */
	KP_ENTRY_THREAD_IS_NODE = 2,
};

struct kp_generation_key {
	uint32_t leaf; /* a node's ID */
	kp_ref metric;
	uint32_t thread; /* as in a stack record, or a node's ID */
	uint16_t cpu;
	uint8_t activity; /* enum kp_activity */
	uint8_t flags;    /* enum kp_entry_flag */
};

/* A stack, and perhaps its bin, so that no stack outlives its bin. Unused if its weight is 0. */
struct kp_generation_entry {
	struct kp_generation_key key;
	struct kp_weight_counters weight;
};

enum kp_generation_total {
	KP_TOTAL_STACK_SAMPLES, /* in entries that do not include their bin */
	KP_TOTAL_BIN_SAMPLES,   /* in those that do */
	KP_TOTAL_BIN_NS,        /* the weight of the latter, where it is time */
	KP_GENERATION_TOTALS,
};

/*
 * Samples that did not fit in bin, frame and stack records. The writer recycles the oldest
 * generation when it needs room, so a reader copies one and then checks that `number` is unchanged.
 * The entries are followed by the nodes and by the writer's hash index.
 *
 * The writer never stores to a baseline. Those of the entries apply only to the generation number
 * and entry count that were stored with them. The baseline of `evicted` includes the entries of
 * that time, so evicting data from before a window does not affect the window.
 */
struct kp_generation_record {
	struct kp_record record;
	_Atomic uint64_t number;      /* higher is newer; odd during recycling */
	_Atomic uint32_t entry_count; /* either count may exceed its capacity */
	_Atomic uint32_t node_count;
	_Atomic uint64_t written[KP_GENERATION_TOTALS];  /* since the record was created */
	struct kp_counter evicted[KP_GENERATION_TOTALS]; /* `written` at the last recycling */
	_Atomic uint64_t baseline_number[2];             /* controller */
	_Atomic uint64_t baseline_entry_count[2];        /* controller */
	struct kp_generation_entry entries[];
};

#define KP_NODES_PER_ENTRY 5
#define KP_INDEX_SLOTS_PER_ENTRY 10
#define KP_GENERATION_BYTES_PER_ENTRY                             \
	(sizeof(struct kp_generation_entry) +                     \
	 KP_NODES_PER_ENTRY * sizeof(struct kp_generation_node) + \
	 KP_INDEX_SLOTS_PER_ENTRY * sizeof(uint32_t))

/* `capacity` is in entries. */
static inline uint32_t kp_get_generation_size(uint32_t capacity)
{
	return (uint32_t)(sizeof(struct kp_generation_record) +
			  capacity * KP_GENERATION_BYTES_PER_ENTRY);
}

static inline uint32_t kp_get_generation_capacity(uint32_t size)
{
	return (uint32_t)((size - sizeof(struct kp_generation_record)) /
			  KP_GENERATION_BYTES_PER_ENTRY);
}

static inline struct kp_generation_node *
kp_get_generation_nodes(struct kp_generation_record *record, uint32_t capacity)
{
	return (struct kp_generation_node *)(record->entries + capacity);
}

enum kp_statistic {
	KP_STAT_USER_SAMPLES,
	KP_STAT_SYSTEM_SAMPLES,
	KP_STAT_OUT_OF_RANGE, /* samples in no loaded object */
	KP_STAT_SHORT_STACKS, /* unwinding ended before the outermost frame */
	KP_STAT_LOST_STACKS,  /* the callers did not fit; the sample itself was kept */
	KP_STAT_LOST_SAMPLES,
	KP_STAT_LOST_CALLS,
	KP_STAT_HASH_PROBES, /* while recording samples, beyond the first of each lookup */
	KP_STAT_HANDLER_NS,  /* CPU time spent taking samples */
	KP_STATISTICS,
};

struct kp_cpu_record {
	struct kp_record record;
	uint64_t cpu;
	uint64_t unused;
	struct kp_counter statistics[KP_STATISTICS];
};

/*
 * Entry number n lives at entries[n % capacity]. Its writer stores sequence = 0, the other fields,
 * and then the low 32 bits of 2n + 1. A reader that sees that number both before and after it
 * copies the entry has a consistent one.
 */
struct kp_trace_entry {
	_Atomic uint32_t sequence;
	kp_ref arc; /* the exception to the rule: it may lie after the ring */
	uint64_t cycles;
	/* At a fixed offset from the top of the frame; deeper calls have lower values. */
	uint64_t stack_pointer;
	uint64_t arguments[KP_TRACE_ARGUMENTS];
};

/*
 * A ring is reassigned to a new thread once its owner has exited and the rings have reached their
 * limit.
 */
struct kp_ring_record {
	struct kp_record record;
	_Atomic uint64_t head;  /* the number of the next entry */
	uint64_t mask;          /* capacity - 1; the capacity is a power of two */
	_Atomic uint64_t first; /* the number of the current thread's first entry */
	_Atomic uint64_t tid;
	char name[KP_THREAD_NAME_BYTES];
	struct kp_trace_entry entries[];
};

/* A CLOCK_MONOTONIC time, shifted left by 1; bit 0 is whether the segment recorded until then. */
typedef uint64_t kp_switch;

/* The first record of a segment on Linux. See lib/shm/sampling_control.h. */
struct kp_sampling_record {
	struct kp_record record;
	_Atomic uint64_t full_rate_until_ns;
	_Atomic uint64_t lease_deadline_ns;  /* controller: valid while leased_from_mode is set */
	_Atomic kp_switch controller_switch; /* the last one */
	_Atomic uint64_t acknowledged_ns;    /* collector: it has handled all that came before */
	_Atomic int32_t collector_pid;       /* collector: 0 in another PID namespace */
	_Atomic kp_ref switch_log;           /* process: created by its first own switch */
	uint32_t is_delegated; /* the runtime takes no samples; a collector writes them here */
	uint32_t padding;
	uint64_t runtime_text_start, runtime_text_end; /* for that collector: run-time addresses */
};

#define KP_SWITCH_LOG_ENTRIES 4096

/* A delegating process's own switches. Entry n is at entries[n % KP_SWITCH_LOG_ENTRIES]. */
struct kp_switch_log_record {
	struct kp_record record;
	_Atomic uint64_t count;
	_Atomic kp_switch entries[KP_SWITCH_LOG_ENTRIES];
};

/* ---- Header ---- */

struct kp_clock_reading {
	_Atomic uint64_t cycles;
	_Atomic uint64_t monotonic_ns;
};

struct kp_process_identity {
	uint32_t pid; /* as the process sees it; 0 for a kernel */
	uint32_t parent_pid;
	uint32_t exec_count;
	int32_t rank;         /* in an MPI or Slurm job, or -1 */
	uint64_t start_ticks; /* field 22 of /proc/PID/stat */
	uint64_t pid_namespace;
	uint64_t started_realtime_ns;
	uint32_t is_descendant; /* of another profiled process */
	uint32_t writer;        /* enum kp_writer */
	char name[KP_NAME_BYTES];
	char host[KP_NAME_BYTES];
};

struct kp_segment {
	_Atomic uint64_t magic; /* stored last */
	uint32_t version;
	uint32_t limit; /* the maximum of `used` */
	union kp_state state;
	_Atomic uint32_t debug;  /* controller */
	_Atomic uint32_t resets; /* controller: see struct kp_counter */
	/*
	 * Controller: odd while it writes `event`. The writer applies the event at its next tick.
	 */
	_Atomic uint32_t event_serial;
	struct kp_event event;
	_Atomic uint64_t reset_realtime_ns; /* controller: when the window began, or 0 */
	_Atomic uint32_t switches;          /* controller: how often the mode has changed */
	uint32_t machine;                   /* ELF e_machine */
	struct kp_process_identity process;

	/* The writer's status. Errors are errno values, or 0. */
	_Atomic uint32_t adopted_serial; /* the last event_serial that it acted on */
	_Atomic kp_ref metric;           /* that new samples go to */
	_Atomic kp_ref executable;
	_Atomic uint32_t source;      /* enum kp_source */
	_Atomic uint32_t source_rate; /* in Hz, or 0 if it samples by period */
	_Atomic int32_t
		perf_error; /* ENOTSUP: not tried, as a seccomp filter might kill the process */
	_Atomic int32_t timer_error;
	_Atomic int32_t patch_error; /* of patching call sites */
	_Atomic uint32_t parked_sites;
	_Atomic uint32_t trampoline_sites; /* call sites that have their own trampoline */
	_Atomic uint32_t crashed_tid;      /* known only while tracing */
	_Atomic uint32_t finished;         /* it exited cleanly */
	_Atomic uint32_t writer_pid;       /* a collector's own PID */
	_Atomic uint32_t used;
	struct kp_clock_reading first_reading, last_reading; /* calibrate trace times */

	/*
	 * The process's CPU clock as last read by it or by a controller, and the accounted part:
	 * attributed to a sample, or spent while time was not being profiled. The difference is
	 * reported as unsampled time. It can shrink, since an exited thread's remainder is
	 * attributed to the next new thread's first sample.
	 */
	struct kp_counter cpu_observed_ns;
	struct kp_counter cpu_accounted_ns;

	/* Statistics that belong to no CPU, or whose CPU record did not fit. */
	struct kp_counter statistics[KP_STATISTICS];

	/* Controller: during a lease, the mode to restore plus 1; otherwise 0. */
	_Atomic uint32_t leased_from_mode;
	/* Reading the cycle counter would kill the process, so it cannot trace. */
	_Atomic uint32_t is_cycle_counter_disabled;

	/* KERNELPROF_RUN_KEY, or 0. It authenticates the writer to the run's aggregator. */
	uint64_t run_key;
};

/* Whether a window is open: the mode is on and no call site is still parked. */
static inline bool kp_is_recording(const struct kp_segment *segment)
{
	return atomic_load(&segment->state.mode) == KP_MODE_ON &&
	       !atomic_load(&segment->state.sites_parked);
}

#define KP_FIRST_RECORD ((kp_ref)KP_ROUND_UP(sizeof(struct kp_segment), 64))

#endif
