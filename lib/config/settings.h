/*
 * The one table of settings: each is an environment variable and an option of `kgmonctl run`. It
 * calls nothing in libc, which may not be ready when the runtime starts.
 */
#pragma once

#include "include/segment.h"

#define KP_MAX_RATE 50000
#define KP_MAX_PERIOD (1ULL << 40)

struct kp_settings {
	enum kp_mode start;
	struct kp_event event;
	const char *output; /* a directory, or nullptr for the one where the process started */
	const char *segment_directory;       /* where this process creates segments */
	bool has_explicit_segment_directory; /* KERNELPROF_DIR is set */
	const char *gmon_prefix;             /* GMON_OUT_PREFIX, or nullptr */
	bool debug;
	bool trace;
	bool rewrite;
	bool in_process;        /* the runtime takes the samples even where a collector could */
	uint32_t trace_entries; /* for each thread; a power of two */
	uint32_t trace_at_exit; /* how many of them to print at exit */
	uint32_t memory_limit;
	uint64_t run;     /* KERNELPROF_RUN: the `kgmonctl run` that collects this process, or 0 */
	uint64_t run_key; /* KERNELPROF_RUN_KEY: the secret of that run, or 0 */
	/* KERNELPROF_SAFE_FILTERS: how many seccomp filters `run` found never to kill. */
	uint32_t safe_filters;
	int32_t rank; /* from the MPI or Slurm launcher's variables, or -1 */
};

struct kp_setting {
	const char *variable; /* such as KERNELPROF_RATE */
	const char *option;   /* such as "rate"; nullptr for those that users do not set */
	const char *argument; /* such as "HZ"; nullptr for a switch, which `run` sets to "1" */
	const char *help;
	const char *expected; /* completes "... must be ", for error messages */
	/* Keeps a pointer to `text`. Returns false, and changes nothing, if it is invalid. */
	bool (*parse)(struct kp_settings *settings, const char *text);
};

/* Ends with an entry whose `variable` is nullptr. */
extern const struct kp_setting kp_setting_table[];

/* A perf event that the runtime knows by name. The table ends with a nullptr name. */
struct kp_named_event {
	const char *name;
	uint32_t perf_type;
	uint64_t perf_config;
};

extern const struct kp_named_event kp_named_events[];

/*
 * Takes the defaults and then the environment, which may be nullptr. Invalid values are passed to
 * `report_invalid`.
 */
void kp_settings_load(struct kp_settings *settings, char *const *environment,
		      void (*report_invalid)(const struct kp_setting *, const char *text));

#define KP_MAX_SEGMENT_DIRECTORIES 2

/* Where to look for other processes' segments: KERNELPROF_DIR, or both defaults. */
struct kp_segment_directories {
	const char *paths[KP_MAX_SEGMENT_DIRECTORIES];
	size_t count;
};

struct kp_segment_directories kp_get_segment_directories(const struct kp_settings *settings);

/*
 * Sets segment_directory for the current effective UID, unless it is explicit or a run's. Writers
 * call it before they create a segment; kp_settings_load makes no system call.
 */
void kp_update_segment_directory(struct kp_settings *settings);

/*
 * Sets all but the rate and period from cpu, timer, wall, a name in kp_named_events, rHEX, or
 * NAME@TYPE,CONFIG,CONFIG1,CONFIG2, the form in which kgmonctl passes any other event.
 */
bool kp_parse_event(const char *text, struct kp_event *event);
