/* Streaming of a live trace. The traced process never blocks on the reader. */
#pragma once

#include <stdio.h>

#include "ctl/target/target.h"

struct kp_follow_options {
	size_t backlog;       /* existing calls to print first, per thread */
	uint64_t duration_ns; /* 0: until the process exits */
	const char *thread;   /* a TID or thread name, or nullptr for all */
	bool is_json;
};

[[nodiscard]] bool kp_follow_trace(struct kp_target *target,
				   const struct kp_follow_options *options, FILE *out,
				   struct kp_error *error);
