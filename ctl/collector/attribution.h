/* Records a tracee's samples in its segment, and reconciles them with its CPU clocks. */
#pragma once

#include <sys/types.h>

#include "ctl/base/error.h"
#include "include/segment.h"

struct kp_tracee;
struct kp_tracee_thread;

struct kp_callchain {
	uint64_t *addresses; /* innermost first */
	size_t depth;
	bool is_complete;
};

struct kp_tracee_sample {
	struct kp_callchain stack;
	const char *label; /* replaces `stack` unless nullptr */
	enum kp_activity activity;
	uint16_t cpu;
	uint64_t weight;
	uint64_t sample_count;
};

struct kp_cpu_times {
	uint64_t total_ns;
	uint64_t system_ns;
};

struct kp_attribution {
	struct kp_pending_sample *pending; /* queued while the runtime may still load */
	size_t pending_count;
	uint64_t unrecorded_ns;     /* CPU time not yet added to cpu_observed_ns */
	uint64_t system_backlog_ns; /* system time not yet attributed */
	bool has_new_samples;       /* since the CPU clocks were read */
	/* For a segment that is shared with the runtime. */
	uint64_t clock_read_ns;
	uint64_t off_sample_ns;   /* the weight of samples taken while it was off */
	uint64_t exec_surplus_ns; /* accounted before an exec, but observed after it */
};

[[nodiscard]] bool kp_tracee_open_writer(struct kp_tracee *tracee, struct kp_error *error);

/* Opens the writer unless that has been tried since the last exec. Logs a failure. */
void kp_tracee_ensure_writer(struct kp_tracee *tracee);

/* Flushes the pending samples first. */
void kp_tracee_close_writer(struct kp_tracee *tracee);
/* Keeps them for the next writer. */
void kp_tracee_release_writer(struct kp_tracee *tracee);

/* Whether the tracee was recording when a sample was taken. If not, accounts for its weight. */
bool kp_admit_sample(struct kp_tracee *tracee, uint64_t time_ns, uint64_t weight, uint16_t cpu);

/* The caller has checked that the tracee was recording. */
void kp_attribute_sample(struct kp_tracee *tracee, struct kp_tracee_thread *thread,
			 const struct kp_tracee_sample *sample);

/* Records the pending samples, or discards them if the tracee has no writer. */
void kp_flush_pending_samples(struct kp_tracee *tracee);

struct kp_cpu_times kp_read_cpu_times(pid_t pid);

/* Reads the CPU clocks, and records the time that sampling cannot observe. */
void kp_account_cpu_time(struct kp_tracee *tracee);
