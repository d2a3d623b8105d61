/* speedscope's JSON: shared frames, and one sampled profile for each thread. */
#include <stdlib.h>

#include "ctl/base/memory.h"
#include "ctl/export/export.h"
#include "ctl/export/labels.h"
#include "ctl/output/json.h"
#include "include/kernelprof.h"

/* Identifies the format; it is never fetched. */
#define SCHEMA "https://www.speedscope.app/file-format-schema.json"

/* By descending thread weight, then in preorder, so that common frames are drawn merged. */
static int compare_stacks(const void *left, const void *right, void *context)
{
	const struct kp_view_stack *a = left, *b = right;
	const struct kp_view *view = context;
	const uint64_t a_weight = view->threads[a->thread].self.value;
	const uint64_t b_weight = view->threads[b->thread].self.value;
	const uint32_t a_index = view->nodes[a->node].preorder_index;
	const uint32_t b_index = view->nodes[b->node].preorder_index;

	if (a_weight != b_weight)
		return a_weight > b_weight ? -1 : 1;
	if (a->thread != b->thread)
		return a->thread < b->thread ? -1 : 1;
	return (a_index > b_index) - (a_index < b_index);
}

static struct kp_view_stack *sort_stacks(const struct kp_view *view)
{
	struct kp_view_stack *stacks = kp_xcalloc(view->stack_count, sizeof(*stacks));

	for (size_t i = 0; i < view->stack_count; i++)
		stacks[i] = view->stacks[i];
	qsort_r(stacks, view->stack_count, sizeof(*stacks), compare_stacks, (void *)view);
	return stacks;
}

static void put_frames(struct kp_json_writer *json, const struct kp_view *view)
{
	char **labels = kp_create_function_labels(view);

	kp_json_open(json, "frames", '[');
	for (size_t i = 0; i < view->function_count; i++) {
		const struct kp_view_function *function = &view->functions[i];

		kp_json_break_line(json);
		kp_json_open(json, nullptr, '{');
		kp_json_put_string(json, "name", labels[i]);
		if (*function->file) {
			kp_json_put_string(json, "file", function->file);
			kp_json_put_count(json, "line", function->line);
		}
		kp_json_close(json, '}');
	}
	kp_json_close(json, ']');
	kp_free_labels(labels);
}

static void put_samples(struct kp_json_writer *json, const struct kp_view *view,
			const struct kp_view_stack *stacks, size_t count)
{
	struct kp_call_path path = { 0 };

	kp_json_open(json, "samples", '[');
	for (size_t i = 0; i < count; i++) {
		kp_view_get_call_path(view, stacks[i].node, &path);
		kp_json_open(json, nullptr, '[');
		for (size_t depth = path.depth; depth-- > 0;)
			kp_json_put_count(json, nullptr, path.functions[depth]);
		kp_json_close(json, ']');
	}
	kp_json_close(json, ']');
	free(path.functions);
}

static void put_profile(struct kp_json_writer *json, const struct kp_view *view, const char *name,
			const struct kp_view_stack *stacks, size_t count)
{
	uint64_t total = 0;

	kp_json_break_line(json);
	kp_json_open(json, nullptr, '{');
	kp_json_put_string(json, "type", "sampled");
	kp_json_put_string(json, "name", name);
	kp_json_put_string(json, "unit", view->is_time ? "nanoseconds" : "none");
	put_samples(json, view, stacks, count);
	kp_json_open(json, "weights", '[');
	for (size_t i = 0; i < count; i++) {
		kp_json_put_count(json, nullptr, stacks[i].weight.value);
		total += stacks[i].weight.value;
	}
	kp_json_close(json, ']');
	kp_json_put_count(json, "startValue", 0);
	kp_json_put_count(json, "endValue", total);
	kp_json_close(json, '}');
}

static void put_profiles(struct kp_json_writer *json, const struct kp_view *view)
{
	struct kp_view_stack *stacks = sort_stacks(view);

	kp_json_open(json, "profiles", '[');
	/* speedscope rejects a file without a profile. */
	if (view->stack_count == 0)
		put_profile(json, view, view->title, stacks, 0);
	for (size_t first = 0, end = 1; first < view->stack_count; first = end++) {
		char *name = kp_format_thread_label(view, stacks[first].thread);

		while (end < view->stack_count && stacks[end].thread == stacks[first].thread)
			end++;
		put_profile(json, view, name, &stacks[first], end - first);
		free(name);
	}
	kp_json_close(json, ']');
	free(stacks);
}

void kp_write_speedscope(const struct kp_view *view, FILE *out)
{
	struct kp_json_writer json = { .out = out,
				       .layout = KP_JSON_COMPACT,
				       .escapes_for_display = true };
	char *name = kp_xasprintf("%s: %s", view->title, view->metric);

	kp_json_open(&json, nullptr, '{');
	kp_json_put_string(&json, "$schema", SCHEMA);
	kp_json_put_string(&json, "exporter", "kernelprof@" KERNELPROF_VERSION);
	kp_json_put_count(&json, "activeProfileIndex", 0);
	kp_json_put_string(&json, "name", name);
	kp_json_open(&json, "shared", '{');
	put_frames(&json, view);
	kp_json_close(&json, '}');
	put_profiles(&json, view);
	kp_json_close(&json, '}');
	free(name);
}
