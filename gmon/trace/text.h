/* A trace as text, the same from kgmonctl and from a program itself. */
#pragma once

#include "gmon/trace/depth.h"
#include "lib/base/string_builder.h"

/* Each function below adds whole lines, and at most this much besides the name. */
#define KP_TRACE_TEXT_BYTES 320

/* The state of a thread's listing. To begin one, set only next_number. */
struct kp_trace_listing {
	bool has_started;
	uint64_t first_ns;
	uint64_t last_ns;
	uint64_t next_number;
};

/* `suffix` may be "". */
void kp_trace_add_title(struct kp_string_builder *text, const struct kp_trace *trace,
			const char *suffix);
void kp_trace_add_columns(struct kp_string_builder *text);

/* Marks any gap before the call. `name` must be printable. */
void kp_trace_add_call(struct kp_string_builder *text, struct kp_trace_listing *listing,
		       const struct kp_trace_call *call, int64_t depth, const char *name);

/* Small values in decimal, and others, which are mostly pointers, in hexadecimal. */
void kp_trace_add_argument(struct kp_string_builder *text, uint64_t argument);
