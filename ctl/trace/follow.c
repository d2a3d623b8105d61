#include "ctl/trace/follow.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "ctl/base/clock.h"
#include "ctl/symbols/symbols.h"
#include "ctl/target/source.h"
#include "ctl/trace/json.h"
#include "ctl/trace/text.h"

/* The poll interval doubles while there are no new calls. */
static constexpr int MIN_POLL_INTERVAL_NS = 1000000;
static constexpr int MAX_POLL_INTERVAL_NS = 16000000;

/* The output position in one thread's trace. */
struct follow_cursor {
	uint64_t tid;
	uint64_t exec_count;
	/* End of key. */
	struct kp_trace_listing listing;
	int64_t depth; /* of the last call */
};

#define CURSOR_LAYOUT KP_ROW_LAYOUT(struct follow_cursor, listing)

struct follower {
	struct kp_target *target;
	struct kp_symbolizer *symbolizer;
	KP_TABLE(struct follow_cursor) cursors;
	kp_id last_printed;
	bool is_first_poll;
	const struct kp_follow_options *options;
	FILE *out;
};

static bool is_selected(const struct kp_traced_thread *thread, const char *selector)
{
	char tid[24];

	snprintf(tid, sizeof tid, "%" PRIu64, thread->trace.tid);
	return !selector || strcmp(selector, tid) == 0 || strcmp(selector, thread->trace.name) == 0;
}

static kp_id intern_cursor(struct follower *follower, const struct kp_traced_thread *thread)
{
	const struct follow_cursor key = { .tid = thread->trace.tid,
					   .exec_count = thread->process->exec_count };
	const kp_id id = kp_table_intern(&follower->cursors.rows, CURSOR_LAYOUT, &key);

	kp_check_memory(id == KP_NONE);
	return id;
}

/* Depths are recomputed on each poll, so align them with that of the last printed call. */
static void skip_printed(struct kp_traced_thread *thread, const struct follow_cursor *cursor)
{
	const size_t count = thread->trace.count;
	size_t start = 0;

	while (start < count && thread->trace.calls[start].number < cursor->listing.next_number)
		start++;
	thread->first_visible = start;
	if (start == 0)
		return;

	int64_t shift = cursor->depth - thread->nestings[start - 1].depth;

	for (size_t i = start; i < count; i++)
		shift = KP_MAX(shift, -thread->nestings[i].depth);
	for (size_t i = start; i < count; i++)
		thread->nestings[i].depth += shift;
}

static void print_calls(struct follower *follower, const struct kp_traced_threads *threads,
			const struct kp_traced_thread *thread, kp_id id)
{
	struct follow_cursor *cursor = &follower->cursors.at[id];
	const size_t last = thread->trace.count - 1;

	if (follower->options->is_json) {
		kp_write_trace_json_lines(threads, thread, cursor->listing.next_number,
					  follower->out);
		cursor->listing.next_number = thread->trace.calls[last].number + 1;
	} else {
		if (id != follower->last_printed)
			kp_print_thread_title(thread, follower->out);
		kp_print_traced_calls(threads, thread, &cursor->listing, follower->out);
	}
	cursor->depth = thread->nestings[last].depth;
	follower->last_printed = id;
}

/* Returns whether it had new calls. */
static bool follow_thread(struct follower *follower, const struct kp_traced_threads *threads,
			  struct kp_traced_thread *thread)
{
	const kp_id id = intern_cursor(follower, thread);
	struct follow_cursor *cursor = &follower->cursors.at[id];

	/* Calls made before the first poll are not reported as missed. */
	if (follower->is_first_poll) {
		thread->first_visible = thread->trace.count -
					KP_MIN(thread->trace.count, follower->options->backlog);
		cursor->listing.next_number = thread->trace.calls[thread->first_visible].number;
	} else {
		skip_printed(thread, cursor);
	}
	if (thread->first_visible == thread->trace.count)
		return false;
	print_calls(follower, threads, thread, id);
	return true;
}

/* Frees `profile`. */
static bool print_new_calls(struct follower *follower, struct kp_profile *profile)
{
	bool has_new_calls = false;

	kp_check_memory(kp_symbolize(follower->symbolizer, profile, KP_SYMBOLS_FUNCTIONS));

	struct kp_traced_threads threads = kp_split_trace_by_thread(profile, SIZE_MAX, 0);

	for (size_t i = 0; i < threads.count; i++)
		if (is_selected(&threads.at[i], follower->options->thread))
			has_new_calls |= follow_thread(follower, &threads, &threads.at[i]);
	kp_traced_threads_release(&threads);
	kp_profile_free(profile);
	follower->is_first_poll = false;
	return has_new_calls;
}

bool kp_follow_trace(struct kp_target *target, const struct kp_follow_options *options, FILE *out,
		     struct kp_error *error)
{
	struct follower follower = { .target = target,
				     .symbolizer = kp_symbolizer_create(),
				     .last_printed = KP_NONE,
				     .is_first_poll = true,
				     .options = options,
				     .out = out };
	const uint64_t start = kp_read_clock(CLOCK_MONOTONIC);
	uint64_t interval_ns = MIN_POLL_INTERVAL_NS;
	bool has_failed = false;

	if (!options->is_json)
		kp_print_trace_headings(out);
	for (;;) {
		kp_target_refresh(target);

		const bool is_last =
			!target->is_running ||
			(options->duration_ns &&
			 kp_read_clock(CLOCK_MONOTONIC) - start >= options->duration_ns);
		struct kp_profile *profile =
			kp_target_snapshot(target, KP_SNAPSHOT_ONLY_TRACE, error);

		has_failed = !profile;
		if (has_failed)
			break;
		interval_ns = print_new_calls(&follower, profile)
				      ? MIN_POLL_INTERVAL_NS
				      : KP_MIN(2 * interval_ns, MAX_POLL_INTERVAL_NS);
		if (fflush(out) != 0 || is_last)
			break;
		nanosleep((struct timespec[]){ kp_ns_to_timespec(interval_ns) }, nullptr);
	}
	kp_table_release(&follower.cursors.rows, CURSOR_LAYOUT);
	kp_symbolizer_destroy(follower.symbolizer);
	return !has_failed;
}
