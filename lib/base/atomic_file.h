/* Files that are created or replaced atomically. */
#pragma once

#include <limits.h>

#include "lib/base/buffer.h"

struct kp_output_paths;

struct kp_output {
	int fd;                        /* write the contents here */
	struct kp_output_paths *paths; /* nullptr where it is written in place */
};

/*
 * Starts a file that will replace `path`. "-" is standard output; that, a device and a pipe are
 * written in place. A private file gets mode 0600, any other at most 0644. These return 0 or a
 * negative errno.
 */
int kp_output_open(struct kp_output *output, const char *path, bool is_private);

/* Gives the file its name and syncs both. Either of these ends the output, whatever the result. */
int kp_output_commit(struct kp_output *output);
void kp_output_abort(struct kp_output *output);

/*
 * From now on, this process syncs a file only if it replaces another. For the exit of a profiled
 * program, which fsync would delay by milliseconds; not for a caller that then deletes other files.
 */
void kp_output_skip_new_file_sync(void);

/* kp_output_open, write and kp_output_commit in one. It raises neither SIGXFSZ nor SIGPIPE. */
int kp_write_file(const char *path, const void *bytes, size_t size, bool is_private,
		  const char **error_message);

/* Creates the missing parent directories of `path`, which is modified and restored. */
void kp_create_parent_directories(char *path);
