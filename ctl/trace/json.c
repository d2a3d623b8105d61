#include "ctl/trace/json.h"

#include "ctl/output/json.h"

/* Writes members of the open object. `next_number` is the expected sequence number of the call. */
static void put_call(struct kp_json_writer *json, const struct kp_traced_threads *threads,
		     const struct kp_traced_thread *thread, size_t index, uint64_t next_number)
{
	const struct kp_trace_call *call = &thread->trace.calls[index];

	kp_json_put_count(json, "number", call->number);
	kp_json_put_count(json, "missed", call->number - KP_MIN(call->number, next_number));
	kp_json_put_count(json, "time_ns", call->time_ns);
	kp_json_put_int(json, "depth", thread->nestings[index].depth);
	kp_json_put_string(json, "function", kp_get_traced_name(threads, call->callee));
	kp_json_put_string(json, "caller", kp_get_traced_name(threads, call->caller));
	kp_json_open(json, "arguments", '[');
	for (size_t i = 0; i < KP_TRACE_ARGUMENTS; i++)
		kp_json_put_int(json, nullptr, (int64_t)call->arguments[i]);
	kp_json_close(json, ']');
	kp_json_put_count(json, "stack_pointer", call->stack_pointer);
}

static void put_thread(struct kp_json_writer *json, const struct kp_traced_threads *threads,
		       const struct kp_traced_thread *thread)
{
	uint64_t next_number = UINT64_MAX;

	kp_json_break_line(json);
	kp_json_open(json, nullptr, '{');
	kp_json_put_count(json, "pid", thread->process->pid);
	kp_json_put_string(json, "process", thread->process->name);
	kp_json_put_count(json, "tid", thread->trace.tid);
	kp_json_put_string(json, "name", thread->trace.name);
	kp_json_put_bool(json, "crashed", thread->has_crashed);
	kp_json_open(json, "calls", '[');
	for (size_t i = thread->first_visible; i < thread->trace.count; i++) {
		kp_json_break_line(json);
		kp_json_open(json, nullptr, '{');
		put_call(json, threads, thread, i, next_number);
		kp_json_close(json, '}');
		next_number = thread->trace.calls[i].number + 1;
	}
	kp_json_close(json, ']');
	kp_json_close(json, '}');
}

void kp_write_trace_json(const struct kp_traced_threads *threads, FILE *out)
{
	struct kp_json_writer json = { .out = out, .layout = KP_JSON_COMPACT };

	kp_json_open(&json, nullptr, '{');
	kp_json_open(&json, "threads", '[');
	for (size_t i = 0; i < threads->count; i++)
		put_thread(&json, threads, &threads->at[i]);
	kp_json_close(&json, ']');
	kp_json_close(&json, '}');
}

void kp_write_trace_json_lines(const struct kp_traced_threads *threads,
			       const struct kp_traced_thread *thread, uint64_t next_number,
			       FILE *out)
{
	struct kp_json_writer json = { .out = out, .layout = KP_JSON_COMPACT };

	for (size_t i = thread->first_visible; i < thread->trace.count; i++) {
		kp_json_open(&json, nullptr, '{');
		put_call(&json, threads, thread, i, next_number);
		kp_json_put_count(&json, "pid", thread->process->pid);
		kp_json_put_count(&json, "tid", thread->trace.tid);
		kp_json_close(&json, '}');
		next_number = thread->trace.calls[i].number + 1;
	}
}
