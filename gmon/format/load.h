/* Reading a saved profile of either format. */
#pragma once

#include "gmon/model/profile.h"

#define KP_FILE_MAX_BYTES (200U << 20)

/*
 * Adds a .kprof or a gmon.out to `profile`. A gmon.out needs the `executable` that wrote it:
 * -ENOEXEC means that this is nullptr or not an ELF file, and -ESTALE that it is another build.
 * -ENOMSG means that the file is not a profile. After a failure, release the profile.
 */
int kp_profile_load(struct kp_profile *profile, const char *path, const char *executable,
		    const char **error_message);
