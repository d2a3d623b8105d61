#include "ctl/analysis/view_internal.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "ctl/symbols/demangle.h"

const char *kp_view_own_string(struct kp_view *view, char *string)
{
	return *KP_APPEND(view->strings, view->string_count) = string;
}

const char *kp_view_demangle(struct kp_view *view, const char *symbol)
{
	char *name = kp_demangle(symbol);

	return name ? kp_view_own_string(view, name) : symbol;
}

kp_id kp_find_metric(const struct kp_profile *profile, const char *name)
{
	if (!name)
		return kp_profile_get_main_metric(profile);
	for (kp_id id = 0; id < profile->metrics.count; id++)
		if (strcasecmp(profile->metrics.at[id].name, name) == 0)
			return id;
	return KP_NONE;
}

struct kp_view *kp_view_create(const struct kp_profile *profile,
			       const struct kp_view_options *options)
{
	const kp_id metric = kp_find_metric(profile, options ? options->metric : nullptr);
	struct kp_view *view = kp_xcalloc(1, sizeof(*view));

	view->profile = profile;
	view->metric_id = metric;
	view->metric = metric == KP_NONE ? "cpu" : profile->metrics.at[metric].name;
	view->is_time =
		metric == KP_NONE || profile->metrics.at[metric].unit == KP_UNIT_NANOSECONDS;
	view->has_stacks = !(profile->omissions & KP_OMITS_STACKS);
	kp_view_add_functions(view);
	view->has_per_call = view->has_calls && kp_samples_cover_calls(view);
	kp_view_add_processes(view);
	kp_view_add_stacks(view);
	kp_view_sort_functions(view);
	if (options && options->lines)
		kp_view_add_lines(view);
	kp_view_describe(view);
	return view;
}

void kp_view_destroy(struct kp_view *view)
{
	if (!view)
		return;
	for (size_t i = 0; i < view->string_count; i++)
		free(view->strings[i]);
	free(view->strings);
	free(view->functions);
	free(view->edges);
	free(view->nodes);
	free(view->stacks);
	free(view->lines);
	free(view->objects);
	free(view->processes);
	free(view->threads);
	free(view->notes);
	free(view->function_by_location);
	free(view->process_by_id);
	free(view);
}
