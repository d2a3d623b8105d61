/* Resolves a TARGET operand. */
#pragma once

#include "ctl/target/target.h"

/* Opens a PID, a program name or "kernel". nullptr selects the caller's only profiled process. */
[[nodiscard]] struct kp_target *kp_target_open(const char *text, enum kp_target_requirement need,
					       struct kp_error *error);

/*
 * Stores the caller's only profiled process, or nullptr. Fails if several match. `is_exhaustive`
 * includes exited processes and those with segments in other directories, which is slower.
 */
[[nodiscard]] bool kp_find_default_target(enum kp_target_requirement need, bool is_exhaustive,
					  struct kp_target **target, struct kp_error *error);
