/* kgmonctl list: the profiled processes and their state. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "ctl/base/escape.h"
#include "ctl/base/log.h"
#include "ctl/cli/output_options.h"
#include "ctl/output/json.h"
#include "ctl/target/control.h"
#include "ctl/target/enumerate.h"

struct target_summary {
	const struct kp_target *target;
	const char *state;
	struct kp_event event;
	struct kernelprof_stats total;
};

static struct target_summary summarize_target(const struct kp_target *target)
{
	struct target_summary summary = {
		target, kp_target_get_state(target), kp_target_get_event(target), { 0 }
	};

	if (!target->segment_count)
		summary = (struct target_summary){ .target = target,
						   .state = "damaged",
						   .event.name = "-" };
	for (size_t i = 0; i < target->segment_count; i++) {
		struct kernelprof_stats part = { 0 };
		const char *error_message;

		if (kp_segment_summarize(&target->segments[i].reader, &part, &error_message) != 0)
			summary.state = "damaged";
		summary.total.samples += part.samples;
		summary.total.calls += part.calls;
		summary.total.memory_bytes += part.memory_bytes;
	}
	return summary;
}

static void put_summary(struct kp_json_writer *json, const struct target_summary *summary)
{
	kp_json_open(json, nullptr, '{');
	kp_json_put_int(json, "pid", summary->target->pid);
	kp_json_put_string(json, "name", summary->target->name);
	kp_json_put_count(json, "uid", summary->target->owner);
	kp_json_put_string(json, "state", summary->state);
	kp_json_put_string(json, "event", summary->event.name);
	kp_json_put_count(json, "samples", summary->total.samples);
	kp_json_put_count(json, "calls", summary->total.calls);
	kp_json_put_count(json, "memory_bytes", summary->total.memory_bytes);
	kp_json_close(json, '}');
}

static void print_summary(const struct target_summary *summary, bool is_first)
{
	char *event = kp_escape_text(summary->event.name);
	char *name = kp_escape_text(summary->target->name);

	if (is_first)
		printf("%7s %6s  %-8s %-12s %10s %14s %9s  %s\n", "PID", "UID", "STATE", "EVENT",
		       "SAMPLES", "CALLS", "MEMORY", "NAME");
	printf("%7s %6u  %-8s %-12s %10" PRIu64 " %14" PRIu64 " %6" PRIu64 " KB  %s\n",
	       kp_format_target_operand(summary->target).text, summary->target->owner,
	       summary->state, event, summary->total.samples, summary->total.calls,
	       KP_ROUND_UP(summary->total.memory_bytes, 1024) / 1024, name);
	free(event);
	free(name);
}

static int run_list(const struct kp_arguments *)
{
	struct kp_target_list targets = { 0 };
	struct kp_json_writer json = { .out = stdout, .layout = KP_JSON_INDENTED };
	size_t row_count = 0;

	kp_enumerate_segments(&targets, 0);
	if (!kp_is_enumeration_confined())
		kp_enumerate_processes(&targets, nullptr);
	if (kp_json_requested)
		kp_json_open(&json, nullptr, '[');
	for (size_t i = 0; i < targets.count; i++) {
		if (!targets.at[i]->segment_count && targets.at[i]->open_error == -EACCES)
			continue;

		const struct target_summary summary = summarize_target(targets.at[i]);

		if (kp_json_requested)
			put_summary(&json, &summary);
		else
			print_summary(&summary, row_count++ == 0);
	}
	if (kp_json_requested)
		kp_json_close(&json, ']');
	else if (!row_count)
		kp_warn("nothing is being profiled; start with `kgmonctl run -- COMMAND`");
	kp_target_list_close(&targets);
	return KP_EXIT_DONE;
}

KP_COMMAND(list) = {
	.name = "list",
	.summary = "list the profiled processes, running and exited",
	.group = KP_GROUP_INSPECT,
	.options = { kp_json_option },
	.run = run_list,
};
