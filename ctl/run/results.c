#include "ctl/run/results.h"

#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ctl/base/log.h"
#include "ctl/base/memory.h"
#include "ctl/symbols/symbols.h"
#include "ctl/target/gmon_executable.h"
#include "ctl/target/source.h"
#include "gmon/format/kprof.h"
#include "lib/base/atomic_file.h"
#include "lib/base/procfs.h"

bool kp_prepare_results(struct kp_run_output *output, struct kp_error *error)
{
	char path[PATH_MAX], directory[PATH_MAX + 1];

	if (!kp_format_output_path(path, &output->name, KERNELPROF_KPROF))
		return kp_error_set(
			error,
			"the output directory's path is too long; choose another with -o DIR");
	kp_create_parent_directories(path);
	snprintf(directory, sizeof directory, "%s/", dirname(path));
	if (eaccess(directory, W_OK | X_OK) != 0)
		return kp_error_set(
			error,
			"cannot write the profile in %s: %m; choose another directory with -o DIR",
			directory);
	kp_record_output_mtimes(output);
	return true;
}

/* Returns the row of the last program that `pid` executed, or else the first row. */
static kp_id find_last_exec(const struct kp_profile *profile, uint32_t pid)
{
	kp_id last = KP_NONE;

	for (kp_id id = 0; id < profile->processes.count; id++) {
		const struct kp_process *process = &profile->processes.at[id];

		if (process->pid == pid && process->writer != KP_WRITER_WALL &&
		    (last == KP_NONE || process->started_realtime_ns >=
						profile->processes.at[last].started_realtime_ns))
			last = id;
	}
	return last == KP_NONE ? 0 : last;
}

void kp_account_run_cpu_time(struct kp_profile *profile, uint32_t pid, uint64_t cpu_ns)
{
	if (profile->metrics.count != 1 || strcmp(profile->metrics.at[0].name, "cpu") != 0)
		return;

	const uint64_t sampled_ns = kp_profile_get_total(profile, 0).value;
	const struct kp_weight unsampled = { .value = cpu_ns - KP_MIN(cpu_ns, sampled_ns) };
	const kp_id process = find_last_exec(profile, pid);

	if (unsampled.value)
		kp_profile_add_stackless_bin(profile, &(struct kp_bin){ .process = process,
									.location = KP_ID_UNSAMPLED,
									.cpu = KP_NO_CPU,
									.weight = unsampled });
}

char *kp_make_temporary_directory(void)
{
	const char *parents[] = { getenv("TMPDIR"), P_tmpdir, "/var/tmp",
				  kp_get_primary_segment_directory() };

	for (size_t i = 0; i < KP_COUNT_OF(parents); i++) {
		if (!parents[i] || parents[i][0] != '/')
			continue;

		char *directory = kp_xasprintf("%s/kernelprof-XXXXXX", parents[i]);

		if (mkdtemp(directory))
			return directory;
		free(directory);
	}
	return nullptr;
}

struct result_writer {
	const struct kp_profile *profile;
	struct kp_gmon_options gmon;
	char *fallback_directory; /* created at the first write error */
};

static bool write_result(const struct result_writer *writer, const struct kp_output_name *name,
			 enum kernelprof_format format, char path[PATH_MAX])
{
	const char *error_message = "the path is too long";

	if (kp_format_output_path(path, name, format) &&
	    (format == KERNELPROF_KPROF
		     ? kp_kprof_write(writer->profile, path, &error_message)
		     : kp_save_gmon(writer->profile, &writer->gmon, path, &error_message)) == 0)
		return true;
	kp_warn("cannot write %s: %s", path, error_message);
	path[0] = '\0';
	return false;
}

static bool write_with_fallback(struct result_writer *writer, const struct kp_output_name *name,
				enum kernelprof_format format, char path[PATH_MAX])
{
	if (write_result(writer, name, format, path))
		return true;
	if (!writer->fallback_directory)
		writer->fallback_directory = kp_make_temporary_directory();
	if (!writer->fallback_directory ||
	    !write_result(writer,
			  &(struct kp_output_name){ .directory = writer->fallback_directory,
						    .rank = name->rank },
			  format, path))
		return false;
	kp_warn("saved it as %s instead", path);
	return true;
}

/* A static -pg program uses glibc's runtime, whose gmon.out has the calls that `profile` lacks. */
static bool should_keep_glibc_output(const struct kp_profile *profile,
				     const struct kp_run_output *output, char path[PATH_MAX])
{
	static const char glibc_header[] = "gmon\1\0\0\0\0\0\0";
	char header[sizeof glibc_header + 1] = { 0 };

	if (profile->arcs.count || !kp_is_output_modified(output, KERNELPROF_GMON, path) ||
	    kp_read_small_file(path, header, sizeof header) <= 0 ||
	    memcmp(header, glibc_header, sizeof glibc_header) != 0)
		return false;
	kp_warn("glibc's runtime counted the calls, so its %s is kept; link the program with -lkernelprof for exact counts",
		path);
	return true;
}

bool kp_save_results(struct kp_profile *profile, const struct kp_run_output *output,
		     struct kp_results *results)
{
	const struct kp_output_name *name = &output->name;
	struct result_writer writer = { .profile = profile, .gmon = KP_GMON_DEFAULTS };

	*results = (struct kp_results){ .executable = "" };
	if (!profile->processes.count)
		return false;
	kp_check_memory(kp_symbolize(nullptr, profile, KP_SYMBOLS_TO_SAVE));
	writer.gmon.object = kp_select_gmon_executable(
		profile, profile->processes.at[find_last_exec(profile, name->pid)].executable);
	results->executable = profile->objects.at[writer.gmon.object].path;

	kp_rename_conflicting_outputs(output, profile);

	const bool is_saved = write_with_fallback(&writer, name, KERNELPROF_KPROF, results->kprof);

	if (!should_keep_glibc_output(profile, output, results->gmon))
		write_with_fallback(&writer, name, KERNELPROF_GMON, results->gmon);
	if (writer.fallback_directory)
		rmdir(writer.fallback_directory); /* fails unless it is empty */
	free(writer.fallback_directory);
	return is_saved;
}
