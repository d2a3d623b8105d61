/* A unit's saved profiles: numbered directories, and a symbolic link to the newest. */
#pragma once

#include "ctl/base/error.h"
#include "gmon/model/profile.h"

/*
 * Saves the profile under `directory`, syncs it, and then removes all but the newest `keep`. It
 * replaces the profile `*number` if that exists, and otherwise stores the next number there. Logs
 * the path. A save to the fallback directory counts as success. Changes the working directory.
 */
[[nodiscard]] bool kp_archive_profile(struct kp_profile *profile, const char *directory,
				      uint64_t keep, uint64_t *number, struct kp_error *error);
