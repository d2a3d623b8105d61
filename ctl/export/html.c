/* A self-contained HTML page: the files in page/, with the view embedded as JSON. */
#include <stdlib.h>
#include <string.h>

#include "ctl/export/export.h"
#include "ctl/export/labels.h"
#include "ctl/output/json.h"
#include "include/segment.h"

static const unsigned char page_markup[] = {
#embed "page/page.html" suffix(, 0)
};

static const unsigned char page_style[] = {
#embed "page/page.css"
};

static const unsigned char page_script[] = {
#embed "page/text.js" suffix(, )
#embed "page/model.js" suffix(, )
#embed "page/boxes.js" suffix(, )
#embed "page/graph.js" suffix(, )
#embed "page/table.js" suffix(, )
#embed "page/page.js"
};

/* Writes an array, evaluating `put_element` for each index `i`. */
#define COLUMN(key, count, put_element)              \
	do {                                         \
		kp_json_break_line(json);            \
		kp_json_open(json, key, '[');        \
		for (size_t i = 0; i < (count); i++) \
			(put_element);               \
		kp_json_close(json, ']');            \
	} while (0)

static void put_index(struct kp_json_writer *json, uint32_t index)
{
	kp_json_put_int(json, nullptr, index == KP_NONE ? -1 : (int64_t)index);
}

static void put_thread(struct kp_json_writer *json, const struct kp_view *view, size_t thread)
{
	char *label = kp_format_thread_label(view, (uint32_t)thread);

	kp_json_put_string(json, nullptr, label);
	free(label);
}

static const char *get_object_kind(const struct kp_view_object *object)
{
	if (!*object->path)
		return "other";
	if (object->kind == KP_OBJECT_EXECUTABLE)
		return "program";
	if (object->kind == KP_OBJECT_KERNEL || object->kind == KP_OBJECT_MODULE)
		return "kernel";
	return "library";
}

static void put_functions(struct kp_json_writer *json, const struct kp_view *view)
{
	const struct kp_view_function *functions = view->functions;
	const struct kp_view_edge *edges = view->edges;

	COLUMN("objectName", view->object_count,
	       kp_json_put_string(json, nullptr, view->objects[i].name));
	COLUMN("objectKind", view->object_count,
	       kp_json_put_string(json, nullptr, get_object_kind(&view->objects[i])));
	COLUMN("functionName", view->function_count,
	       kp_json_put_string(json, nullptr, functions[i].name));
	COLUMN("functionObject", view->function_count, put_index(json, functions[i].object));
	COLUMN("functionCalls", view->function_count,
	       kp_json_put_count_if(json, nullptr, functions[i].has_calls, functions[i].calls));
	COLUMN("edgeCaller", view->edge_count, put_index(json, edges[i].caller));
	COLUMN("edgeCallee", view->edge_count, put_index(json, edges[i].callee));
	COLUMN("edgeCalls", view->edge_count, kp_json_put_count(json, nullptr, edges[i].calls));
}

static void put_stacks(struct kp_json_writer *json, const struct kp_view *view)
{
	const struct kp_view_stack *stacks = view->stacks;

	COLUMN("threadName", view->thread_count, put_thread(json, view, i));
	COLUMN("frameParent", view->node_count, put_index(json, view->nodes[i].parent));
	COLUMN("frameFunction", view->node_count, put_index(json, view->nodes[i].function));
	COLUMN("stackFrame", view->stack_count, put_index(json, stacks[i].node));
	COLUMN("stackThread", view->stack_count, put_index(json, stacks[i].thread));
	COLUMN("stackWeight", view->stack_count,
	       kp_json_put_count(json, nullptr, stacks[i].weight.value));
}

/* The schema is the Profile type in page/model.js. */
static void write_profile(const struct kp_view *view, FILE *out)
{
	struct kp_json_writer *json = &(struct kp_json_writer){ .out = out,
								.layout = KP_JSON_COMPACT,
								.escapes_for_display = true };

	kp_json_open(json, nullptr, '{');
	kp_json_put_string(json, "title", view->title);
	kp_json_put_string(json, "metric", view->metric);
	kp_json_put_string(json, "source", view->source);
	kp_json_put_count(json, "durationNs", view->duration_ns);
	kp_json_put_count(json, "samples", view->total.samples);
	kp_json_put_count(json, "calls", view->calls);
	kp_json_put_count(json, "profiler", view->profiler);
	kp_json_put_count(json, "unsampled", view->unsampled);
	kp_json_put_count(json, "lostSamples", view->lost_samples);
	kp_json_put_count(json, "lostCalls", view->lost_calls);
	COLUMN("notes", view->note_count, kp_json_put_string(json, nullptr, view->notes[i]));
	put_functions(json, view);
	put_stacks(json, view);
	kp_json_put_bool(json, "hasStacks", view->has_stacks);
	kp_json_put_bool(json, "isTime", view->is_time);
	kp_json_close(json, '}');
}

/* Copies `markup` up to `marker`, and returns the position after the marker. */
static const char *copy_up_to(const char *markup, const char *marker, FILE *out)
{
	const char *found = strstr(markup, marker);

	fwrite(markup, 1, (size_t)(found - markup), out);
	return found + strlen(marker);
}

void kp_write_html(const struct kp_view *view, FILE *out)
{
	const char *markup = copy_up_to((const char *)page_markup, "{{style}}", out);

	fwrite(page_style, 1, sizeof(page_style), out);
	markup = copy_up_to(markup, "{{profile}}", out);
	write_profile(view, out);
	markup = copy_up_to(markup, "{{script}}", out);
	fwrite(page_script, 1, sizeof(page_script), out);
	fputs(markup, out);
}
