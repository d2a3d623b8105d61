/* The tables for --by, and the spread over ranks. */
#include "ctl/report/report.h"

#include <inttypes.h>
#include <stdlib.h>

#include "ctl/base/memory.h"

static constexpr int MAX_TERMINAL_GROUP_ROWS = 5;
static constexpr int MAX_TERMINAL_SPREAD_ROWS = 10;
static constexpr int RANK_WIDTH = 7;

static char *format_thread_name(const struct kp_view *view, const struct kp_view_thread *thread)
{
	if (thread->tid != 0)
		return kp_xasprintf("thread %" PRIu64 " (%s)", thread->tid, thread->name);
	if (thread->name[0] != '\0')
		return kp_xasprintf("threads named %s", thread->name);
	return kp_xasprintf("unknown thread of %s", view->processes[thread->process].name);
}

static char *format_process_name(const struct kp_view_process *process)
{
	if (process->rank >= 0)
		return kp_xasprintf("%s (rank %d)", process->name, process->rank);
	if (process->pid != 0)
		return kp_xasprintf("%s (PID %u)", process->name, process->pid);
	return kp_xstrdup(process->name);
}

static char *format_group_name(const struct kp_view *view, enum kp_group_key kind, uint32_t group)
{
	switch (kind) {
	case KP_BY_OBJECT:
		return kp_xstrdup(view->objects[group].path[0] != '\0' ? view->objects[group].path
								       : view->objects[group].name);
	case KP_BY_THREAD:
		return format_thread_name(view, &view->threads[group]);
	case KP_BY_PROCESS:
		return format_process_name(&view->processes[group]);
	case KP_BY_CPU:
	case KP_BY_RANK:
		break;
	}

	const char *noun = kind == KP_BY_CPU ? "CPU" : "rank";

	return group == KP_NONE ? kp_xasprintf("no %s", noun) : kp_xasprintf("%s %u", noun, group);
}

static void print_group(struct kp_report *report, const struct kp_grouping *grouping,
			const struct kp_group_total *group)
{
	const size_t limit =
		kp_filter_get_row_limit(report->filter, &report->table, MAX_TERMINAL_GROUP_ROWS);
	char *name = format_group_name(report->view, grouping->kind, group->group);
	size_t shown = 0;

	putc('\n', report->table.out);
	kp_report_add_percent_and_weight(report, group->self.value);
	kp_report_add_calls(report, group->calls != 0, group->calls);
	kp_text_table_end_row(&report->table, KP_STYLE_BOLD, name, "");
	for (size_t i = 0; i < group->entry_count && shown < limit; i++) {
		const struct kp_group_entry *entry = &group->entries[i];
		const struct kp_view_function *function = &report->view->functions[entry->function];

		if (!kp_filter_matches(report->filter, function->name))
			continue;
		kp_report_add_percent_and_weight(report, entry->self.value);
		kp_report_add_calls(report, function->has_calls, entry->calls);
		kp_column_text(&report->table, 1, "");
		kp_report_end_row(report, KP_STYLE_PLAIN, function);
		shown++;
	}
	free(name);
}

void kp_report_print_groups(struct kp_report *report, const struct kp_grouping *grouping)
{
	struct kp_report section = *report;
	const size_t limit = report->table.is_terminal && !report->filter->shows_all
				     ? kp_report_get_page_rows(report)
				     : SIZE_MAX;
	const struct kp_filter no_filter = { 0 };

	if (!grouping->has_calls)
		section.widths.calls = 0;
	if (!grouping->has_calls && report->view->has_calls)
		kp_print_paragraph(&section.table, KP_STYLE_YELLOW, "%s", KP_NOTE_CALLS_OMITTED);
	putc('\n', section.table.out);
	kp_report_add_weight_headings(&section, "self");
	kp_column_text(&section.table, section.widths.calls, "calls");
	kp_text_table_end_row(&section.table, KP_STYLE_BOLD, "group and function", "");
	for (size_t i = 0; i < KP_MIN(grouping->group_count, limit); i++)
		print_group(&section, grouping, &grouping->groups[i]);
	kp_filter_print_footer(&no_filter, &section.table, grouping->group_count, limit, "groups");
}

static void print_spread(struct kp_report *report, const struct kp_view_function *function,
			 const struct kp_rank_spread *spread, size_t rank_count)
{
	kp_report_add_weight(report, spread->min);
	kp_report_add_weight(report, spread->sum / rank_count);
	kp_report_add_weight(report, spread->max);
	kp_column_text(&report->table, RANK_WIDTH,
		       spread->max
			       ? kp_format_count(spread->max_rank, report->table.is_terminal).text
			       : "-");
	kp_report_add_calls(report, function->has_calls, spread->min_calls);
	kp_report_add_calls(report, function->has_calls, spread->max_calls);
	kp_report_end_row(report, KP_STYLE_PLAIN, function);
}

static void print_spread_heading(struct kp_report *report, size_t rank_count)
{
	struct kp_text_table *table = &report->table;

	putc('\n', table->out);
	kp_print_paragraph(table, KP_STYLE_BOLD, "Spread over %zu ranks, in self %s", rank_count,
			   report->view->is_time ? "seconds" : "events");
	kp_column_text(table, report->widths.weight, "min");
	kp_column_text(table, report->widths.weight, "mean");
	kp_column_text(table, report->widths.weight, "max");
	kp_column_text(table, RANK_WIDTH, "at rank");
	kp_column_text(table, report->widths.calls, "min calls");
	kp_column_text(table, report->widths.calls, "max calls");
	kp_text_table_end_row(table, KP_STYLE_BOLD, "function", "");
}

void kp_report_print_rank_spread(struct kp_report *report)
{
	size_t rank_count, count;
	struct kp_rank_spread *spreads = kp_view_compute_rank_spread(report->view, &rank_count);

	if (!spreads)
		return;

	struct kp_report section = *report;
	uint32_t *ids = kp_report_select_functions(report, &count);
	size_t rows_left =
		kp_filter_get_row_limit(report->filter, &report->table, MAX_TERMINAL_SPREAD_ROWS);

	if (section.widths.calls != 0)
		section.widths.calls = KP_MAX(section.widths.calls, sizeof("min calls"));
	print_spread_heading(&section, rank_count);
	for (size_t i = 0; i < count && rows_left != 0; i++) {
		const struct kp_rank_spread *spread = &spreads[ids[i]];

		if (spread->rank_count == 0)
			continue;
		print_spread(&section, &report->view->functions[ids[i]], spread, rank_count);
		rows_left--;
	}
	free(ids);
	free(spreads);
}
