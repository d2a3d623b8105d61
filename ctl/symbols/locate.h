/*
 * Finds the files of the profiled build. Each function returns nullptr rather than another build.
 */
#pragma once

#include <sys/types.h>

#include "ctl/symbols/binary.h"
#include "gmon/model/profile.h"

struct kp_preopened_file {
	const struct kp_object *object;
	char *path; /* by which root opened it */
	int fd;
};

/* The profile's processes that are still running, whose files are accessible through /proc. */
struct kp_running_processes {
	const struct kp_profile *profile;
	bool is_known;  /* the rest is filled in at its first use */
	uint32_t *pids; /* to be freed */
	size_t count;
	struct kp_preopened_file *files; /* only in a worker, which never frees them */
	size_t file_count;
};

/*
 * For a worker that is about to drop privileges. Opens, without reading them, the files at the
 * object's path that `uid` owns or that a running process of `uid` has mapped.
 */
void kp_preopen_object(const struct kp_object *object, uid_t uid,
		       struct kp_running_processes *processes);

struct kp_binary *kp_open_object(const struct kp_object *object,
				 struct kp_running_processes *processes);

/* By build ID, in the debug directories. */
struct kp_binary *kp_open_debug_file(const struct kp_object *object);

/* The debug file that the object's own `file` names. */
struct kp_binary *kp_follow_debug_link(const struct kp_object *object,
				       const struct kp_binary *file);
