#include "ctl/target/source.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ctl/base/log.h"
#include "ctl/base/memory.h"
#include "ctl/symbols/owner.h"
#include "ctl/target/control.h"
#include "ctl/target/resolve.h"
#include "ctl/target/window.h"
#include "gmon/format/load.h"
#include "lib/base/error.h"
#include "lib/base/parse.h"
#include "lib/base/procfs.h"
#include "lib/base/string_builder.h"
#include "lib/elf/identity.h"
#include "lib/elf/symbols.h"

#define DEFAULT_FILE "gmon.kprof"

struct kp_profile *kp_profile_new(void)
{
	struct kp_profile *profile = kp_xcalloc(1, sizeof(*profile));

	kp_profile_init(profile);
	return profile;
}

void kp_profile_free(struct kp_profile *profile)
{
	if (profile)
		kp_profile_release(profile);
	free(profile);
}

void kp_check_memory(int result)
{
	if (result != 0)
		kp_check_alloc(nullptr);
}

/* `report app` selects the process, even if its executable is in the working directory. */
static bool is_program(const char *path)
{
	char magic[sizeof("\177ELF")];

	return kp_read_small_file(path, magic, sizeof(magic)) > 0 &&
	       (strcmp(magic, "\177ELF") == 0 || kp_skip_prefix(magic, "#!"));
}

static bool looks_like_file(const char *text)
{
	return strchr(text, '/') || strstr(text, ".kprof") || kp_skip_prefix(text, "gmon");
}

char *kp_find_saved_file(const char *text)
{
	struct stat file;

	if (kp_matches_keyword(text, "kernel"))
		return nullptr;
	if (strcmp(text, "-") == 0)
		return kp_xstrdup("/dev/stdin");
	if (stat(text, &file) != 0)
		return looks_like_file(text) ? kp_xstrdup(text) : nullptr;
	if (!S_ISDIR(file.st_mode))
		return S_ISREG(file.st_mode) && is_program(text) ? nullptr : kp_xstrdup(text);

	char *path = kp_xasprintf("%s/" DEFAULT_FILE, text);

	if (access(path, F_OK) == 0 || strchr(text, '/'))
		return path;
	free(path);
	return nullptr;
}

bool kp_source_open(const char *text, const struct kp_read_options *options,
		    struct kp_profile_source *source, struct kp_error *error)
{
	const enum kp_target_requirement need = options->window_ns ? KP_NEED_PROCESS : KP_NEED_DATA;

	*source = (struct kp_profile_source){ .path = text ? kp_find_saved_file(text) : nullptr };
	if (text)
		return source->path || (source->target = kp_target_open(text, need, error));

	const bool has_file = need == KP_NEED_DATA && access(DEFAULT_FILE, F_OK) == 0;

	if (!kp_find_default_target(need, !has_file, &source->target, error))
		return false;
	if (!source->target && (has_file || options->executable))
		source->path = kp_xstrdup(has_file ? DEFAULT_FILE : "gmon.out");
	return source->target || source->path ||
	       kp_error_set(
		       error,
		       "no profiled process is running%s; start with `kgmonctl run -- COMMAND`, or name a PID",
		       need == KP_NEED_DATA ? " and there is no ./" DEFAULT_FILE : "");
}

void kp_source_close(struct kp_profile_source source)
{
	kp_target_close(source.target);
	free(source.path);
}

static bool load_file(struct kp_profile *profile, const char *path,
		      const struct kp_read_options *options, struct kp_error *error)
{
	const char *reason = "";
	struct stat status;

	if (options->window_ns)
		return kp_error_set_usage(error, "--for needs a running process, and %s is a file",
					  path);

	const int result = kp_profile_load(profile, path, options->executable, &reason);

	if (result == -ENOEXEC && !options->executable)
		return kp_error_set(
			error, "%s has no symbols; give the program that wrote it with --exe FILE",
			path);
	if (result != 0)
		return kp_error_set(error, "%s: %s", path, reason);
	if (stat(path, &status) != 0)
		return kp_error_set(error, "%s: %m", path);
	if (status.st_uid != 0)
		kp_record_object_owner(profile, 0,
				       (struct kp_credentials){ status.st_uid, status.st_gid });
	return true;
}

static int read_segment_as(const struct kp_segment_reader *reader, const struct stat *owner,
			   struct kp_profile *profile, unsigned flags, struct kp_baseline *baseline,
			   const char **error_message)
{
	const kp_id first_object = profile ? profile->objects.count : 0;
	const int error = kp_segment_snapshot(reader, profile, flags, baseline, error_message);

	if (!error && profile)
		kp_record_object_owner(profile, first_object,
				       (struct kp_credentials){ owner->st_uid, owner->st_gid });
	return error;
}

int kp_read_segment(const struct kp_segment_reader *reader, struct kp_profile *profile,
		    unsigned flags, const char **error_message)
{
	struct stat status;

	if (fstat(reader->fd, &status) != 0)
		return kp_return_errno(error_message, errno);
	return read_segment_as(reader, &status, profile, flags, nullptr, error_message);
}

/* A root collector's segment is owned by root, but the process controls the paths in it. */
static int read_target_segment(const struct kp_target *target,
			       const struct kp_target_segment *segment, struct kp_profile *profile,
			       unsigned flags, struct kp_baseline *baseline,
			       const char **error_message)
{
	char path[32];
	struct stat owner;

	snprintf(path, sizeof(path), "/proc/%d", target->pid);

	const bool uses_process_owner =
		segment->reader.owner == 0 && segment->writer != KP_WRITER_RUNTIME &&
		target->is_running && !target->is_kernel && stat(path, &owner) == 0;

	if (!uses_process_owner && fstat(segment->reader.fd, &owner) != 0)
		return kp_return_errno(error_message, errno);
	return read_segment_as(&segment->reader, &owner, profile, flags, baseline, error_message);
}

