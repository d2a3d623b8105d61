/* The flat profile and the source line table. */
#include "ctl/report/report.h"

#include <stdlib.h>
#include <string.h>

#include "ctl/base/memory.h"

static constexpr int PER_CALL_WIDTH = 10;
static constexpr int MIN_WIDTH_SELF_PER_CALL = 80; /* narrower terminals omit the column */
static constexpr int MIN_WIDTH_TOTAL_WEIGHT = 100;
static constexpr int MIN_WIDTH_TOTAL_PER_CALL = 120;

/* The widths of the optional columns. */
struct flat_layout {
	size_t total_percent;
	size_t total_weight;
	size_t self_per_call;
	size_t total_per_call;
};

static struct flat_layout select_layout(const struct kp_report *report)
{
	const struct kp_view *view = report->view;
	const size_t width = report->table.width;

	return (struct flat_layout){
		.total_percent = view->has_stacks ? KP_PERCENT_WIDTH : 0,
		.total_weight =
			view->has_stacks && width >= (view->has_calls ? MIN_WIDTH_TOTAL_WEIGHT
								      : MIN_WIDTH_SELF_PER_CALL)
				? report->widths.weight
				: 0,
		.self_per_call =
			view->has_per_call && width >= MIN_WIDTH_SELF_PER_CALL ? PER_CALL_WIDTH : 0,
		.total_per_call =
			view->has_per_call && view->has_stacks && width >= MIN_WIDTH_TOTAL_PER_CALL
				? PER_CALL_WIDTH + 1
				: 0,
	};
}

static void add_per_call(struct kp_report *report, size_t width, uint64_t amount, uint64_t calls)
{
	if (amount == 0 || calls == 0)
		kp_column_text(&report->table, width, "-");
	else
		kp_column_text(
			&report->table, width,
			kp_format_scaled(report->view->is_time, (double)amount / (double)calls)
				.text);
}

static void print_function(struct kp_report *report, const struct flat_layout *layout,
			   const struct kp_view_function *function)
{
	kp_report_add_percent_and_weight(report, function->self.value);
	kp_column_decimal(&report->table, layout->total_percent,
			  kp_decimal_from_ratio(function->total.value, report->view->total.value));
	kp_column_weight(&report->table, layout->total_weight, report->view->is_time,
			 function->total.value);
	kp_report_add_calls(report, function->has_calls, function->calls);
	add_per_call(report, layout->self_per_call, function->self.value, function->calls);
	add_per_call(report, layout->total_per_call, function->total.value, function->calls);
	kp_report_end_row(report, KP_STYLE_PLAIN, function);
}

void kp_report_print_flat(struct kp_report *report)
{
	struct kp_text_table *table = &report->table;
	const struct flat_layout layout = select_layout(report);
	const size_t limit =
		kp_filter_get_row_limit(report->filter, table, kp_report_get_page_rows(report));
	size_t count;
	uint32_t *ids = kp_report_select_functions(report, &count);

	if (count != 0) {
		putc('\n', table->out);
		kp_report_add_weight_headings(report, "self");
		kp_column_text(table, layout.total_percent, "total");
		kp_column_text(table, layout.total_weight,
			       report->view->is_time ? "seconds" : "events");
		kp_column_text(table, report->widths.calls, "calls");
		kp_column_text(table, layout.self_per_call, "self/call");
		kp_column_text(table, layout.total_per_call, "total/call");
		kp_text_table_end_row(table, KP_STYLE_BOLD, "function", "");
	}
	for (size_t i = 0; i < KP_MIN(count, limit); i++)
		print_function(report, &layout, &report->view->functions[ids[i]]);
	kp_filter_print_footer(report->filter, table, count, limit, "functions");
	free(ids);
}

void kp_report_print_summary(const struct kp_view *view, size_t max_rows, FILE *out)
{
	const struct kp_filter filter = { .max_rows = max_rows };
	struct kp_report report = kp_report_init(view, &filter, KP_ORDER_SELF, out);

	kp_report_print_heading(&report, "");
	kp_report_print_flat(&report);
}

/* A terminal gets only the basename. */
static const char *get_display_path(const struct kp_text_table *table, const char *file)
{
	const char *slash = table->is_terminal ? strrchr(file, '/') : nullptr;

	return slash ? slash + 1 : file;
}

static void print_line(struct kp_report *report, const struct kp_view_line *line)
{
	const struct kp_view_function *function = &report->view->functions[line->function];

	kp_report_add_percent_and_weight(report, line->self.value);
	if (line->line == 0) {
		kp_report_end_row(report, KP_STYLE_DIM, function);
		return;
	}

	char *text = kp_xasprintf("%s:%u  %s%s%s", get_display_path(&report->table, line->file),
				  line->line, line->inlined, *line->inlined ? " inlined in " : "",
				  function->name);

	kp_text_table_end_row(&report->table, KP_STYLE_PLAIN, text, "");
	free(text);
}

void kp_report_print_lines(struct kp_report *report)
{
	const struct kp_view *view = report->view;
	struct kp_text_table *table = &report->table;
	const size_t limit =
		kp_filter_get_row_limit(report->filter, table, kp_report_get_page_rows(report));
	size_t match_count = 0;
	bool has_line_info = false;

	putc('\n', table->out);
	kp_report_add_weight_headings(report, "self");
	kp_text_table_end_row(table, KP_STYLE_BOLD, "line and function", "");
	for (size_t i = 0; i < view->line_count; i++) {
		const struct kp_view_line *line = &view->lines[i];
		const struct kp_view_function *function = &view->functions[line->function];

		has_line_info |= line->line != 0 && function->object == 0;
		if ((kp_filter_matches(report->filter, function->name) ||
		     (*line->inlined && kp_filter_matches(report->filter, line->inlined))) &&
		    match_count++ < limit)
			print_line(report, line);
	}
	kp_filter_print_footer(report->filter, table, match_count, limit, "lines");
	if (!has_line_info && view->object_count != 0 && view->objects[0].self.value != 0)
		kp_print_paragraph(
			table, KP_STYLE_YELLOW,
			"No source lines for %s: compile it with -g and without -gsplit-dwarf, or install its debug file.",
			view->objects[0].name);
}
