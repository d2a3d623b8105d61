/* The .kprof file, which holds a whole profile. docs/formats.md describes it. */
#pragma once

#include "gmon/model/profile.h"
#include "lib/base/buffer.h"

/* Appends the file's contents to the empty `file`. */
int kp_kprof_encode(const struct kp_profile *profile, struct kp_buffer *file,
		    const char **error_message);

int kp_kprof_write(const struct kp_profile *profile, const char *path, const char **error_message);

/* Adds the file's contents to `profile`. After a failure, release the profile. */
int kp_kprof_decode(struct kp_profile *profile, const void *bytes, size_t size,
		    const char **error_message);
