/*
 * Detects profiles that other processes write to the run's output paths while the command runs: a
 * program that has cleared its environment does, and so does another `kgmonctl run`.
 */
#pragma once

#include "gmon/format/output_path.h"
#include "gmon/model/profile.h"

struct kp_run_output {
	struct kp_output_name name;
	uint64_t initial_mtime_ns[2]; /* by enum kernelprof_format; 0 if the file did not exist */
};

/* Call before the command starts. */
void kp_record_output_mtimes(struct kp_run_output *output);

/* Stores the file's path, and returns whether the file was written since that call. */
bool kp_is_output_modified(const struct kp_run_output *output, enum kernelprof_format format,
			   char path[PATH_MAX]);

/* Appends ".PID" to the files of a process that is not in `profile`, with a warning. */
void kp_rename_conflicting_outputs(const struct kp_run_output *output,
				   const struct kp_profile *profile);
