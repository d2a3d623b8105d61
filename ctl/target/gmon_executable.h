/* A gmon.out describes one executable, but a profile may contain several. */
#pragma once

#include "ctl/target/target.h"
#include "gmon/format/gmon_out.h"

/*
 * Skips wrappers such as shells, env, timeout and mpirun. Selects the executable built with -pg,
 * or else the one with the most samples. Prefers `command` whenever that qualifies.
 */
kp_id kp_select_gmon_executable(const struct kp_profile *profile, kp_id command);

/* Snapshot flags for a profile that is only written as gmon.out. */
#define KP_SNAPSHOT_GMON_ONLY (KP_SNAPSHOT_FOR_GMON | KP_SNAPSHOT_NO_TRACE)

/* Returns the file for gprof to read with the gmon.out, which the caller frees, or nullptr if that
 * build is missing. Warns of that, and of other builds that the gmon.out omits. */
char *kp_find_gprof_executable(const struct kp_profile *profile, kp_id executable);

/* kp_gmon_write, with the executable parsed as its owner. options->object must be set. */
int kp_save_gmon(const struct kp_profile *profile, const struct kp_gmon_options *options,
		 const char *path, const char **error_message);

/*
 * kp_save_gmon for a source: sets options->object, and reads a running target's executable unless
 * options->elf_path is set. `target` is nullptr for a file.
 */
int kp_save_source_gmon(const struct kp_profile *profile, const struct kp_target *target,
			struct kp_gmon_options *options, const char *path,
			const char **error_message);