/* `profile` and `baseline` may be nullptr, as in kp_snapshot_since. */
static bool read_target_segments(const struct kp_target *target, struct kp_profile *profile,
				 unsigned flags, struct kp_target_baseline *baseline,
				 struct kp_error *error)
{
	const char *reason = "";

	while (baseline && baseline->segment_count < target->segment_count)
		*KP_APPEND(baseline->segments, baseline->segment_count) = (struct kp_baseline){ 0 };
	/* A baseline starts a window. */
	if (baseline)
		kp_target_restore_full_rate(target);
	kp_target_synchronize(target);
	for (size_t i = 0; i < target->segment_count; i++)
		if (read_target_segment(target, &target->segments[i], profile, flags,
					baseline ? &baseline->segments[i] : nullptr, &reason) != 0)
			return kp_error_set(error, "cannot read the profile of %s: %s: %s",
					    kp_format_target(target).text, target->segments[i].path,
					    reason);
	return true;
}

bool kp_advance_baseline(const struct kp_target *target, struct kp_target_baseline *baseline,
			 struct kp_error *error)
{
	return read_target_segments(target, nullptr, 0, baseline, error);
}

struct kp_profile *kp_target_snapshot_since(const struct kp_target *target, unsigned flags,
					    struct kp_target_baseline *baseline,
					    struct kp_error *error)
{
	struct kp_profile *profile = kp_profile_new();

	if (!read_target_segments(target, profile, flags, baseline, error)) {
		kp_profile_free(profile);
		return nullptr;
	}
	/* Names are looked up through /proc, where a process in a container has another PID. */
	for (kp_id id = 0; id < profile->processes.count; id++)
		profile->processes.at[id].pid = (uint32_t)target->pid;
	return profile;
}

struct kp_profile *kp_target_snapshot(const struct kp_target *target, unsigned flags,
				      struct kp_error *error)
{
	return kp_target_snapshot_since(target, flags, nullptr, error);
}

void kp_target_baseline_release(struct kp_target_baseline *baseline)
{
	for (size_t i = 0; i < baseline->segment_count; i++)
		kp_baseline_release(&baseline->segments[i]);
	free(baseline->segments);
}

struct kp_profile *kp_begin_reset(const struct kp_target *target, unsigned flags,
				  struct kp_error *error)
{
	if (!kp_target_lock(target, "reset", error))
		return nullptr;

	struct kp_profile *profile =
		kp_target_snapshot(target, flags | KP_SNAPSHOT_PREPARE_RESET, error);

	if (!profile)
		kp_target_unlock(target);
	return profile;
}

void kp_commit_reset(const struct kp_target *target)
{
	for (size_t i = 0; i < target->segment_count; i++)
		kp_reset_commit(target->segments[i].reader.segment);
	kp_target_restore_full_rate(target);
	kp_target_unlock(target);
}

static struct kp_profile *read_window(struct kp_target *target, uint64_t window_ns,
				      struct kp_error *error)
{
	struct kp_target_baseline baseline = { 0 };
	struct kp_profile *window = nullptr;

	if (kp_advance_baseline(target, &baseline, error) &&
	    kp_record_window(target, window_ns, error))
		window = kp_target_snapshot_since(target, 0, &baseline, error);
	kp_target_baseline_release(&baseline);
	return window;
}

static bool override_executable(struct kp_profile *profile, const char *path,
				struct kp_error *error)
{
	struct kp_symbol_table elf;
	kp_id id;

	/* Only a gmon.out lacks both, and it was already loaded with `path`. */
	if (!path || (profile->omissions & KP_OMITS_STACKS && profile->omissions & KP_OMITS_CPUS))
		return true;

	const int result = kp_symbol_table_load(&elf, path, nullptr);

	if (result != 0)
		return kp_error_set(error, "cannot read the program %s: %s", path,
				    strerror(-result));
	for (id = KP_PSEUDO_OBJECTS; id < profile->objects.count; id++)
		if (kp_is_same_build(&elf.identity, &profile->objects.at[id].identity))
			break;
	if (id < profile->objects.count) {
		profile->objects.at[id].path = kp_profile_string(profile, path);
		profile->objects.at[id].flags &= ~(uint32_t)KP_OBJECT_UNTRUSTED;
	} else {
		kp_warn("%s is not a build that ran in this profile, so it gives no names", path);
	}
	kp_symbol_table_release(&elf);
	return true;
}

struct kp_profile *kp_source_read(struct kp_profile_source source,
				  const struct kp_read_options *options, struct kp_error *error)
{
	struct kp_profile *profile = nullptr;

	if (options->cpu != KP_NOT_SELECTED && options->thread)
		kp_error_set_usage(
			error,
			"histograms are kept per CPU and stacks per thread, so give --cpu or --thread, not both");
	else if (source.path)
		profile = kp_profile_new();
	else if (kp_check_cpu(nullptr, options, error)) /* fails before the wait, not after it */
		profile = options->window_ns ? read_window(source.target, options->window_ns, error)
					     : kp_target_snapshot(source.target, 0, error);
	if (profile && (!source.path || load_file(profile, source.path, options, error)) &&
	    override_executable(profile, options->executable, error))
		return kp_profile_apply_selection(profile, options, error);
	kp_profile_free(profile);
	return nullptr;
}
