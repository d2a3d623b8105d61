#include "kernelprof/runtime/profile_output.h"

#include <stdlib.h>
#include <string.h>

#include "gmon/format/gmon_out.h"
#include "gmon/format/kprof.h"
#include "gmon/format/output_path.h"
#include "kernelprof/sampling/sampler.h"
#include "lib/base/string_builder.h"
#include "lib/shm/sampling_control.h"

struct kp_segment_view kp_get_self_view(struct kp_process_state *process)
{
	const struct kp_port *port = &process->recorder.port;

	kp_sampler_flush(process);
	/* A collector appends records too. */
	port->reach(port->context, process->recorder.segment->used);
	const uint32_t size = atomic_load(&process->file.backed);
	return (struct kp_segment_view){ port->reach(port->context, size), size };
}

struct kp_segment_view kp_get_flushed_self_view(struct kp_process_state *process)
{
	kp_flush_collector(process->recorder.segment);
	return kp_get_self_view(process);
}

static bool find_default_path(const struct kp_process_state *process, enum kernelprof_format format,
			      char path[PATH_MAX])
{
	const struct kp_process_identity *identity = &process->recorder.segment->process;
	/* Programs set it themselves, often after a fork, since glibc reads it only at exit. */
	const char *prefix = secure_getenv("GMON_OUT_PREFIX");
	const struct kp_output_name name = {
		.directory = kp_runtime.settings.output,
		.gmon_prefix = prefix && prefix[0] ? prefix : kp_runtime.settings.gmon_prefix,
		.pid = identity->pid,
		.rank = identity->rank,
		.is_descendant = identity->is_descendant,
	};

	if (!name.directory[0] || !kp_format_output_path(path, &name, format))
		return false;
	if (kp_runtime.has_output_setting)
		kp_create_parent_directories(path);

	struct kp_string_builder text = { .bytes = path,
					  .capacity = PATH_MAX,
					  .length = strlen(path) };
	/* In a new PID namespace, a child's PID is no longer unique in the process tree. */
	if (identity->pid_namespace && identity->pid_namespace != kp_initial_pid_namespace) {
		kp_string_append_char(&text, '.');
		kp_string_append_decimal(&text, identity->started_realtime_ns);
	}
	return !text.overflowed;
}

int kp_write_self_profile(const struct kp_process_state *process, const struct kp_profile *profile,
			  enum kernelprof_format format, char path[PATH_MAX],
			  const char **error_message)
{
	/* The executable's path may have been replaced since exec; the /proc link is stable. */
	struct kp_gmon_options options = KP_GMON_DEFAULTS;

	kp_output_skip_new_file_sync();
	options.elf_path = "/proc/thread-self/exe";
	*error_message =
		kp_runtime.settings.output[0]
			? "the path is too long"
			: "the initial working directory no longer exists, or its path is too long";
	if (!path[0] && !find_default_path(process, format, path))
		return -ENAMETOOLONG;
	return format == KERNELPROF_GMON ? kp_gmon_write(profile, &options, path, error_message)
					 : kp_kprof_write(profile, path, error_message);
}
