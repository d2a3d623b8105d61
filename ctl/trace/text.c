#include "ctl/trace/text.h"

#include <stdlib.h>
#include <string.h>

#include "ctl/base/escape.h"
#include "ctl/base/memory.h"

static constexpr int MAX_CRASH_CALLS = 20;

void kp_print_thread_title(const struct kp_traced_thread *thread, FILE *out)
{
	char *process = kp_escape_text(thread->process->name);
	char *suffix = kp_xasprintf(" of %.64s (PID %u)%s", process, thread->process->pid,
				    thread->has_crashed ? ", which crashed" : "");
	char bytes[KP_TRACE_TEXT_BYTES];
	struct kp_string_builder text = kp_string_builder_init(bytes, sizeof bytes);

	kp_trace_add_title(&text, &thread->trace, suffix);
	fputs(bytes, out);
	free(suffix);
	free(process);
}

void kp_print_trace_headings(FILE *out)
{
	char bytes[KP_TRACE_TEXT_BYTES];
	struct kp_string_builder text = kp_string_builder_init(bytes, sizeof bytes);

	kp_trace_add_columns(&text);
	fputs(bytes, out);
}

void kp_print_traced_calls(const struct kp_traced_threads *threads,
			   const struct kp_traced_thread *thread, struct kp_trace_listing *listing,
			   FILE *out)
{
	char *bytes = nullptr;

	for (size_t i = thread->first_visible; i < thread->trace.count; i++) {
		const struct kp_trace_call *call = &thread->trace.calls[i];
		const char *name = kp_get_traced_name(threads, call->callee);
		const size_t size = strlen(name) + KP_TRACE_TEXT_BYTES;

		bytes = kp_xrealloc(bytes, size, 1);

		struct kp_string_builder text = kp_string_builder_init(bytes, size);

		kp_trace_add_call(&text, listing, call, thread->nestings[i].depth, name);
		fwrite(bytes, 1, text.length, out);
	}
	free(bytes);
}

static void print_thread(const struct kp_traced_threads *threads,
			 const struct kp_traced_thread *thread, FILE *out)
{
	struct kp_trace_listing listing = {
		.next_number = thread->trace.calls[thread->first_visible].number,
	};

	kp_print_thread_title(thread, out);
	kp_print_trace_headings(out);
	kp_print_traced_calls(threads, thread, &listing, out);
}

void kp_print_trace(const struct kp_traced_threads *threads, FILE *out)
{
	for (size_t i = 0; i < threads->count; i++) {
		if (i > 0)
			fputc('\n', out);
		print_thread(threads, &threads->at[i], out);
	}
}

static uint64_t get_last_call_time(const struct kp_traced_thread *thread)
{
	return thread->trace.calls[thread->trace.count - 1].time_ns;
}

void kp_print_crash_trace(const struct kp_profile *profile, FILE *out)
{
	struct kp_traced_threads threads = kp_split_trace_by_thread(profile, MAX_CRASH_CALLS, 0);
	const struct kp_traced_thread *latest = nullptr;
	bool has_printed = false;

	for (size_t i = 0; i < threads.count; i++) {
		const struct kp_traced_thread *thread = &threads.at[i];

		if (!latest || get_last_call_time(thread) > get_last_call_time(latest))
			latest = thread;
		if (!thread->has_crashed)
			continue;
		fputs("The last calls of ", out);
		print_thread(&threads, thread, out);
		has_printed = true;
	}
	if (latest && !has_printed) {
		fputs("The last calls of all were those of ", out);
		print_thread(&threads, latest, out);
	}
	kp_traced_threads_release(&threads);
}
