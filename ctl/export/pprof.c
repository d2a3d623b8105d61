/*
 * pprof's profile.proto, symbolized and gzipped. Each function has one location, and the id of both
 * is the function's index plus one. Protobuf fields may come in any order, so strings are emitted
 * on use and the output is compressed incrementally.
 */
#include <stdlib.h>
#include <string.h>

#include "ctl/base/escape.h"
#include "ctl/export/export.h"
#include "ctl/export/labels.h"
#include "ctl/export/protobuf.h"
#include "include/segment.h"

static constexpr int FLUSH_BYTES = 64 * 1024;

/* Field numbers. */
enum {
	PROFILE_SAMPLE_TYPE = 1,
	PROFILE_SAMPLE = 2,
	PROFILE_MAPPING = 3,
	PROFILE_LOCATION = 4,
	PROFILE_FUNCTION = 5,
	PROFILE_STRING = 6,
	PROFILE_DURATION = 10,
	PROFILE_PERIOD_TYPE = 11,
	PROFILE_PERIOD = 12,
	PROFILE_COMMENT = 13,
	PROFILE_DEFAULT_SAMPLE_TYPE = 14,
	TYPE_NAME = 1,
	TYPE_UNIT = 2,
	SAMPLE_LOCATIONS = 1,
	SAMPLE_VALUES = 2,
	SAMPLE_LABEL = 3,
	LABEL_KEY = 1,
	LABEL_TEXT = 2,
	MAPPING_ID = 1,
	MAPPING_FILE = 5,
	MAPPING_BUILD_ID = 6,
	MAPPING_HAS_FUNCTIONS = 7,
	LOCATION_ID = 1,
	LOCATION_MAPPING = 2,
	LOCATION_ADDRESS = 3,
	LOCATION_LINE = 4,
	LINE_FUNCTION = 1,
	LINE_NUMBER = 2,
	FUNCTION_ID = 1,
	FUNCTION_NAME = 2,
	FUNCTION_SYMBOL = 3,
	FUNCTION_FILE = 4,
	FUNCTION_START_LINE = 5,
};

struct pprof_writer {
	const struct kp_view *view;
	FILE *out;
	z_stream gzip;
	struct kp_buffer profile; /* not yet compressed */
	struct kp_buffer item;    /* a field of the profile, under construction */
	struct kp_buffer nested;  /* a field of the item */
	uint64_t string_count;
};

static uint64_t add_string(struct pprof_writer *writer, const char *text)
{
	if (!*text && writer->string_count)
		return 0;

	char *printable = kp_escape_text(text);

	kp_protobuf_add_string(&writer->profile, PROFILE_STRING, printable);
	free(printable);
	return writer->string_count++;
}

static void end_item(struct pprof_writer *writer, unsigned field)
{
	kp_protobuf_add_message(&writer->profile, field, &writer->item);
	if (writer->profile.size >= FLUSH_BYTES)
		kp_gzip_write(&writer->gzip, &writer->profile, false, writer->out);
}

static void add_type(struct pprof_writer *writer, unsigned field, const char *name,
		     const char *unit)
{
	kp_protobuf_add_uint(&writer->item, TYPE_NAME, add_string(writer, name));
	kp_protobuf_add_uint(&writer->item, TYPE_UNIT, add_string(writer, unit));
	end_item(writer, field);
}

/* The metric is last, because readers that ignore default_sample_type use the last type. */
static void add_types(struct pprof_writer *writer)
{
	const struct kp_view *view = writer->view;
	const char *unit = view->is_time ? "nanoseconds" : "count";

	add_type(writer, PROFILE_SAMPLE_TYPE, "samples", "count");
	add_type(writer, PROFILE_SAMPLE_TYPE, "calls", "count");
	add_type(writer, PROFILE_SAMPLE_TYPE, view->metric, unit);
	add_type(writer, PROFILE_PERIOD_TYPE, view->metric, unit);
	kp_protobuf_add_uint(&writer->profile, PROFILE_DEFAULT_SAMPLE_TYPE,
			     add_string(writer, view->metric));
}

static void add_summary(struct pprof_writer *writer)
{
	const struct kp_view *view = writer->view;
	struct kp_buffer *profile = &writer->profile;

	if (view->is_time && view->rate)
		kp_protobuf_add_uint(profile, PROFILE_PERIOD, KP_NS_PER_SECOND / view->rate);
	else if (view->total.samples)
		kp_protobuf_add_uint(profile, PROFILE_PERIOD,
				     view->total.value / view->total.samples);
	kp_protobuf_add_uint(profile, PROFILE_DURATION, view->duration_ns);
	kp_protobuf_add_uint(profile, PROFILE_COMMENT, add_string(writer, view->source));
	for (size_t i = 0; i < view->note_count; i++)
		kp_protobuf_add_uint(profile, PROFILE_COMMENT, add_string(writer, view->notes[i]));
}

static void add_mappings(struct pprof_writer *writer, bool executables)
{
	for (size_t i = 0; i < writer->view->object_count; i++) {
		const struct kp_view_object *object = &writer->view->objects[i];
		struct kp_buffer *mapping = &writer->item;

		if (!*object->path || (object->kind == KP_OBJECT_EXECUTABLE) != executables)
			continue;
		kp_protobuf_add_uint(mapping, MAPPING_ID, i + 1);
		kp_protobuf_add_uint(mapping, MAPPING_FILE, add_string(writer, object->path));
		kp_protobuf_add_uint(mapping, MAPPING_BUILD_ID,
				     add_string(writer, object->build_id));
		kp_protobuf_add_uint(mapping, MAPPING_HAS_FUNCTIONS, true);
		end_item(writer, PROFILE_MAPPING);
	}
}

