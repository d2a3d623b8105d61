/* Traces as text. */
#pragma once

#include <stdio.h>

#include "ctl/trace/threads.h"
#include "gmon/trace/text.h"

void kp_print_trace(const struct kp_traced_threads *threads, FILE *out);

/*
 * Prints the last calls of each crashed thread or, if none is known (as after SIGKILL), of the
 * thread that made the latest call. `profile` must be symbolized. Prints nothing without a trace.
 */
void kp_print_crash_trace(const struct kp_profile *profile, FILE *out);

void kp_print_thread_title(const struct kp_traced_thread *thread, FILE *out);
void kp_print_trace_headings(FILE *out);

/* Continues `listing` from thread->first_visible. */
void kp_print_traced_calls(const struct kp_traced_threads *threads,
			   const struct kp_traced_thread *thread, struct kp_trace_listing *listing,
			   FILE *out);
