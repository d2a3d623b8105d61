/* kgmonctl clean: removes the segments of exited processes. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ctl/base/log.h"
#include "ctl/cli/exit.h"
#include "ctl/cli/source_options.h"
#include "ctl/proc/process.h"
#include "lib/base/string_builder.h"

struct cleanup_state {
	const char *directory;
	int directory_fd;
	size_t removed_count;
	bool has_failed;
};

/* A segment from before an exec, or of a stopped collector, belongs to a running process. */
static bool is_in_use(const struct cleanup_state *cleanup, const struct kp_segment_name *name)
{
	struct kp_process_info process;

	return kp_run_is_collecting(cleanup->directory, name->run) ||
	       (name->pid && kp_read_process_info((pid_t)name->pid, &process) &&
		process.start_ticks == name->start_ticks);
}

static bool is_removable(const struct cleanup_state *cleanup, const char *file)
{
	struct stat status;

	if (fstatat(cleanup->directory_fd, file, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
	    (geteuid() && status.st_uid != geteuid()) || S_ISDIR(status.st_mode))
		return false;
	return !S_ISREG(status.st_mode) || kp_is_stale_file(cleanup->directory_fd, file);
}

static void remove_file(struct cleanup_state *cleanup, const char *file, bool is_segment)
{
	if (unlinkat(cleanup->directory_fd, file, 0) == 0) {
		cleanup->removed_count += is_segment;
	} else if (errno != ENOENT) {
		kp_warn("cannot remove %s: %m", file);
		cleanup->has_failed = true;
	}
}

static void clean_entry(struct cleanup_state *cleanup, const char *file)
{
	struct kp_segment_name name;
	const bool is_segment = kp_parse_segment_name(file, &name);

	if ((is_segment ? is_in_use(cleanup, &name)
			: !kp_skip_prefix(file, KP_RUN_MARKER_PREFIX)) ||
	    !is_removable(cleanup, file))
		return;
	remove_file(cleanup, file, is_segment);
}

static void clean_directory(struct cleanup_state *cleanup, bool is_optional)
{
	DIR *directory = opendir(cleanup->directory);

	if (!directory && is_optional)
		return;
	if (!directory)
		kp_fail("cannot read %s: %m; check KERNELPROF_DIR", cleanup->directory);
	cleanup->directory_fd = dirfd(directory);
	if (cleanup->directory_fd < 0)
		kp_fail("cannot get the descriptor of %s: %m", cleanup->directory);
	for (const struct dirent *entry; (entry = readdir(directory));)
		clean_entry(cleanup, entry->d_name);
	closedir(directory);
}

static void clean_directories(struct cleanup_state *cleanup)
{
	const struct kp_segment_directories directories = kp_get_search_directories();

	for (size_t i = 0; i < directories.count; i++) {
		cleanup->directory = directories.paths[i];
		clean_directory(cleanup, directories.count > 1);
	}
}

static void clean_target(struct cleanup_state *cleanup, const char *text)
{
	struct kp_target *target = kp_require_target(text, KP_NEED_DATA);

	if (kp_target_get_writer(target))
		kp_fail("%s is still being profiled; `kgmonctl reset %s` starts a new window",
			kp_format_target(target).text, kp_format_target_operand(target).text);
	for (size_t i = 0; i < target->segment_count; i++)
		remove_file(cleanup, target->segments[i].path, true);
	kp_target_close(target);
}

static int run_clean(const struct kp_arguments *arguments)
{
	struct cleanup_state cleanup = { .directory_fd = AT_FDCWD };

	if (arguments->count)
		clean_target(&cleanup, arguments->operands[0]);
	else
		clean_directories(&cleanup);
	kp_warn("removed %zu dead segment%s", cleanup.removed_count,
		cleanup.removed_count == 1 ? "" : "s");
	return cleanup.has_failed ? KP_EXIT_FAILED : KP_EXIT_DONE;
}

KP_COMMAND(clean) = {
	.name = "clean",
	.operands = "[TARGET]",
	.max_operands = 1,
	.summary = "remove the profiles of exited processes",
	.details = "Root removes every user's. To keep one, run `kgmonctl dump PID` first.\n",
	.group = KP_GROUP_MANAGE,
	.run = run_clean,
};
