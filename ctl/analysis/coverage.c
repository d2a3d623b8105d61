/*
 * Calls are counted regardless of the sampled event. After `on --event`, or a merge of runs with
 * different events, they cover more execution than the samples of any one event.
 */
#include "ctl/analysis/view_internal.h"

#include <stdlib.h>

/* A wall-time collector starts and stops slightly apart from its target. */
#define WALL_TOLERANCE_NS (KP_NS_PER_SECOND / 5)

struct time_range {
	uint64_t start, end;
};

static void extend_range(struct time_range *time_range, const struct kp_process *process)
{
	time_range->start = KP_MIN(time_range->start, process->window_start_ns);
	time_range->end = KP_MAX(time_range->end, process->window_end_ns);
}

static bool is_wall_metric(const struct kp_view *view)
{
	for (kp_id id = 0; id < view->profile->processes.count; id++)
		if (view->profile->processes.at[id].writer == KP_WRITER_WALL &&
		    view->profile->processes.at[id].metric == view->metric_id)
			return true;
	return false;
}

/* Wall-time samples are in separate process rows from the arcs. */
static bool wall_window_covers_calls(const struct kp_profile *profile, const bool *has_arcs)
{
	struct time_range counted = { UINT64_MAX, 0 }, sampled = counted;

	for (kp_id id = 0; id < profile->processes.count; id++) {
		if (has_arcs[id])
			extend_range(&counted, &profile->processes.at[id]);
		if (profile->processes.at[id].writer == KP_WRITER_WALL)
			extend_range(&sampled, &profile->processes.at[id]);
	}
	return sampled.start <= counted.start + WALL_TOLERANCE_NS &&
	       sampled.end + WALL_TOLERANCE_NS >= counted.end;
}

static bool sampled_only_view_metric(const struct kp_view *view, const bool *has_arcs)
{
	const struct kp_profile *profile = view->profile;

	for (kp_id id = 0; id < profile->processes.count; id++)
		if (has_arcs[id] && profile->processes.at[id].metric != KP_NONE &&
		    profile->processes.at[id].metric != view->metric_id)
			return false;
	for (const struct kp_bin *bin = profile->bins.at;
	     bin < profile->bins.at + profile->bins.count; bin++)
		if (has_arcs[bin->process] && bin->metric != view->metric_id &&
		    bin->weight.samples != 0)
			return false;
	return true;
}

bool kp_samples_cover_calls(const struct kp_view *view)
{
	const struct kp_profile *profile = view->profile;

	if (profile->metrics.count < 2 || profile->arcs.count == 0)
		return true;

	bool *has_arcs = kp_xcalloc(profile->processes.count, sizeof(*has_arcs));

	for (kp_id id = 0; id < profile->arcs.count; id++)
		has_arcs[profile->arcs.at[id].process] = true;

	const bool is_covered = is_wall_metric(view) ? wall_window_covers_calls(profile, has_arcs)
						     : sampled_only_view_metric(view, has_arcs);

	free(has_arcs);
	return is_covered;
}
