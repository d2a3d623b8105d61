/* kgmonctl stats. */
#include "ctl/stats/stats.h"
#include "ctl/cli/exit.h"
#include "ctl/cli/output_options.h"
#include "ctl/cli/source_options.h"

static bool shows_counters;

static const struct kp_option options[] = {
	{ "counters", 0, nullptr, "show cycles, instructions, misses, faults and switches instead",
	  kp_option_flag, &shows_counters },
	{ 0 },
};

static struct kp_properties open_output(struct kp_profile_source source)
{
	struct kp_properties properties = kp_properties_open(stdout, kp_json_requested);

	if (source.path) {
		kp_property_string(&properties, "file", source.path, "");
		return properties;
	}
	kp_property_string(&properties, "name", source.target->name, "");
	if (!source.target->is_kernel)
		kp_property_count(&properties, "pid", (uint64_t)source.target->pid, "");
	return properties;
}

static void show_counters(const char *operand)
{
	if (kp_has_selection(&kp_requested_read_options))
		kp_fail_usage(
			"--counters is for a whole process, so leave out --cpu, --thread and --pid");
	if (operand && kp_find_saved_file(operand))
		kp_fail_usage("--counters needs a running process, and %s is a file", operand);

	struct kp_target *target = kp_require_target(operand, KP_NEED_PROCESS);
	const struct kp_counter_stats stats =
		kp_measure_counters(target, kp_requested_read_options.window_ns);
	struct kp_properties properties =
		open_output((struct kp_profile_source){ .target = target });

	kp_print_counter_stats(&properties, &stats, target->pid);
	kp_properties_close(&properties);
	kp_target_close(target);
}

static void show_profile_stats(const char *operand)
{
	const struct kp_profile_source source = kp_require_source(operand);
	struct kp_profile *profile = kp_require_profile(source);
	struct kp_properties properties = open_output(source);

	kp_print_profile_stats(&properties, profile, source.target);
	kp_properties_close(&properties);
	kp_profile_free(profile);
	kp_source_close(source);
}

static int run_stats(const struct kp_arguments *arguments)
{
	(shows_counters ? show_counters : show_profile_stats)(arguments->operands[0]);
	return KP_EXIT_DONE;
}

KP_COMMAND(stats) = {
	.name = "stats",
	.alias = "get-stats",
	.operands = "[SOURCE]",
	.summary = "show samples, calls, losses and overhead for each CPU (also get-stats)",
	.group = KP_GROUP_INSPECT,
	.max_operands = 1,
	.options = { options, kp_source_options, kp_cpu_option, kp_json_option },
	.run = run_stats,
};
