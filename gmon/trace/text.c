#include "gmon/trace/text.h"

#define TIME_WIDTH 10
/* Deeper calls give their depth as a number. */
#define MAX_INDENT_DEPTH 32
#define MAX_DECIMAL_ARGUMENT 4000000

void kp_trace_add_title(struct kp_string_builder *text, const struct kp_trace *trace,
			const char *suffix)
{
	kp_string_append(text, "thread ");
	kp_string_append_decimal(text, trace->tid);
	kp_string_append(text, " (");
	kp_string_append_printable(text, trace->name, KP_THREAD_NAME_BYTES);
	kp_string_append(text, ")");
	kp_string_append(text, suffix);
	kp_string_append(text, "\n");
}

void kp_trace_add_columns(struct kp_string_builder *text)
{
	kp_string_append(text, "us since first  us since last  call\n");
}

static void add_microseconds(struct kp_string_builder *text, uint64_t from_ns, uint64_t to_ns)
{
	/* A signal handler's calls can put two readings of a ring out of order. */
	const uint64_t nanoseconds = to_ns > from_ns ? to_ns - from_ns : 0;

	kp_string_append_number(text, nanoseconds / 1000, 10, TIME_WIDTH, ' ');
	kp_string_append_char(text, '.');
	kp_string_append_number(text, nanoseconds % 1000, 10, 3, '0');
	kp_string_append_char(text, ' ');
}

static void add_gap(struct kp_string_builder *text, uint64_t calls)
{
	kp_string_append(text, "                               ... ");
	kp_string_append_decimal(text, calls);
	kp_string_append(text, calls == 1 ? " call missed\n" : " calls missed\n");
}

static void add_indent(struct kp_string_builder *text, int64_t depth)
{
	kp_string_append_char(text, ' ');
	for (int64_t level = 0; level < KP_MIN(depth, MAX_INDENT_DEPTH); level++)
		kp_string_append(text, "  ");
	if (depth <= MAX_INDENT_DEPTH)
		return;
	kp_string_append_char(text, '[');
	kp_string_append_decimal(text, (uint64_t)depth);
	kp_string_append(text, "] ");
}

void kp_trace_add_argument(struct kp_string_builder *text, uint64_t argument)
{
	if (argument <= MAX_DECIMAL_ARGUMENT) {
		kp_string_append_decimal(text, argument);
	} else if (-argument <= MAX_DECIMAL_ARGUMENT) {
		kp_string_append_char(text, '-');
		kp_string_append_decimal(text, -argument);
	} else {
		kp_string_append(text, "0x");
		kp_string_append_hex(text, argument);
	}
}

void kp_trace_add_call(struct kp_string_builder *text, struct kp_trace_listing *listing,
		       const struct kp_trace_call *call, int64_t depth, const char *name)
{
	if (!listing->has_started)
		listing->first_ns = listing->last_ns = call->time_ns;
	if (call->number > listing->next_number)
		add_gap(text, call->number - listing->next_number);
	add_microseconds(text, listing->first_ns, call->time_ns);
	add_microseconds(text, listing->last_ns, call->time_ns);
	add_indent(text, depth);
	kp_string_append(text, name);
	for (size_t i = 0; i < KP_TRACE_ARGUMENTS; i++) {
		kp_string_append(text, i == 0 ? " (" : ", ");
		kp_trace_add_argument(text, call->arguments[i]);
	}
	kp_string_append(text, ")\n");
	*listing = (struct kp_trace_listing){ true, listing->first_ns, call->time_ns,
					      call->number + 1 };
}
