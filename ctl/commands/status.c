/* kgmonctl status: a target's state and variables. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "ctl/analysis/view.h"
#include "ctl/base/clock.h"
#include "ctl/cli/exit.h"
#include "ctl/cli/output_options.h"
#include "ctl/cli/source_options.h"
#include "ctl/output/properties.h"
#include "ctl/perf/diagnostics.h"
#include "ctl/stats/stats.h"
#include "ctl/target/control.h"
#include "lib/shm/sampling_control.h"

static const char *get_writer_name(enum kp_writer writer)
{
	return writer == KP_WRITER_RUNTIME ? "runtime" : "collector";
}

static const char *explain_state(const struct kp_target *target, const char *state)
{
	const struct kp_target_segment *segment = kp_target_get_newest_segment(target);
	const struct kp_segment *header = segment->reader.segment;

	if (strcmp(state, "starting") == 0)
		return ": on, but still parked; the window opens at the process's next tick";
	if (strcmp(state, "dead") == 0)
		return ": `kgmonctl dump` saves its profile, and `kgmonctl clean` removes it";
	if (strcmp(state, "stopped") == 0)
		return segment->writer == KP_WRITER_RUNTIME
			       ? ": it has executed a program that runs without the runtime"
			       : ": its collector was killed; the data is kept, and `kgmonctl on` resumes";
	if (kp_is_delegated(header) && !kp_has_collector(header))
		return ": only calls are counted, as its collector was killed; `kgmonctl on` starts another";
	if (strcmp(state, "parked") == 0 && !header->state.sites_parked && !header->patch_error)
		return ": off; it patches each -pg call that it executes into a no-op";
	return "";
}

static void print_identity(struct kp_properties *properties, const struct kp_target *target)
{
	const struct kp_target_segment *segment = kp_target_get_newest_segment(target);
	const char *state = kp_target_get_state(target);

	kp_property_string(properties, "name", target->name, "");
	if (!target->is_kernel)
		kp_property_count(properties, "pid", (uint64_t)target->pid, "");
	kp_property_string(properties, "state", state, explain_state(target, state));
	kp_property_string(properties, "recorded_by", get_writer_name(segment->writer), "");
	if (segment->is_alive && kp_has_collector(segment->reader.segment))
		kp_property_count(properties, "collector_pid", segment->reader.segment->writer_pid,
				  "");
}

static void print_source_errors(struct kp_properties *properties, const struct kp_target *target,
				const struct kp_event *event)
{
	const struct kp_segment *header = kp_target_get_newest_segment(target)->reader.segment;
	const int perf_error = header->perf_error, timer_error = header->timer_error;
	struct kp_error error = {
		.message = "not tried, as a seccomp filter might end the process for it"
	};

	if (perf_error && perf_error != ENOTSUP)
		kp_explain_perf_error(perf_error, target->pid, event, &error);
	if (perf_error)
		kp_property_string(properties, "perf_problem", error.message, "");
	if (timer_error)
		kp_property_string(properties, "timer_problem", strerror(timer_error), "");
}

static void print_sampling(struct kp_properties *properties, const struct kp_target *target)
{
	const struct kp_target_segment *segment = kp_target_get_newest_segment(target);
	const struct kp_segment *header = segment->reader.segment;
	const struct kp_event event = kp_target_get_event(target);
	const bool is_pending = segment->is_alive && header->adopted_serial != header->event_serial;
	const uint64_t rate = is_pending || !header->source_rate ? kp_get_event_rate(&event)
								 : header->source_rate;

	kp_property_string(properties, "event", event.name,
			   is_pending ? " (from the process's next tick)" : "");
	kp_json_put_bool(&properties->json, "event_is_pending", is_pending);
	kp_property_string(properties, "source",
			   header->source == KP_SOURCE_NONE
				   ? "none yet"
				   : kp_get_sample_source_name(header->source),
			   "");
	if (event.period && (is_pending || !header->source_rate))
		kp_property_count(properties, "period", event.period,
				  event.kind == KP_EVENT_PERF ? " events" : " ns");
	else
		kp_property_count(properties, "rate", rate, " Hz");
	print_source_errors(properties, target, &event);
}

static const char *describe_patch_error(int error)
{
	switch (error) {
	case ECANCELED:
		return "KERNELPROF_REWRITE is off";
	case ENOTSUP:
		return "it runs under valgrind";
	case ETIME:
		return "a thread has no timer with which to put its calls back";
	case EACCES:
	case EPERM:
		return "the system forbids it to write its text";
	default:
		return strerror(error);
	}
}

static void print_control_state(struct kp_properties *properties, const struct kp_segment *header)
{
	const int patch_error = header->patch_error;
	const uint64_t start = header->reset_realtime_ns ? header->reset_realtime_ns
							 : header->process.started_realtime_ns;
	const uint64_t now = kp_read_clock(CLOCK_REALTIME);
	const double age = (double)(now - KP_MIN(now, start)) / KP_NS_PER_SECOND;

	kp_json_put_double(&properties->json, "window_age", age);
	kp_property_printf(properties, "window_age", "%.1f s", age);
	kp_property_count(properties, "resets", header->resets, "");
	kp_property_bool(properties, "debug", header->debug);
	kp_property_bool(properties, "trace", header->state.tracing);
	kp_property_count(properties, "parked_sites", header->parked_sites, "");
	kp_property_count(properties, "direct_sites", header->trampoline_sites, "");
	if (patch_error)
		kp_property_string(properties, "rewrite_problem", describe_patch_error(patch_error),
				   ", so park acts as off");
}

static void print_memory(struct kp_properties *properties, const struct kp_target *target)
{
	kp_property_count(properties, "bucket_size", 1, " byte, for each CPU");
	kp_print_memory_usage(properties, target);
	kp_json_open(&properties->json, "segments", '[');
	for (size_t i = 0; i < target->segment_count; i++) {
		kp_property_printf(properties, "segment", "%s", target->segments[i].path);
		kp_json_put_string(&properties->json, nullptr, target->segments[i].path);
	}
	kp_json_close(&properties->json, ']');
}

static void print_text_ranges(struct kp_properties *properties, const struct kp_profile *profile)
{
	kp_json_open(&properties->json, "text", '[');
	for (kp_id id = KP_PSEUDO_OBJECTS; id < profile->objects.count; id++) {
		const struct kp_object *object = &profile->objects.at[id];
		const uint64_t start = object->identity.text_start + object->identity.load_bias;
		const uint64_t end = object->identity.text_end + object->identity.load_bias;

		kp_property_printf(properties, "text", "0x%" PRIx64 "-0x%" PRIx64 " %s", start, end,
				   object->path);
		kp_json_open(&properties->json, nullptr, '{');
		kp_json_put_string(&properties->json, "path", object->path);
		kp_json_put_address(&properties->json, "start", start);
		kp_json_put_address(&properties->json, "end", end);
		kp_json_close(&properties->json, '}');
	}
	kp_json_close(&properties->json, ']');
}

static int run_status(const struct kp_arguments *arguments)
{
	struct kp_target *target = kp_require_target(arguments->operands[0], KP_NEED_DATA);
	struct kp_error error;
	struct kp_profile *profile = kp_target_snapshot(target, KP_SNAPSHOT_NO_TRACE, &error);

	kp_require(profile, &error);

	struct kp_properties properties = kp_properties_open(stdout, kp_json_requested);

	print_identity(&properties, target);
	print_sampling(&properties, target);
	print_control_state(&properties, kp_target_get_newest_segment(target)->reader.segment);
	print_memory(&properties, target);
	print_text_ranges(&properties, profile);
	kp_properties_close(&properties);
	kp_profile_free(profile);
	kp_target_close(target);
	return KP_EXIT_DONE;
}

KP_COMMAND(status) = {
	.name = "status",
	.operands = "[TARGET]",
	.summary = "show a process's state, sample source, rate, memory and text ranges",
	.group = KP_GROUP_INSPECT,
	.max_operands = 1,
	.options = { kp_json_option },
	.run = run_status,
};
