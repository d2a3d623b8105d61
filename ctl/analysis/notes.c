/* A view's metadata: title, sample source, duration, losses and warnings. */
#include "ctl/analysis/view_internal.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "ctl/analysis/sampling.h"
#include "lib/shm/sampling_control.h"

static constexpr int MAX_MISSING_SYMBOL_NOTES = 3;
static constexpr int TRUNCATED_STACKS_DIVISOR =
	50; /* warn if more than 1/50 of the stacks are truncated */

#define ADD_NOTE(view, ...)                              \
	(*KP_APPEND((view)->notes, (view)->note_count) = \
		 kp_view_own_string(view, kp_xasprintf(__VA_ARGS__)))

const char *kp_get_sample_source_name(uint32_t source)
{
	static const char *const names[] = {
		[KP_SOURCE_TICK] = "timer",
		[KP_SOURCE_PERF_CLOCK] = "perf clock",
		[KP_SOURCE_PERF_COUNTER] = "perf counter",
		[KP_SOURCE_INTERRUPT] = "timer interrupt",
	};

	return source < KP_COUNT_OF(names) && names[source] ? names[source] : "unknown source";
}

static void describe_source(struct kp_view *view, const struct kp_sampling_summary *sampling)
{
	const struct kp_process *process = sampling->main_process;

	view->source = view->total.samples != 0 ? "source not recorded" : "not sampled";
	if (!process)
		return;

	const char *name = kp_get_sample_source_name(process->source);

	view->rate = sampling->rate;
	view->source = name;
	if (view->rate != 0)
		view->source = kp_view_own_string(
			view, kp_xasprintf("%s at %u Hz%s", name, view->rate,
					   sampling->rate_is_average ? " on average" : ""));
	else if (process->period != 0)
		view->source = kp_view_own_string(
			view, kp_xasprintf("%s every %" PRIu64 " %s", name, process->period,
					   view->is_time ? "ns" : "events"));
	if (process->source == KP_SOURCE_TICK && process->perf_error != 0)
		ADD_NOTE(view, "The timer took the samples, as perf events are not available (%s).",
			 process->perf_error == ENOTSUP ? "a seccomp filter is in force"
							: strerror(process->perf_error));
}

static void compute_duration(struct kp_view *view)
{
	uint64_t start = UINT64_MAX, end = 0;

	for (kp_id id = 0; id < view->profile->processes.count; id++) {
		const struct kp_process *process = &view->profile->processes.at[id];

		if (process->window_start_ns != 0)
			start = KP_MIN(start, process->window_start_ns);
		end = KP_MAX(end, process->window_end_ns);
	}
	view->duration_ns = end > start ? end - start : 0;
}

static void note_truncated_stacks(struct kp_view *view)
{
	const uint64_t truncated = kp_profile_get_statistic(view->profile, KP_STAT_SHORT_STACKS);
	const uint64_t total = kp_profile_get_statistic(view->profile, KP_STAT_USER_SAMPLES) +
			       kp_profile_get_statistic(view->profile, KP_STAT_SYSTEM_SAMPLES);

	if (view->has_stacks && truncated > total / TRUNCATED_STACKS_DIVISOR)
		ADD_NOTE(
			view,
			"%" PRIu64 " of %" PRIu64
			" stacks are cut short, being over %d frames deep, in code without unwind tables, or larger than a collector copies (try `run --in-process`), so the totals of outer functions are too low.",
			truncated, total, KP_MAX_STACK_DEPTH);
}

static void note_losses(struct kp_view *view)
{
	view->lost_samples = kp_profile_get_statistic(view->profile, KP_STAT_LOST_SAMPLES);
	view->lost_calls = kp_profile_get_statistic(view->profile, KP_STAT_LOST_CALLS);
	view->lost_stacks = kp_profile_get_statistic(view->profile, KP_STAT_LOST_STACKS);
	if (view->lost_calls != 0)
		ADD_NOTE(view,
			 "%" PRIu64
			 " calls were lost, so counts may be too low; see `kgmonctl stats`.",
			 view->lost_calls);
	if (view->lost_stacks != 0)
		ADD_NOTE(view, "%" PRIu64 " samples lost their callers, so totals may be too low.",
			 view->lost_stacks);
	note_truncated_stacks(view);
}

