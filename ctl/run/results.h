/* The output of a run: gmon.kprof and gmon.out. */
#pragma once

#include "ctl/base/error.h"
#include "ctl/run/output_conflicts.h"

/* A path is empty if that file was not written. */
struct kp_results {
	char kprof[PATH_MAX];
	char gmon[PATH_MAX];
	const char *executable; /* of gmon.out; points into the profile */
};

/* Creates the output directory and its ancestors, and checks that it is writable. */
[[nodiscard]] bool kp_prepare_results(struct kp_run_output *output, struct kp_error *error);

/*
 * Adds to the process `pid`, as unsampled, the part of `cpu_ns` that the profile lacks. `cpu_ns`
 * is the kernel's total, which includes the time before each runtime started and after it stopped.
 */
void kp_account_run_cpu_time(struct kp_profile *profile, uint32_t pid, uint64_t cpu_ns);

/*
 * Symbolizes and writes the profile. gmon.out is for the executable of output->name.pid, unless
 * that is a wrapper. A write error is logged, and the file goes to a temporary directory instead.
 * Returns whether gmon.kprof was written to either.
 */
bool kp_save_results(struct kp_profile *profile, const struct kp_run_output *output,
		     struct kp_results *results);

/* Returns the path of a new temporary directory, which the caller frees, or nullptr. */
char *kp_make_temporary_directory(void);
