#include "ctl/run/output_conflicts.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "ctl/base/log.h"
#include "ctl/base/memory.h"
#include "ctl/target/source.h"
#include "gmon/format/load.h"
#include "lib/base/syscall.h"

static const enum kernelprof_format formats[] = { KERNELPROF_GMON, KERNELPROF_KPROF };

static uint64_t get_mtime_ns(const struct kp_output_name *name, enum kernelprof_format format,
			     char path[PATH_MAX])
{
	struct stat status;

	return kp_format_output_path(path, name, format) && stat(path, &status) == 0 &&
			       S_ISREG(status.st_mode)
		       ? kp_timespec_to_ns(status.st_mtim)
		       : 0;
}

void kp_record_output_mtimes(struct kp_run_output *output)
{
	char path[PATH_MAX];

	for (size_t i = 0; i < KP_COUNT_OF(formats); i++)
		output->initial_mtime_ns[formats[i]] =
			get_mtime_ns(&output->name, formats[i], path);
}

bool kp_is_output_modified(const struct kp_run_output *output, enum kernelprof_format format,
			   char path[PATH_MAX])
{
	const uint64_t mtime_ns = get_mtime_ns(&output->name, format, path);

	return mtime_ns != 0 && mtime_ns != output->initial_mtime_ns[format];
}

/* exec preserves the PID and start ticks, so this compares the runtime's start time. */
static bool contains_process(const struct kp_profile *profile, const struct kp_process *process)
{
	for (kp_id id = 0; id < profile->processes.count; id++)
		if (profile->processes.at[id].pid == process->pid &&
		    profile->processes.at[id].started_realtime_ns == process->started_realtime_ns)
			return true;
	return false;
}

/* Returns a PID that is in the file but not in `profile`, or 0. */
static uint32_t find_foreign_pid(const char *path, const struct kp_profile *profile)
{
	struct kp_profile *existing = kp_profile_new();
	const char *error_message;
	const bool is_read = kp_profile_load(existing, path, nullptr, &error_message) == 0;
	uint32_t pid = 0;

	for (kp_id id = 0; is_read && pid == 0 && id < existing->processes.count; id++)
		if (!contains_process(profile, &existing->processes.at[id]))
			pid = existing->processes.at[id].pid;
	kp_profile_free(existing);
	return pid;
}

void kp_rename_conflicting_outputs(const struct kp_run_output *output,
				   const struct kp_profile *profile)
{
	char path[PATH_MAX];
	const uint32_t pid = kp_is_output_modified(output, KERNELPROF_KPROF, path)
				     ? find_foreign_pid(path, profile)
				     : 0;

	for (size_t i = 0; pid != 0 && i < KP_COUNT_OF(formats); i++) {
		if (!kp_is_output_modified(output, formats[i], path))
			continue;

		char *new_path = kp_xasprintf("%s.%u", path, pid);

		if (rename(path, new_path) == 0 && formats[i] == KERNELPROF_KPROF)
			kp_warn("PID %u wrote a profile of its own, having cleared its environment or being under another `run`; that is now %s",
				pid, new_path);
		free(new_path);
	}
}