static void add_function(struct pprof_writer *writer, size_t index, const char *label)
{
	const struct kp_view_function *function = &writer->view->functions[index];
	struct kp_buffer *item = &writer->item;

	kp_protobuf_add_uint(item, FUNCTION_ID, index + 1);
	kp_protobuf_add_uint(item, FUNCTION_NAME, add_string(writer, label));
	/* If system_name equals name, pprof strips what looks like arguments from the name. */
	if (strcmp(function->symbol, function->name) != 0)
		kp_protobuf_add_uint(item, FUNCTION_SYMBOL, add_string(writer, function->symbol));
	kp_protobuf_add_uint(item, FUNCTION_FILE, add_string(writer, function->file));
	kp_protobuf_add_uint(item, FUNCTION_START_LINE, function->line);
	end_item(writer, PROFILE_FUNCTION);
}

static void add_location(struct pprof_writer *writer, size_t index)
{
	const struct kp_view_function *function = &writer->view->functions[index];

	kp_protobuf_add_uint(&writer->item, LOCATION_ID, index + 1);
	if (*writer->view->objects[function->object].path)
		kp_protobuf_add_uint(&writer->item, LOCATION_MAPPING, function->object + 1);
	kp_protobuf_add_uint(&writer->item, LOCATION_ADDRESS, function->address);
	kp_protobuf_add_uint(&writer->nested, LINE_FUNCTION, index + 1);
	kp_protobuf_add_uint(&writer->nested, LINE_NUMBER, function->line);
	kp_protobuf_add_message(&writer->item, LOCATION_LINE, &writer->nested);
	end_item(writer, PROFILE_LOCATION);
}

static void add_functions(struct pprof_writer *writer)
{
	char **labels = kp_create_function_labels(writer->view);

	for (size_t i = 0; labels[i]; i++) {
		add_function(writer, i, labels[i]);
		add_location(writer, i);
	}
	kp_free_labels(labels);
}

static void begin_sample(struct pprof_writer *writer, const uint32_t *functions, size_t depth,
			 struct kp_weight weight, uint64_t calls)
{
	for (size_t i = 0; i < depth; i++)
		kp_protobuf_add_varint(&writer->nested, functions[i] + 1);
	kp_protobuf_add_message(&writer->item, SAMPLE_LOCATIONS, &writer->nested);
	kp_protobuf_add_varint(&writer->nested, weight.samples);
	kp_protobuf_add_varint(&writer->nested, calls);
	kp_protobuf_add_varint(&writer->nested, weight.value);
	kp_protobuf_add_message(&writer->item, SAMPLE_VALUES, &writer->nested);
}

static uint64_t add_thread_name(struct pprof_writer *writer, uint32_t thread)
{
	char *label = kp_format_thread_label(writer->view, thread);
	const uint64_t string = add_string(writer, label);

	free(label);
	return string;
}

static void add_stacks(struct pprof_writer *writer)
{
	const struct kp_view *view = writer->view;
	const uint64_t key = add_string(writer, "thread");
	struct kp_call_path path = { 0 };
	uint64_t thread_name = 0;

	for (size_t i = 0; i < view->stack_count; i++) {
		const struct kp_view_stack *stack = &view->stacks[i];

		if (i == 0 || stack->thread != stack[-1].thread)
			thread_name = add_thread_name(writer, stack->thread);
		kp_view_get_call_path(view, stack->node, &path);
		begin_sample(writer, path.functions, path.depth, stack->weight, 0);
		kp_protobuf_add_uint(&writer->nested, LABEL_KEY, key);
		kp_protobuf_add_uint(&writer->nested, LABEL_TEXT, thread_name);
		kp_protobuf_add_message(&writer->item, SAMPLE_LABEL, &writer->nested);
		end_item(writer, PROFILE_SAMPLE);
	}
	free(path.functions);
}

/* A counted arc is a stack of depth 2, so a function's flat value is its exact call count. */
static void add_arcs(struct pprof_writer *writer)
{
	for (size_t i = 0; i < writer->view->edge_count; i++) {
		const struct kp_view_edge *edge = &writer->view->edges[i];
		const uint32_t functions[] = { edge->callee, edge->caller };

		if (edge->calls == 0)
			continue;
		begin_sample(writer, functions, 2, (struct kp_weight){ 0 }, edge->calls);
		end_item(writer, PROFILE_SAMPLE);
	}
}

void kp_write_pprof(const struct kp_view *view, FILE *out)
{
	struct pprof_writer writer = { .view = view, .out = out };

	kp_gzip_begin(&writer.gzip);
	add_string(&writer, "");
	add_types(&writer);
	add_summary(&writer);
	/* pprof treats the first mapping as the main executable. */
	add_mappings(&writer, true);
	add_mappings(&writer, false);
	add_functions(&writer);
	add_stacks(&writer);
	add_arcs(&writer);
	kp_gzip_write(&writer.gzip, &writer.profile, true, out);
	kp_buffer_release(&writer.profile);
	kp_buffer_release(&writer.item);
	kp_buffer_release(&writer.nested);
}
