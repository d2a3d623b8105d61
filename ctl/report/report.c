/* The heading, and the columns that all report tables share. */
#include "ctl/report/report.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "ctl/analysis/sort.h"
#include "ctl/base/memory.h"
#include "gmon/model/profile.h"

static constexpr int MIN_PAGE_ROWS = 10;
static constexpr int NON_TABLE_LINES = 7;

static struct kp_number_text format_total_weight(const struct kp_report *report)
{
	const uint64_t weight = report->view->total.value;

	return report->view->is_time ? kp_format_seconds(weight)
				     : kp_format_count(weight, report->table.is_terminal);
}

struct kp_report kp_report_init(const struct kp_view *view, const struct kp_filter *filter,
				enum kp_report_order order, FILE *out)
{
	struct kp_report report = { view, filter, order, kp_text_table_init(out), { 0 } };
	const size_t weight = strlen(format_total_weight(&report).text);
	const size_t calls = strlen(kp_format_count(view->calls, report.table.is_terminal).text);

	report.widths.weight = KP_MAX(weight, strlen("seconds")) + 1;
	report.widths.calls = view->has_calls ? KP_MAX(calls, strlen("calls")) + 1 : 0;
	return report;
}

/* The caller frees the result. A collapsed row (pid 0) makes the process count a lower bound. */
static char *format_title(const struct kp_view *view)
{
	uint64_t processes = 0;
	bool has_more = false;

	for (kp_id id = 0; id < view->profile->processes.count; id++) {
		const struct kp_process *row = &view->profile->processes.at[id];

		processes += row->pid != 0 && row->exec_count == 0 && row->writer != KP_WRITER_WALL;
		has_more |= row->pid == 0;
	}
	return processes > 1 ? kp_xasprintf("%s (%s%" PRIu64 " processes)", view->title,
					    has_more ? "over " : "", processes)
			     : kp_xstrdup(view->title);
}

/* "1 call" or "2 calls". */
static struct kp_number_text format_quantity(const struct kp_report *report, uint64_t count,
					     const char *noun)
{
	struct kp_number_text result = kp_format_count(count, report->table.is_terminal);
	const size_t length = strlen(result.text);

	snprintf(result.text + length, sizeof(result.text) - length, " %s%s", noun,
		 count == 1 ? "" : "s");
	return result;
}

void kp_report_print_heading(struct kp_report *report, const char *prefix)
{
	const struct kp_view *view = report->view;
	struct kp_text_table *table = &report->table;
	const char *metric =
		view->is_time && strcmp(view->metric, "cpu") == 0 ? "CPU" : view->metric;
	char *title = format_title(view);

	kp_print_paragraph(table, KP_STYLE_BOLD, "%s%s: %s %s%s%s%s%s", prefix, title,
			   format_total_weight(report).text, view->is_time ? "s of " : "", metric,
			   view->is_time ? " time" : "", view->has_calls ? ", " : "",
			   view->has_calls ? format_quantity(report, view->calls, "call").text
					   : "");
	kp_print_paragraph(table, KP_STYLE_PLAIN, "%s (%s); lost %s and %s",
			   format_quantity(report, view->total.samples, "sample").text,
			   view->source, format_quantity(report, view->lost_samples, "sample").text,
			   format_quantity(report, view->lost_calls, "call").text);
	if (view->is_time)
		kp_print_paragraph(table, KP_STYLE_PLAIN, "Profiler overhead %s, unsampled %s",
				   kp_format_percent(view->profiler, view->total.value).text,
				   kp_format_percent(view->unsampled, view->total.value).text);
	for (size_t i = 0; i < view->note_count; i++)
		kp_print_paragraph(table, KP_STYLE_YELLOW, "%s", view->notes[i]);
	free(title);
}

uint32_t *kp_report_select_functions(const struct kp_report *report, size_t *count)
{
	const struct kp_view_function *functions = report->view->functions;
	const struct kp_sort_key keys[] = {
		[KP_ORDER_SELF] = {}, /* the view's order */
		[KP_ORDER_TOTAL] = KP_DESCENDING(functions, total.value),
		[KP_ORDER_CALLS] = KP_DESCENDING(functions, calls),
	};
	uint32_t *ids =
		KP_SORT_INDEXES(functions, report->view->function_count, keys[report->order]);

	*count = 0;
	for (size_t i = 0; i < report->view->function_count; i++)
		if (kp_filter_matches(report->filter, functions[ids[i]].name))
			ids[(*count)++] = ids[i];
	return ids;
}

size_t kp_report_get_page_rows(const struct kp_report *report)
{
	const size_t reserved_lines = NON_TABLE_LINES + 2 * report->view->note_count;

	return KP_MAX(report->table.height, reserved_lines + MIN_PAGE_ROWS) - reserved_lines;
}

void kp_report_add_weight(struct kp_report *report, uint64_t amount)
{
	kp_column_weight(&report->table, report->widths.weight, report->view->is_time, amount);
}

void kp_report_add_percent_and_weight(struct kp_report *report, uint64_t amount)
{
	struct kp_text_table *table = &report->table;

	kp_column_decimal(table, KP_PERCENT_WIDTH,
			  kp_decimal_from_ratio(amount, report->view->total.value));
	kp_report_add_weight(report, amount);
}

void kp_report_add_weight_headings(struct kp_report *report, const char *percent_heading)
{
	kp_column_text(&report->table, KP_PERCENT_WIDTH, percent_heading);
	kp_column_text(&report->table, report->widths.weight,
		       report->view->is_time ? "seconds" : "events");
}

void kp_report_add_calls(struct kp_report *report, bool has_calls, uint64_t calls)
{
	if (has_calls)
		kp_column_count(&report->table, report->widths.calls, calls);
	else
		kp_column_text(&report->table, report->widths.calls, "-");
}

void kp_report_end_row(struct kp_report *report, enum kp_style style,
		       const struct kp_view_function *function)
{
	const struct kp_view_object *object = &report->view->objects[function->object];
	const bool shows_object = function->kind == KP_FUNCTION_NAMED && function->object != 0;

	if (!function->is_ambiguous) {
		kp_text_table_end_row(&report->table, style, function->name,
				      shows_object ? object->name : "");
		return;
	}

	const char *slash = strrchr(function->file, '/');
	char *detail =
		function->line != 0
			? kp_xasprintf("%s:%u", slash ? slash + 1 : function->file, function->line)
			: kp_xasprintf("%s+0x%" PRIx64, object->name, function->address);

	kp_text_table_end_row(&report->table, style, function->name, detail);
	free(detail);
}
