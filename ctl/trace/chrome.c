#include "ctl/trace/chrome.h"

#include <stdlib.h>

#include "ctl/base/memory.h"
#include "ctl/output/json.h"
#include "gmon/trace/text.h"

struct timeline {
	struct kp_json_writer json;
	const struct kp_traced_thread *thread;
	uint64_t origin_ns;
	uint64_t now_ns;
	int64_t *open_depths; /* a stack: the calls that have no end event yet */
	size_t open_count;
};

/* Leaves the object open. `name` may be nullptr. */
static void open_event(struct timeline *timeline, const char *phase, const char *name)
{
	struct kp_json_writer *json = &timeline->json;

	kp_json_break_line(json);
	kp_json_open(json, nullptr, '{');
	kp_json_put_string(json, "ph", phase);
	if (name)
		kp_json_put_string(json, "name", name);
	kp_json_put_double(json, "ts", (double)(timeline->now_ns - timeline->origin_ns) / 1000);
	kp_json_put_count(json, "pid", timeline->thread->process->pid);
	kp_json_put_count(json, "tid", timeline->thread->trace.tid);
}

static void put_metadata(struct timeline *timeline, const char *name, const char *value)
{
	open_event(timeline, "M", name);
	kp_json_open(&timeline->json, "args", '{');
	kp_json_put_string(&timeline->json, "name", value);
	kp_json_close(&timeline->json, '}');
	kp_json_close(&timeline->json, '}');
}

static void end_calls(struct timeline *timeline, int64_t min_depth)
{
	while (timeline->open_count > 0 &&
	       timeline->open_depths[timeline->open_count - 1] >= min_depth) {
		open_event(timeline, "E", nullptr);
		kp_json_close(&timeline->json, '}');
		timeline->open_count--;
	}
}

/* As strings, because JavaScript numbers have only 53 bits. */
static void put_arguments(struct kp_json_writer *json, const struct kp_trace_call *call)
{
	static const char *const keys[KP_TRACE_ARGUMENTS] = { "arg1", "arg2", "arg3" };

	kp_json_open(json, "args", '{');
	for (size_t i = 0; i < KP_TRACE_ARGUMENTS; i++) {
		char bytes[32];
		struct kp_string_builder text = kp_string_builder_init(bytes, sizeof bytes);

		kp_trace_add_argument(&text, call->arguments[i]);
		kp_json_put_string(json, keys[i], bytes);
	}
	kp_json_close(json, '}');
}

static void begin_call(struct timeline *timeline, const struct kp_traced_threads *threads,
		       size_t index)
{
	const struct kp_trace_call *call = &timeline->thread->trace.calls[index];
	const int64_t depth = timeline->thread->nestings[index].depth;

	timeline->now_ns = KP_MAX(timeline->now_ns, call->time_ns);
	end_calls(timeline, depth);
	timeline->open_depths[timeline->open_count++] = depth;
	open_event(timeline, "B", kp_get_traced_name(threads, call->callee));
	put_arguments(&timeline->json, call);
	kp_json_close(&timeline->json, '}');
}

static void put_thread_events(struct timeline *timeline, const struct kp_traced_threads *threads)
{
	const struct kp_traced_thread *thread = timeline->thread;

	timeline->now_ns = timeline->origin_ns;
	timeline->open_depths = kp_xcalloc(thread->trace.count, sizeof *timeline->open_depths);
	put_metadata(timeline, "process_name", thread->process->name);
	put_metadata(timeline, "thread_name", thread->trace.name);
	for (size_t i = thread->first_visible; i < thread->trace.count; i++)
		begin_call(timeline, threads, i);
	/* Viewers drop events of zero duration. */
	timeline->now_ns++;
	end_calls(timeline, 0);
	free(timeline->open_depths);
}

void kp_write_trace_chrome(const struct kp_traced_threads *threads, FILE *out)
{
	struct timeline timeline = { .json = { .out = out, .layout = KP_JSON_COMPACT },
				     .origin_ns = UINT64_MAX };

	for (size_t i = 0; i < threads->count; i++) {
		const struct kp_traced_thread *thread = &threads->at[i];

		timeline.origin_ns = KP_MIN(timeline.origin_ns,
					    thread->trace.calls[thread->first_visible].time_ns);
	}
	kp_json_open(&timeline.json, nullptr, '{');
	kp_json_put_string(&timeline.json, "displayTimeUnit", "ns");
	kp_json_open(&timeline.json, "traceEvents", '[');
	for (size_t i = 0; i < threads->count; i++) {
		timeline.thread = &threads->at[i];
		put_thread_events(&timeline, threads);
	}
	kp_json_close(&timeline.json, ']');
	kp_json_close(&timeline.json, '}');
}
