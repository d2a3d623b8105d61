/* A source is the input of a reading command: a running or exited target, or a saved file. */
#pragma once

#include "ctl/target/target.h"

static constexpr uint64_t KP_NOT_SELECTED = UINT64_MAX;

struct kp_read_options {
	uint64_t window_ns;     /* --for, or 0 */
	uint64_t cpu;           /* --cpu, or KP_NOT_SELECTED */
	uint64_t pid;           /* --pid, or KP_NOT_SELECTED */
	const char *thread;     /* --thread: a TID or a name, or nullptr */
	const char *executable; /* --exe: the program's path, or nullptr */
};

/* Exactly one member is set. */
struct kp_profile_source {
	struct kp_target *target;
	char *path;
};

/* The profile file that `text` names, or nullptr; in a directory, gmon.kprof. Caller frees it. */
char *kp_find_saved_file(const char *text);

/* A nullptr `text` selects the only profiled process, or else ./gmon.kprof. */
[[nodiscard]] bool kp_source_open(const char *text, const struct kp_read_options *options,
				  struct kp_profile_source *source, struct kp_error *error);
void kp_source_close(struct kp_profile_source source);

[[nodiscard]] struct kp_profile *kp_source_read(struct kp_profile_source source,
						const struct kp_read_options *options,
						struct kp_error *error);

/* kp_segment_snapshot, which also records the segment's owner as that of its objects. */
int kp_read_segment(const struct kp_segment_reader *reader, struct kp_profile *profile,
		    unsigned flags, const char **error_message);

/* Reads the target's segments into one profile. `flags` are those of kp_snapshot. */
[[nodiscard]] struct kp_profile *kp_target_snapshot(const struct kp_target *target, unsigned flags,
						    struct kp_error *error);

/* The start of a private window in each of a target's segments. Zero-initialize it. */
struct kp_target_baseline {
	struct kp_baseline *segments;
	size_t segment_count;
};

/* Starts a window now, without changing the target. */
[[nodiscard]] bool kp_advance_baseline(const struct kp_target *target,
				       struct kp_target_baseline *baseline, struct kp_error *error);

/* Like kp_target_snapshot, for the window since `baseline`, which then advances. */
[[nodiscard]] struct kp_profile *kp_target_snapshot_since(const struct kp_target *target,
							  unsigned flags,
							  struct kp_target_baseline *baseline,
							  struct kp_error *error);

void kp_target_baseline_release(struct kp_target_baseline *baseline);

/*
 * Locks the target and reads the window that a reset would end. Once that is saved, call
 * kp_commit_reset; to cancel, call kp_target_unlock. A failure leaves the target unlocked.
 */
[[nodiscard]] struct kp_profile *kp_begin_reset(const struct kp_target *target, unsigned flags,
						struct kp_error *error);
void kp_commit_reset(const struct kp_target *target);

/* Whether `options` select a CPU, a thread or a PID. */
bool kp_has_selection(const struct kp_read_options *options);

/* Returns the selected part of `profile`, and takes ownership of `profile` even on failure. */
[[nodiscard]] struct kp_profile *kp_profile_apply_selection(struct kp_profile *profile,
							    const struct kp_read_options *options,
							    struct kp_error *error);

/* Fails if options->cpu is neither on this machine nor in `profile`, which may be nullptr. */
[[nodiscard]] bool kp_check_cpu(const struct kp_profile *profile,
				const struct kp_read_options *options, struct kp_error *error);

/* The profiles that this file returns are released with kp_profile_free. */
struct kp_profile *kp_profile_new(void);
void kp_profile_free(struct kp_profile *profile);

/* Exits if `result`, of a function that can only fail with ENOMEM, is not 0. */
void kp_check_memory(int result);
