/* The call graph: each function with its callers and callees. */
#include "ctl/report/report.h"

#include <stdlib.h>

#include "ctl/analysis/sort.h"
#include "ctl/base/memory.h"

static constexpr int MAX_TERMINAL_ENTRIES = 20;
static constexpr int MAX_TERMINAL_EDGES = 8;
static constexpr int ARROW_WIDTH = 3;

/* The incoming or outgoing edges of each function, by descending weight, in CSR form. */
struct adjacency {
	bool are_callers;
	uint32_t *first; /* offsets into `edges`, function_count + 1 of them */
	const struct kp_view_edge **edges;
};

static struct adjacency build_adjacency(const struct kp_view *view, const uint32_t *sorted,
					bool are_callers)
{
	const struct adjacency adjacency = { are_callers,
					     kp_xcalloc(view->function_count + 1, sizeof(uint32_t)),
					     kp_xcalloc(view->edge_count, sizeof(void *)) };

	for (size_t i = 0; i < view->edge_count; i++)
		adjacency.first[are_callers ? view->edges[i].callee : view->edges[i].caller]++;
	for (size_t i = 0; i < view->function_count; i++)
		adjacency.first[i + 1] += adjacency.first[i];
	for (size_t i = view->edge_count; i-- > 0;) {
		const struct kp_view_edge *edge = &view->edges[sorted[i]];

		adjacency.edges[--adjacency.first[are_callers ? edge->callee : edge->caller]] =
			edge;
	}
	return adjacency;
}

static void print_edge(struct kp_report *report, const struct kp_view_edge *edge, bool is_caller)
{
	const struct kp_view *view = report->view;

	if (view->has_stacks)
		kp_report_add_percent_and_weight(report, edge->sampled.value);
	kp_column_text(&report->table, report->widths.weight, "");
	kp_report_add_calls(report, edge->calls != 0, edge->calls);
	kp_column_text(&report->table, ARROW_WIDTH, is_caller ? "<-" : "->");
	kp_report_end_row(report, KP_STYLE_PLAIN,
			  &view->functions[is_caller ? edge->caller : edge->callee]);
}

static void print_omitted(struct kp_report *report, size_t count, bool are_callers)
{
	char *text = kp_xasprintf("%zu more", count);

	if (report->view->has_stacks)
		kp_column_text(&report->table, KP_PERCENT_WIDTH + 1 + report->widths.weight, "");
	kp_column_text(&report->table, report->widths.weight, "");
	kp_column_text(&report->table, report->widths.calls, "");
	kp_column_text(&report->table, ARROW_WIDTH, are_callers ? "<-" : "->");
	kp_text_table_end_row(&report->table, KP_STYLE_DIM, text, "");
	free(text);
}

/* With --filter or --all, the number of edges is not limited. */
static void print_edges(struct kp_report *report, const struct adjacency *adjacency,
			size_t function)
{
	const bool is_limited =
		report->table.is_terminal && !report->filter->shows_all && !report->filter->pattern;
	const size_t first = adjacency->first[function];
	const size_t count = adjacency->first[function + 1] - first;
	const size_t shown =
		is_limited && count > MAX_TERMINAL_EDGES + 1 ? MAX_TERMINAL_EDGES : count;

	for (size_t i = 0; i < shown; i++)
		print_edge(report, adjacency->edges[first + i], adjacency->are_callers);
	if (shown < count)
		print_omitted(report, count - shown, adjacency->are_callers);
}

static void print_primary_row(struct kp_report *report, const struct kp_view_function *function)
{
	if (report->view->has_stacks)
		kp_report_add_percent_and_weight(report, function->total.value);
	kp_report_add_weight(report, function->self.value);
	kp_report_add_calls(report, function->has_calls, function->calls);
	kp_report_end_row(report, KP_STYLE_BOLD, function);
}

static void print_heading(struct kp_report *report)
{
	struct kp_text_table *table = &report->table;

	putc('\n', table->out);
	if (report->view->has_stacks)
		kp_report_add_weight_headings(report, "total");
	kp_column_text(table, report->widths.weight, "self");
	kp_column_text(table, report->widths.calls, "calls");
	kp_text_table_end_row(table, KP_STYLE_BOLD, "<- callers, function, -> callees", "");
}

void kp_report_print_graph(struct kp_report *report)
{
	const struct kp_view *view = report->view;
	const size_t limit =
		kp_filter_get_row_limit(report->filter, &report->table, MAX_TERMINAL_ENTRIES);
	uint32_t *sorted = KP_SORT_INDEXES(view->edges, view->edge_count,
					   KP_DESCENDING(view->edges, sampled.value),
					   KP_DESCENDING(view->edges, calls));
	const struct adjacency callers = build_adjacency(view, sorted, true);
	const struct adjacency callees = build_adjacency(view, sorted, false);
	size_t count;
	uint32_t *ids = kp_report_select_functions(report, &count);

	print_heading(report);
	for (size_t i = 0; i < KP_MIN(count, limit); i++) {
		putc_unlocked('\n', report->table.out);
		print_edges(report, &callers, ids[i]);
		print_primary_row(report, &view->functions[ids[i]]);
		print_edges(report, &callees, ids[i]);
	}
	kp_filter_print_footer(report->filter, &report->table, count, limit, "functions");
	free(ids);
	free(callers.first);
	free(callers.edges);
	free(callees.first);
	free(callees.edges);
	free(sorted);
}
