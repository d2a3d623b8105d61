#include "ctl/report/report.h"

#include <stdlib.h>

#include "ctl/base/memory.h"

#define PUT_WEIGHT(json, view, prefix, amount) \
	kp_json_put_weight(json, KP_WEIGHT_KEY(prefix, (view)->is_time), (view)->is_time, amount)

void kp_json_put_heading(struct kp_json_writer *json, const struct kp_view *view)
{
	kp_json_put_string(json, "program", view->title);
	kp_json_put_string(json, "event", view->metric);
	kp_json_put_string(json, "source", view->source);
	kp_json_put_count_if(json, "rate", view->rate != 0, view->rate);
	PUT_WEIGHT(json, view, "", view->total.value);
	PUT_WEIGHT(json, view, "profiler_", view->profiler);
	PUT_WEIGHT(json, view, "unsampled_", view->unsampled);
	kp_json_put_count(json, "samples", view->total.samples);
	kp_json_put_count_if(json, "calls", view->has_calls, view->calls);
	kp_json_open(json, "lost", '{');
	kp_json_put_count(json, "samples", view->lost_samples);
	kp_json_put_count(json, "calls", view->lost_calls);
	kp_json_put_count(json, "stacks", view->lost_stacks);
	kp_json_close(json, '}');
	kp_json_open(json, "notes", '[');
	for (size_t i = 0; i < view->note_count; i++)
		kp_json_put_string(json, nullptr, view->notes[i]);
	kp_json_close(json, ']');
}

/* `id` identifies the function across arrays, because names are not unique. */
static void open_function(struct kp_json_writer *json, const struct kp_view *view, size_t id)
{
	kp_json_open(json, nullptr, '{');
	kp_json_put_string(json, "name", view->functions[id].name);
	kp_json_put_string(json, "object", view->objects[view->functions[id].object].name);
	kp_json_put_count(json, "id", id);
}

static void put_function_values(struct kp_json_writer *json, const struct kp_view *view,
				const struct kp_view_function *function)
{
	kp_json_put_count_if(json, "calls", function->has_calls, function->calls);
	PUT_WEIGHT(json, view, "self_", function->self.value);
	if (view->has_stacks)
		PUT_WEIGHT(json, view, "total_", function->total.value);
	else
		kp_json_put_null(json, KP_WEIGHT_KEY("total_", view->is_time));
	kp_json_put_count(json, "self_samples", function->self.samples);
	if (function->system != 0)
		PUT_WEIGHT(json, view, "system_", function->system);
	if (function->waiting != 0)
		PUT_WEIGHT(json, view, "waiting_", function->waiting);
}

static void put_source_location(struct kp_json_writer *json,
				const struct kp_view_function *function)
{
	if (function->address != 0)
		kp_json_put_address(json, "address", function->address);
	if (function->line != 0) {
		kp_json_put_string(json, "file", function->file);
		kp_json_put_count(json, "line", function->line);
	}
}

static void put_spread(struct kp_json_writer *json, const struct kp_view *view, bool has_calls,
		       const struct kp_rank_spread *spread, size_t rank_count)
{
	kp_json_open(json, "spread", '{');
	PUT_WEIGHT(json, view, "min_", spread->min);
	PUT_WEIGHT(json, view, "mean_", spread->sum / rank_count);
	PUT_WEIGHT(json, view, "max_", spread->max);
	kp_json_put_count_if(json, "max_rank", spread->max != 0, spread->max_rank);
	kp_json_put_count_if(json, "min_calls", has_calls, spread->min_calls);
	kp_json_put_count_if(json, "max_calls", has_calls, spread->max_calls);
	kp_json_close(json, '}');
}

/* Returns, indexed by function, whether it was written. The caller frees the array. */
static bool *put_functions(struct kp_json_writer *json, const struct kp_report *report)
{
	const struct kp_view *view = report->view;
	size_t count, rank_count;
	uint32_t *ids = kp_report_select_functions(report, &count);
	struct kp_rank_spread *spreads = kp_view_compute_rank_spread(view, &rank_count);
	bool *is_listed = kp_xcalloc(view->function_count, sizeof(bool));

	if (report->filter->max_rows != 0)
		count = KP_MIN(count, report->filter->max_rows);
	if (spreads)
		kp_json_put_count(json, "ranks", rank_count);
	kp_json_open(json, "functions", '[');
	for (size_t i = 0; i < count; i++) {
		const size_t id = ids[i];

		open_function(json, view, id);
		put_function_values(json, view, &view->functions[id]);
		put_source_location(json, &view->functions[id]);
		if (spreads)
			put_spread(json, view, view->functions[id].has_calls, &spreads[id],
				   rank_count);
		kp_json_close(json, '}');
		is_listed[id] = true;
	}
	kp_json_close(json, ']');
	free(spreads);
	free(ids);
	return is_listed;
}

