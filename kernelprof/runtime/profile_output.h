/* Access to the calling process's own profile. These functions require kp_run_isolated. */
#pragma once

#include "gmon/snapshot/snapshot.h"
#include "kernelprof/runtime/process.h"
#include "lib/base/atomic_file.h"

/* Updates the segment's clocks first. */
struct kp_segment_view kp_get_self_view(struct kp_process_state *process);

/* The same, after waiting for the samples that a collector has not yet written. */
struct kp_segment_view kp_get_flushed_self_view(struct kp_process_state *process);

/*
 * Writes the profile to `path`. An empty `path` is first set to the default output path. Returns 0
 * or a negative errno.
 */
[[nodiscard]] int kp_write_self_profile(const struct kp_process_state *process,
					const struct kp_profile *profile,
					enum kernelprof_format format, char path[PATH_MAX],
					const char **error_message);
