#include "ctl/target/gmon_executable.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ctl/base/log.h"
#include "ctl/base/memory.h"
#include "ctl/symbols/owner.h"
#include "lib/base/atomic_file.h"

/* A command with less than this fraction of the top executable's samples is a wrapper. */
static constexpr double MAX_WRAPPER_FRACTION = 0.1;

static kp_id find_max_index(const uint64_t *values, kp_id count, kp_id default_index)
{
	kp_id best = default_index;

	for (kp_id id = KP_PSEUDO_OBJECTS; id < count; id++)
		if (values[id] > values[best])
			best = id;
	return best;
}

kp_id kp_select_gmon_executable(const struct kp_profile *profile, kp_id command)
{
	const struct kp_process *processes = profile->processes.at;
	const kp_id count = profile->objects.count;
	uint64_t *calls = kp_xcalloc(count, sizeof(*calls));
	uint64_t *samples = kp_xcalloc(count, sizeof(*samples));

	for (kp_id id = 0; id < profile->arcs.count; id++)
		calls[processes[profile->arcs.at[id].process].executable] +=
			profile->arcs.at[id].calls;
	for (kp_id id = 0; id < profile->bins.count; id++)
		samples[processes[profile->bins.at[id].process].executable] +=
			profile->bins.at[id].weight.samples;

	const kp_id most_called = calls[command] ? command : find_max_index(calls, count, command);
	const kp_id most_sampled = find_max_index(samples, count, command);
	kp_id selected = most_called;

	if (!calls[selected] &&
	    (double)samples[command] < MAX_WRAPPER_FRACTION * (double)samples[most_sampled])
		selected = most_sampled;
	free(calls);
	free(samples);
	return selected;
}

int kp_save_source_gmon(const struct kp_profile *profile, const struct kp_target *target,
			struct kp_gmon_options *options, const char *path,
			const char **error_message)
{
	char exe_link[32];

	options->object = kp_select_gmon_executable(profile, kp_profile_get_main_object(profile));

	struct kp_gmon_options resolved = *options;

	/* This link also reaches a file that was replaced, or that is in a container. */
	if (!options->elf_path && target && target->is_running && !target->is_kernel) {
		snprintf(exe_link, sizeof(exe_link), "/proc/%d/exe", target->pid);
		resolved.elf_path = exe_link;
	}
	return kp_save_gmon(profile, &resolved, path, error_message);
}

struct gmon_request {
	const struct kp_profile *profile;
	struct kp_gmon_options options;
};

static bool encode_gmon(void *context, struct kp_running_processes *processes,
			struct kp_buffer *output)
{
	struct gmon_request *request = context;
	const struct kp_binary *file =
		kp_open_object(&request->profile->objects.at[request->options.object], processes);
	const char *error_message;
	char path[32];

	if (file) {
		snprintf(path, sizeof(path), "/proc/self/fd/%d", file->elf.fd);
		request->options.elf_path = path;
	}
	return kp_gmon_encode(request->profile, &request->options, output, &error_message) == 0;
}

int kp_save_gmon(const struct kp_profile *profile, const struct kp_gmon_options *options,
		 const char *path, const char **error_message)
{
	const struct kp_credentials owner =
		kp_get_object_owner(&profile->objects.at[options->object]);
	struct gmon_request request = { profile, *options };
	struct kp_buffer contents = {};
	int error = -EIO;

	if (owner.uid == 0)
		return kp_gmon_write(profile, options, path, error_message);
	*error_message = "the unprivileged worker that reads the executable failed";
	if (kp_run_as_owner(profile, owner, encode_gmon, &request, &contents))
		error = kp_write_file(path, contents.bytes, contents.size,
				      kp_profile_has_kernel_addresses(profile), error_message);
	kp_buffer_release(&contents);
	return error;
}

static bool find_executable(void *object, struct kp_running_processes *processes,
			    struct kp_buffer *output)
{
	struct kp_binary *file = kp_open_object(object, processes);

	if (!file)
		return false;
	kp_buffer_append(output, file->path, strlen(file->path));
	kp_binary_close(file);
	return true;
}

static bool has_other_builds(const struct kp_profile *profile, kp_id executable)
{
	for (kp_id id = 0; id < profile->objects.count; id++)
		if (id != executable &&
		    strcmp(profile->objects.at[id].path, profile->objects.at[executable].path) == 0)
			return true;
	return false;
}

char *kp_find_gprof_executable(const struct kp_profile *profile, kp_id executable)
{
	const struct kp_object *object = &profile->objects.at[executable];
	struct kp_buffer found = {};
	char *path = nullptr;

	if (object->identity.kind == KP_OBJECT_KERNEL)
		return kp_xstrdup("vmlinux");
	if (object->path[0] == '[')
		return nullptr;
	if (has_other_builds(profile, executable))
		kp_warn("a gmon.out holds one build, and the profile has several of %s; `kgmonctl gprof` shows them all",
			object->path);
	if (kp_run_as_owner(profile, kp_get_object_owner(object), find_executable, (void *)object,
			    &found))
		path = kp_xasprintf("%.*s", (int)found.size, (const char *)found.bytes);
	else
		kp_warn("%s is missing or was rebuilt, so gprof would attribute samples to the wrong functions; use `kgmonctl gprof`",
			object->path);
	kp_buffer_release(&found);
	return path;
}
