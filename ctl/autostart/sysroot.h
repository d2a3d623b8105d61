/*
 * File access below the root directory of the system being configured: "/", or that of --root.
 * Paths are absolute within the sysroot, and symbolic links cannot escape it.
 *
 * Errors are sticky, as with ferror(): the first is stored, later modifications are skipped, and
 * the caller ends a sequence of operations with kp_sysroot_check.
 */
#pragma once

#include <stddef.h>

#include "ctl/base/error.h"

struct kp_sysroot {
	char prefix[PATH_MAX]; /* empty for the host */
	bool has_failed;
	struct kp_error error;
};

/* Changes the working directory to `directory`, and sets the umask. */
[[nodiscard]] bool kp_sysroot_enter(struct kp_sysroot *sysroot, const char *directory,
				    struct kp_error *error);
[[nodiscard]] bool kp_sysroot_check(const struct kp_sysroot *sysroot, struct kp_error *error);
bool kp_sysroot_is_host(const struct kp_sysroot *sysroot);

/* Converts a host path to a sysroot path. A path outside the sysroot is returned unchanged. */
const char *kp_sysroot_strip_prefix(const struct kp_sysroot *sysroot, const char *path);

/* Like open(2). */
int kp_sysroot_open_file(const struct kp_sysroot *sysroot, const char *path, int flags);
bool kp_sysroot_exists(const struct kp_sysroot *sysroot, const char *path);

/* The caller frees the result, which is nullptr if `path` does not exist or on an error. */
char *kp_sysroot_read_file(struct kp_sysroot *sysroot, const char *path);
char *kp_sysroot_read_link(const struct kp_sysroot *sysroot, const char *path);

/* Calls `visit` with each path that matches `pattern`, in sorted order. */
void kp_sysroot_glob(const struct kp_sysroot *sysroot, const char *pattern,
		     void (*visit)(void *context, const char *path), void *context);

/* Counts `directory` and its ancestors that do not exist. */
unsigned kp_sysroot_count_missing_directories(const struct kp_sysroot *sysroot,
					      const char *directory);

/* These create missing parent directories and replace `path`. The result is world-readable. */
void kp_sysroot_write_file(struct kp_sysroot *sysroot, const char *path, const void *bytes,
			   size_t size);
void kp_sysroot_symlink(struct kp_sysroot *sysroot, const char *path, const char *target);

/* A missing file is not an error. */
void kp_sysroot_unlink(struct kp_sysroot *sysroot, const char *path);

/* Removes `directory` and its ancestors while they are empty, up to `count` in all. */
void kp_sysroot_remove_directories(const struct kp_sysroot *sysroot, const char *directory,
				   unsigned count);
