#include "ctl/autostart/archive.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "ctl/base/log.h"
#include "ctl/base/memory.h"
#include "ctl/run/results.h"
#include "lib/base/atomic_file.h"
#include "lib/base/string_builder.h"

/* Runs are numbered rather than dated, because the clock can step backwards. */
#define LATEST "latest"
#define STAGING ".saving"

static int is_run_directory(const struct dirent *entry)
{
	const char *name = entry->d_name;

	return *name != '0' && !name[strspn(name, "0123456789")];
}

/* Removes only the profile's files, so a directory that contains others stays. */
static void remove_run(const char *run)
{
	const struct kp_output_name name = { .directory = run, .rank = -1 };
	char path[PATH_MAX];

	if (kp_format_output_path(path, &name, KERNELPROF_KPROF))
		unlink(path);
	if (kp_format_output_path(path, &name, KERNELPROF_GMON))
		unlink(path);
	rmdir(run);
}

/* Keeps the newest `keep` runs, and returns the highest number, or 0. */
static uint64_t prune_runs(uint64_t keep)
{
	struct dirent **runs;
	const int count = scandir(".", &runs, is_run_directory, versionsort);
	uint64_t newest = 0;

	for (int i = 0; i < count; i++) {
		newest = strtoull(runs[i]->d_name, nullptr, 10);
		if ((uint64_t)(count - i) > keep)
			remove_run(runs[i]->d_name);
		free(runs[i]);
	}
	if (count >= 0)
		free(runs);
	return newest;
}

static bool sync_directory(const char *path, struct kp_error *error)
{
	const int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	/* EINVAL and EROFS: the file system has nothing to sync. */
	const bool is_synced = fd >= 0 && (fsync(fd) == 0 || errno == EINVAL || errno == EROFS);

	if (fd >= 0)
		close(fd);
	return is_synced || kp_error_set(error, "cannot sync the directory %s: %m", path);
}

/* The first save creates the ancestors too. */
static bool sync_with_ancestors(const char *directory, struct kp_error *error)
{
	char *path = kp_xasprintf("%s/", directory);
	bool is_synced = true;

	for (char *slash; is_synced && (slash = strrchr(path, '/')); *slash = '\0') {
		slash[1] = '\0';
		is_synced = sync_directory(path, error);
	}
	free(path);
	return is_synced;
}

/*
 * The files and their directory are synced already. Each step here is durable before the next, so
 * after a power failure LATEST names a complete profile, and none was pruned for one that is lost.
 */
static bool publish_run(const char *directory, uint64_t keep, uint64_t *number,
			struct kp_error *error)
{
	char run[24];

	*number = prune_runs(UINT64_MAX) + 1;
	snprintf(run, sizeof run, "%" PRIu64, *number);
	if (rename(STAGING, run) != 0)
		return kp_error_set(error, "cannot rename the profile in %s: %m", directory);
	if (!sync_with_ancestors(directory, error))
		return false;
	if (symlink(run, STAGING) != 0 || rename(STAGING, LATEST) != 0)
		return kp_error_set(error, "cannot update %s/" LATEST ": %m", directory);
	if (!sync_directory(directory, error))
		return false;
	prune_runs(keep);
	kp_warn("saved the profile in %s/%s", directory, run);
	return true;
}

static bool move_staged_file(const char *run, enum kernelprof_format format)
{
	char source[PATH_MAX], destination[PATH_MAX];

	kp_format_output_path(source, &(struct kp_output_name){ .directory = STAGING, .rank = -1 },
			      format);
	kp_format_output_path(destination, &(struct kp_output_name){ .directory = run, .rank = -1 },
			      format);
	return rename(source, destination) == 0;
}

/* Replaces the run `*number`, or publishes a new one if that is 0 or has been pruned. */
static bool commit_run(const char *directory, uint64_t keep, uint64_t *number,
		       struct kp_error *error)
{
	char run[24];

	snprintf(run, sizeof run, "%" PRIu64, *number);
	if (*number == 0 || !move_staged_file(run, KERNELPROF_KPROF))
		return publish_run(directory, keep, number, error);
	move_staged_file(run, KERNELPROF_GMON);
	if (!sync_directory(run, error))
		return false;
	remove_run(STAGING);
	kp_warn("completed the profile in %s/%s", directory, run);
	return true;
}

static bool save_run(struct kp_profile *profile, const char *directory, const char *staging,
		     uint64_t keep, uint64_t *number, struct kp_error *error)
{
	struct kp_run_output output = { .name = { .directory = staging, .rank = -1 } };
	struct kp_results results;

	unlink(staging); /* the symbolic link of an interrupted save */
	if (!kp_prepare_results(&output, error))
		return false;

	const bool is_saved = kp_save_results(profile, &output, &results);

	if (kp_skip_prefix(results.kprof, staging) && chdir(directory) == 0)
		return commit_run(directory, keep, number, error);
	remove_run(staging);
	return is_saved || kp_error_set(error, "cannot save the profile in %s", directory);
}

bool kp_archive_profile(struct kp_profile *profile, const char *directory, uint64_t keep,
			uint64_t *number, struct kp_error *error)
{
	char *staging = kp_xasprintf("%s/" STAGING, directory);
	bool is_saved = false;

	kp_create_parent_directories(staging);

	const int lock_fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (lock_fd < 0) {
		kp_error_set(error, "cannot open %s: %m; choose another directory with -o DIR",
			     directory);
	} else {
		flock(lock_fd, LOCK_EX); /* the keeper of an earlier run may still be saving */
		is_saved = save_run(profile, directory, staging, keep, number, error);
		close(lock_fd);
	}
	/* A keeper that waits for processes must not keep the file system busy. */
	if (chdir("/") != 0)
		kp_warn("cannot change to the root directory: %m");
	free(staging);
	return is_saved;
}
