/* --cpu, --thread and --pid. ctl/target/source.h declares what is here. */
#include <inttypes.h>
#include <string.h>
#include <sys/sysinfo.h>

#include "ctl/target/source.h"
#include "gmon/model/combine.h"
#include "lib/base/string_builder.h"

bool kp_has_selection(const struct kp_read_options *options)
{
	return options->pid != KP_NOT_SELECTED || options->cpu != KP_NOT_SELECTED ||
	       options->thread;
}

bool kp_check_cpu(const struct kp_profile *profile, const struct kp_read_options *options,
		  struct kp_error *error)
{
	if (options->cpu == KP_NOT_SELECTED)
		return true;

	uint32_t max_cpu = (uint32_t)get_nprocs_conf() - 1;

	for (kp_id id = 0; profile && id < profile->cpus.count; id++)
		if (profile->cpus.at[id].cpu != KP_NO_CPU)
			max_cpu = KP_MAX(max_cpu, profile->cpus.at[id].cpu);
	return options->cpu <= max_cpu ||
	       kp_error_set(error, "no such CPU: %" PRIu64 "; choose one from 0 to %u",
			    options->cpu, max_cpu);
}

static bool check_pid(const struct kp_profile *profile, uint64_t pid, struct kp_error *error)
{
	for (kp_id id = 0; id < profile->processes.count; id++)
		if (profile->processes.at[id].pid == pid)
			return true;
	return pid == KP_NOT_SELECTED || kp_error_set(error,
						      "no such process in this profile: %" PRIu64
						      "; `kgmonctl report --by process` lists them",
						      pid);
}

static bool select_thread(const struct kp_profile *profile, const struct kp_read_options *options,
			  struct kp_selection *selection, struct kp_error *error)
{
	uint64_t tid;
	const char *end = kp_scan_number(options->thread, 10, &tid);
	const bool is_number = end && !*end && tid <= INT32_MAX;

	for (kp_id id = 0; is_number && id < profile->threads.count; id++) {
		if (profile->threads.at[id].tid == tid) {
			selection->tid = (int64_t)tid;
			return true;
		}
	}
	for (kp_id id = 0; id < profile->threads.count; id++) {
		if (strcmp(profile->threads.at[id].name, options->thread) == 0) {
			selection->thread_name = profile->threads.at[id].name;
			return true;
		}
	}
	return kp_error_set(
		error,
		"no such thread in this profile: %s; `kgmonctl report --by thread` lists them",
		options->thread);
}

struct kp_profile *kp_profile_apply_selection(struct kp_profile *profile,
					      const struct kp_read_options *options,
					      struct kp_error *error)
{
	struct kp_selection selection = {
		.pid = options->pid == KP_NOT_SELECTED ? KP_ANY : (int64_t)options->pid,
		.cpu = options->cpu == KP_NOT_SELECTED ? KP_ANY : (int64_t)options->cpu,
		.tid = KP_ANY,
	};
	struct kp_profile *part = nullptr;

	if (!kp_has_selection(options))
		return profile;
	if (kp_check_cpu(profile, options, error) && check_pid(profile, options->pid, error) &&
	    (!options->thread || select_thread(profile, options, &selection, error))) {
		part = kp_profile_new();
		kp_check_memory(kp_profile_select(part, profile, &selection));
	}
	kp_profile_free(profile);
	return part;
}