static void put_edge(struct kp_json_writer *json, const struct kp_view *view,
		     const struct kp_view_edge *edge, bool counted)
{
	kp_json_open(json, nullptr, '{');
	kp_json_put_string(json, "caller", view->functions[edge->caller].name);
	kp_json_put_string(json, "callee", view->functions[edge->callee].name);
	if (counted) {
		kp_json_put_count(json, "calls", edge->calls);
	} else {
		PUT_WEIGHT(json, view, "total_", edge->sampled.value);
		kp_json_put_count(json, "samples", edge->sampled.samples);
	}
	kp_json_put_count(json, "caller_id", edge->caller);
	kp_json_put_count(json, "callee_id", edge->callee);
	kp_json_close(json, '}');
}

static void put_edges(struct kp_json_writer *json, const struct kp_view *view,
		      const bool *is_listed, bool counted)
{
	kp_json_open(json, counted ? "arcs" : "sampled_arcs", '[');
	for (size_t i = 0; i < view->edge_count; i++) {
		const struct kp_view_edge *edge = &view->edges[i];

		if ((counted ? edge->calls : edge->sampled.value) != 0 &&
		    (is_listed[edge->caller] || is_listed[edge->callee]))
			put_edge(json, view, edge, counted);
	}
	kp_json_close(json, ']');
}

static void put_lines(struct kp_json_writer *json, const struct kp_view *view,
		      const bool *is_listed)
{
	kp_json_open(json, "lines", '[');
	for (size_t i = 0; i < view->line_count; i++) {
		const struct kp_view_line *line = &view->lines[i];

		if (!is_listed[line->function])
			continue;
		open_function(json, view, line->function);
		kp_json_put_string(json, "file", line->line != 0 ? line->file : nullptr);
		kp_json_put_count_if(json, "line", line->line != 0, line->line);
		kp_json_put_string(json, "inlined", *line->inlined ? line->inlined : nullptr);
		PUT_WEIGHT(json, view, "self_", line->self.value);
		kp_json_close(json, '}');
	}
	kp_json_close(json, ']');
}

static void put_group_identity(struct kp_json_writer *json, const struct kp_view *view,
			       enum kp_group_key kind, uint32_t group)
{
	switch (kind) {
	case KP_BY_OBJECT:
		kp_json_put_string(json, "name", view->objects[group].name);
		kp_json_put_string(json, "path", view->objects[group].path);
		kp_json_put_string(json, "build_id", view->objects[group].build_id);
		break;
	case KP_BY_THREAD:
		kp_json_put_string(json, "name", view->threads[group].name);
		kp_json_put_count(json, "tid", view->threads[group].tid);
		kp_json_put_count(json, "pid", view->processes[view->threads[group].process].pid);
		break;
	case KP_BY_PROCESS:
		kp_json_put_string(json, "name", view->processes[group].name);
		kp_json_put_count(json, "pid", view->processes[group].pid);
		kp_json_put_string(json, "host", view->processes[group].host);
		break;
	case KP_BY_CPU:
	case KP_BY_RANK:
		kp_json_put_count_if(json, kind == KP_BY_CPU ? "cpu" : "rank", group != KP_NONE,
				     group);
		break;
	}
}

static void put_group(struct kp_json_writer *json, const struct kp_view *view,
		      const struct kp_grouping *grouping, const struct kp_group_total *group,
		      const bool *is_listed)
{
	kp_json_open(json, nullptr, '{');
	put_group_identity(json, view, grouping->kind, group->group);
	PUT_WEIGHT(json, view, "", group->self.value);
	kp_json_put_count_if(json, "calls", grouping->has_calls, group->calls);
	kp_json_open(json, "functions", '[');
	for (size_t i = 0; i < group->entry_count; i++) {
		const struct kp_group_entry *entry = &group->entries[i];
		const bool has_calls =
			grouping->has_calls && view->functions[entry->function].has_calls;

		if (!is_listed[entry->function])
			continue;
		open_function(json, view, entry->function);
		kp_json_put_count_if(json, "calls", has_calls, entry->calls);
		PUT_WEIGHT(json, view, "self_", entry->self.value);
		kp_json_close(json, '}');
	}
	kp_json_close(json, ']');
	kp_json_close(json, '}');
}

void kp_report_print_json(const struct kp_report *report, const struct kp_grouping *grouping)
{
	const struct kp_view *view = report->view;
	struct kp_json_writer json = { .out = report->table.out };

	kp_json_open(&json, nullptr, '{');
	kp_json_put_heading(&json, view);

	bool *is_listed = put_functions(&json, report);

	put_edges(&json, view, is_listed, true);
	put_edges(&json, view, is_listed, false);
	if (view->lines)
		put_lines(&json, view, is_listed);
	if (grouping) {
		kp_json_open(&json, "groups", '[');
		for (size_t i = 0; i < grouping->group_count; i++)
			put_group(&json, view, grouping, &grouping->groups[i], is_listed);
		kp_json_close(&json, ']');
	}
	kp_json_close(&json, '}');
	free(is_listed);
}
