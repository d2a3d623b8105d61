/*
 * The callgrind format. callgrind_annotate treats the cost of a call with count 0 as the caller's
 * self cost, so an edge that was only sampled has count 1. The second event, Calls, is exact: it is
 * 0 on such an edge.
 */
#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "ctl/analysis/rows.h"
#include "ctl/analysis/sort.h"
#include "ctl/base/escape.h"
#include "ctl/base/memory.h"
#include "ctl/export/edge_costs.h"
#include "ctl/export/export.h"
#include "ctl/export/labels.h"
#include "include/kernelprof.h"

/* Name compression: "(7) main" on first use, and "(7)" afterward. */
struct compressed_name {
	const char *text; /* keyed by pointer: an equal string just gets another id */
	bool was_written;
};

#define NAME_LAYOUT KP_ROW_LAYOUT(struct compressed_name, was_written)

struct callgrind_writer {
	const struct kp_view *view;
	FILE *out;
	char **labels;
	uint64_t *edge_costs;
	uint32_t *line_order; /* indexes of view->lines, by function and line */
	struct kp_table objects, files, functions;
	size_t next_edge, next_line;
};

static void write_text_line(const char *key, const char *text, FILE *out)
{
	fputs(key, out);
	kp_print_escaped(text, out);
	fputc('\n', out);
}

static void write_event_name(const struct kp_view *view, FILE *out)
{
	for (const char *next = view->metric; *next; next++)
		fputc(isalnum((unsigned char)*next) ? *next : '_', out);
	fputs(view->is_time ? "_ns" : "", out);
}

static void write_header(const struct kp_view *view, FILE *out)
{
	fputs("# callgrind format\nversion: 1\ncreator: kernelprof-" KERNELPROF_VERSION "\n", out);
	write_text_line("cmd: ", view->title, out);
	write_text_line("desc: Source: ", view->source, out);
	for (size_t i = 0; i < view->note_count; i++)
		write_text_line("desc: Note: ", view->notes[i], out);
	fputs("desc: Note: A call that was sampled but not counted shows as 1x, with 0 Calls.\n"
	      "positions: line\nevents: ",
	      out);
	write_event_name(view, out);
	fprintf(out, " Calls\nsummary: %" PRIu64 " %" PRIu64 "\n", view->total.value, view->calls);
}

static void write_name(const char *key, struct kp_table *names, const char *text, FILE *out)
{
	struct compressed_name *name =
		kp_find_or_add_row(names, NAME_LAYOUT, &(struct compressed_name){ .text = text });

	fprintf(out, "%s=(%td)", key, name - (struct compressed_name *)names->at + 1);
	if (name->was_written)
		fputc('\n', out);
	else
		write_text_line(" ", text[strspn(text, " ")] ? text : "???", out);
	name->was_written = true;
}

/* Lines inlined from another file are attributed to the function's first line. */
static void write_self_cost(struct callgrind_writer *writer, uint32_t index)
{
	const struct kp_view_function *function = &writer->view->functions[index];
	uint64_t remaining = function->self.value;

	for (; writer->next_line < writer->view->line_count; writer->next_line++) {
		const struct kp_view_line *line =
			&writer->view->lines[writer->line_order[writer->next_line]];

		if (line->function != index)
			break;
		if (line->line == 0 || strcmp(line->file, function->file) != 0)
			continue;
		fprintf(writer->out, "%" PRIu32 " %" PRIu64 "\n", line->line, line->self.value);
		remaining -= line->self.value;
	}
	fprintf(writer->out, "%" PRIu32 " %" PRIu64 " %" PRIu64 "\n", function->line, remaining,
		function->calls);
}

static void write_call(struct callgrind_writer *writer, const struct kp_view_edge *edge,
		       uint64_t cost)
{
	const struct kp_view *view = writer->view;
	const struct kp_view_function *caller = &view->functions[edge->caller];
	const struct kp_view_function *callee = &view->functions[edge->callee];

	if (callee->object != caller->object)
		write_name("cob", &writer->objects, view->objects[callee->object].path,
			   writer->out);
	if (strcmp(callee->file, caller->file) != 0)
		write_name("cfi", &writer->files, callee->file, writer->out);
	write_name("cfn", &writer->functions, writer->labels[edge->callee], writer->out);
	fprintf(writer->out, "calls=%" PRIu64 " %" PRIu32 "\n%" PRIu32 " %" PRIu64 " %" PRIu64 "\n",
		KP_MAX(edge->calls, 1), callee->line, caller->line, cost, edge->calls);
}

static void write_function(struct callgrind_writer *writer, uint32_t index)
{
	const struct kp_view *view = writer->view;
	const struct kp_view_function *function = &view->functions[index];

	fputc('\n', writer->out);
	write_name("ob", &writer->objects, view->objects[function->object].path, writer->out);
	write_name("fl", &writer->files, function->file, writer->out);
	write_name("fn", &writer->functions, writer->labels[index], writer->out);
	write_self_cost(writer, index);
	for (size_t *next = &writer->next_edge;
	     *next < view->edge_count && view->edges[*next].caller == index; ++*next)
		write_call(writer, &view->edges[*next], writer->edge_costs[*next]);
}

void kp_write_callgrind(const struct kp_view *view, FILE *out)
{
	struct callgrind_writer writer = {
		.view = view,
		.out = out,
		.labels = kp_create_function_labels(view),
		.edge_costs = kp_compute_edge_costs(view),
		.line_order = KP_SORT_INDEXES(view->lines, view->line_count,
					      KP_ASCENDING(view->lines, function),
					      KP_ASCENDING(view->lines, line)),
	};

	write_header(view, out);
	for (uint32_t i = 0; i < view->function_count; i++)
		write_function(&writer, i);
	kp_table_release(&writer.objects, NAME_LAYOUT);
	kp_table_release(&writer.files, NAME_LAYOUT);
	kp_table_release(&writer.functions, NAME_LAYOUT);
	free(writer.line_order);
	free(writer.edge_costs);
	kp_free_labels(writer.labels);
}
