/* Traces as JSON. */
#pragma once

#include <stdio.h>

#include "ctl/trace/threads.h"

void kp_write_trace_json(const struct kp_traced_threads *threads, FILE *out);

/* JSON Lines, one call per line from first_visible. `next_number` is the expected first number. */
void kp_write_trace_json_lines(const struct kp_traced_threads *threads,
			       const struct kp_traced_thread *thread, uint64_t next_number,
			       FILE *out);