static void note_sampling(struct kp_view *view, const struct kp_sampling_summary *sampling)
{
	const char *advice = sampling->sample_count_advice;

	if (sampling->unsampled_cause)
		ADD_NOTE(view, "%.0f%% of the time is unsampled. %s",
			 100 * (double)view->unsampled / (double)view->total.value,
			 sampling->unsampled_cause);
	if (sampling->system_cause)
		ADD_NOTE(view, "[system] is time in the kernel. %s", sampling->system_cause);
	if (view->total.samples < KP_MIN_RELIABLE_SAMPLES)
		ADD_NOTE(view, "Too few samples (%" PRIu64 ") to trust the %s%s%s.%s",
			 view->total.samples, view->is_time ? "times" : "shares",
			 advice ? ": " : "", advice ?: "",
			 view->calls != 0 && view->lost_calls == 0 ? " Call counts are exact."
								   : "");
}

static void note_omissions(struct kp_view *view)
{
	const struct kp_profile *profile = view->profile;

	if (profile->omissions & KP_OMITS_CALLS)
		ADD_NOTE(view, KP_NOTE_CALLS_OMITTED);
	if (!view->has_stacks && profile->omissions & KP_OMITS_CPUS)
		ADD_NOTE(
			view,
			"A gmon.out records no stacks, libraries, losses or overhead; a .kprof has them.");
	else if (!view->has_stacks)
		ADD_NOTE(view,
			 "Stacks cannot be split by CPU, so totals with callees are left out.");
	if (view->has_calls && !view->has_per_call)
		ADD_NOTE(
			view,
			"%s was sampled for only part of the work whose calls were counted, so figures per call are left out; reset after changing the event.",
			view->metric);
	if (!view->is_time)
		ADD_NOTE(view, "Events after a thread's last sample are not seen.");
	for (kp_id id = 0; id < profile->metrics.count; id++)
		if (id != view->metric_id && kp_profile_get_total(profile, id).samples != 0)
			ADD_NOTE(
				view,
				"The profile also has samples of %s: see `kgmonctl report --event %s`.",
				profile->metrics.at[id].name, profile->metrics.at[id].name);
}

static void note_missing_object(struct kp_view *view, const struct kp_object *object)
{
	const uint32_t kind = object->identity.kind;

	if (kind == KP_OBJECT_EXECUTABLE || kind == KP_OBJECT_LIBRARY)
		ADD_NOTE(
			view,
			"No names for %s: it is gone, unreadable or now another build. Name the old one with --exe, or its directory in KERNELPROF_SYMBOL_PATH.",
			object->path);
	else
		ADD_NOTE(view, "No names for %s: they can be read only under the same kernel%s.",
			 object->path, kind == KP_OBJECT_VDSO ? "" : ", by root");
}

static void note_missing_symbols(struct kp_view *view)
{
	const struct kp_profile *profile = view->profile;
	bool *is_missing = kp_xcalloc(profile->objects.count, sizeof(bool));
	size_t count = 0;

	for (kp_id id = 0; id < profile->locations.count; id++)
		if (view->function_by_location[id] != KP_NONE &&
		    profile->locations.at[id].function == KP_NONE)
			is_missing[profile->locations.at[id].object] = true;
	for (kp_id id = KP_PSEUDO_OBJECTS; id < profile->objects.count; id++)
		if (is_missing[id] && count++ < MAX_MISSING_SYMBOL_NOTES)
			note_missing_object(view, &profile->objects.at[id]);
	if (count > MAX_MISSING_SYMBOL_NOTES)
		ADD_NOTE(view, "%zu more objects have no names.", count - MAX_MISSING_SYMBOL_NOTES);
	free(is_missing);
}

/* The main executable is objects[0]. */
static const char *get_title(const struct kp_view *view)
{
	if (kp_profile_get_main_object(view->profile) >= KP_PSEUDO_OBJECTS)
		return view->objects[0].name;
	return view->process_count != 0 ? view->processes[0].name : "profile";
}

/* A profile does not say whether its rate was explicit. */
static bool may_have_decayed(const struct kp_sampling_summary *sampling)
{
	return sampling->rate_is_average || sampling->rate == KP_DEFAULT_RATE ||
	       sampling->rate == KP_DEFAULT_RATE / KP_RATE_DECAY_FACTOR;
}

void kp_view_describe(struct kp_view *view)
{
	const struct kp_sampling_summary sampling =
		kp_summarize_sampling(view->profile, view->metric_id);

	view->title = get_title(view);
	describe_source(view, &sampling);
	compute_duration(view);
	view->may_have_decayed =
		view->is_time && view->duration_ns > KP_FULL_RATE_NS && may_have_decayed(&sampling);
	note_losses(view);
	note_sampling(view, &sampling);
	note_omissions(view);
	note_missing_symbols(view);
}
