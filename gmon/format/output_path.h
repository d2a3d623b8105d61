/* The default names of gmon.out and .kprof files. */
#pragma once

#include <limits.h>

#include "include/kernelprof.h"

struct kp_output_name {
	const char *directory;   /* nullptr for the current one */
	const char *gmon_prefix; /* GMON_OUT_PREFIX, or nullptr */
	uint32_t pid;
	int32_t rank; /* or -1 */
	bool is_descendant;
};

/*
 * gmon.out and gmon.kprof; then .rankN for a rank, and .PID for a descendant. With a prefix they
 * are PREFIX.PID, as in glibc, and PREFIX-kprof.PID, which
 * `gprof app PREFIX.*` does not pick up. Returns false if the path does not fit.
 */
bool kp_format_output_path(char path[PATH_MAX], const struct kp_output_name *name,
			   enum kernelprof_format format);
