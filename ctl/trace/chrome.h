/* Traces in the Chrome trace-event format, for timeline viewers. */
#pragma once

#include <stdio.h>

#include "ctl/trace/threads.h"

/* Returns are not traced, so each call is extended to its latest possible end. */
void kp_write_trace_chrome(const struct kp_traced_threads *threads, FILE *out);
