#include "ctl/trace/threads.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "ctl/base/escape.h"
#include "ctl/base/memory.h"
#include "ctl/symbols/demangle.h"

static char *format_location(const struct kp_profile *profile,
			     const struct kp_profile_location *location)
{
	const char *path = profile->objects.at[location->object].path;

	if (location->function != KP_NONE) {
		const char *symbol = profile->functions.at[location->function].name;
		char *demangled = kp_demangle(symbol);

		return demangled ? demangled : kp_xstrdup(symbol);
	}
	if (location->object < KP_PSEUDO_OBJECTS)
		return kp_xstrdup(path);
	return kp_xasprintf("%s+0x%" PRIx64, basename(path), location->address);
}

const char *kp_get_traced_name(const struct kp_traced_threads *threads, kp_location location)
{
	char **name = &threads->names[location];

	if (!*name) {
		char *raw = format_location(threads->profile,
					    &threads->profile->locations.at[location]);

		*name = kp_escape_text(raw);
		free(raw);
	}
	return *name;
}

static struct kp_trace_function get_trace_function(const struct kp_profile *profile, kp_location id)
{
	const struct kp_profile_location *location = &profile->locations.at[id];

	return (struct kp_trace_function){
		.id = location->function == KP_NONE ? 0 : (uint64_t)location->function + 1,
		.object = location->object,
		.is_in_vdso = profile->objects.at[location->object].identity.kind == KP_OBJECT_VDSO,
	};
}

static void compute_nesting(const struct kp_profile *profile, struct kp_traced_thread *thread,
			    size_t max_calls)
{
	const struct kp_trace *trace = &thread->trace;
	void *scratch = kp_xcalloc(1, kp_trace_nest_scratch_bytes(trace->count));

	thread->nestings = kp_xcalloc(trace->count, sizeof *thread->nestings);
	for (size_t i = 0; i < trace->count; i++) {
		thread->nestings[i].caller = get_trace_function(profile, trace->calls[i].caller);
		thread->nestings[i].callee = get_trace_function(profile, trace->calls[i].callee);
	}
	kp_trace_compute_depths(trace, thread->nestings, scratch);
	thread->first_visible = kp_trace_keep_last(thread->nestings, trace->count, max_calls);
	free(scratch);
}

static void add_call(struct kp_trace *trace, const struct kp_traced_call *row)
{
	struct kp_trace_call *call = KP_APPEND(trace->calls, trace->count);

	*call = (struct kp_trace_call){ .number = row->number,
					.time_ns = row->time_ns,
					.caller = row->caller,
					.callee = row->callee,
					.stack_pointer = row->stack_pointer };
	memcpy(call->arguments, row->arguments, sizeof call->arguments);
}

static size_t count_calls_since(const struct kp_trace *trace, uint64_t since_ns)
{
	size_t start = 0;

	while (start < trace->count && trace->calls[start].time_ns < since_ns)
		start++;
	return trace->count - start;
}

static void set_thread_identity(const struct kp_profile *profile, struct kp_traced_thread *thread,
				const struct kp_thread *row)
{
	thread->process = &profile->processes.at[row->process];
	thread->trace.tid = row->tid;
	thread->has_crashed = row->tid != 0 && row->tid == thread->process->crashed_tid;
	snprintf(thread->trace.name, sizeof thread->trace.name, "%s", row->name);
}

struct kp_traced_threads kp_split_trace_by_thread(const struct kp_profile *profile,
						  size_t max_calls, uint64_t since_ns)
{
	struct kp_traced_threads threads = {
		.profile = profile,
		.at = kp_xcalloc(profile->threads.count, sizeof *threads.at),
		.names = kp_xcalloc(profile->locations.count, sizeof *threads.names),
	};

	for (kp_id id = 0; id < profile->trace.count; id++)
		add_call(&threads.at[profile->trace.at[id].thread].trace, &profile->trace.at[id]);
	for (kp_id id = 0; id < profile->threads.count; id++) {
		struct kp_traced_thread thread = threads.at[id];
		const size_t visible_count =
			KP_MIN(max_calls, count_calls_since(&thread.trace, since_ns));

		if (visible_count == 0) {
			free(thread.trace.calls);
			continue;
		}
		set_thread_identity(profile, &thread, &profile->threads.at[id]);
		compute_nesting(profile, &thread, visible_count);
		threads.at[threads.count++] = thread;
	}
	return threads;
}

void kp_traced_threads_release(struct kp_traced_threads *threads)
{
	for (size_t i = 0; i < threads->count; i++) {
		free(threads->at[i].trace.calls);
		free(threads->at[i].nestings);
	}
	for (kp_id id = 0; id < threads->profile->locations.count; id++)
		free(threads->names[id]);
	free(threads->at);
	free(threads->names);
}
