/* gmon.out for one executable, as `gprof EXECUTABLE gmon.out` expects it. */
#pragma once

#include "gmon/model/profile.h"
#include "lib/base/buffer.h"
#include "lib/elf/symbols.h"

/* For one CPU, thread or PID, pass the result of kp_profile_select. */
struct kp_gmon_options {
	kp_id object; /* KP_NONE: kp_profile_get_main_object. Sums the processes that ran it. */
	kp_id metric; /* KP_NONE: kp_profile_get_main_metric */
	/* Tried before the object's own path, such as /proc/self/exe; or nullptr. */
	const char *elf_path;
};

#define KP_GMON_DEFAULTS ((struct kp_gmon_options){ KP_NONE, KP_NONE, nullptr })

/* Appends the file's contents to the empty `file`. nullptr options are the defaults. */
int kp_gmon_encode(const struct kp_profile *profile, const struct kp_gmon_options *options,
		   struct kp_buffer *file, const char **error_message);

int kp_gmon_write(const struct kp_profile *profile, const struct kp_gmon_options *options,
		  const char *path, const char **error_message);

/*
 * Adds a gmon.out, ours or glibc's, as a process that ran `elf`, which was read from `elf_path`.
 * After a failure, release the profile.
 */
int kp_gmon_decode(struct kp_profile *profile, const struct kp_symbol_table *elf,
		   const char *elf_path, const void *bytes, size_t size,
		   const char **error_message);
