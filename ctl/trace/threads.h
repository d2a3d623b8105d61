/* A profile's trace, split by thread, with function names and call depths. */
#pragma once

#include "gmon/model/profile.h"
#include "gmon/trace/depth.h"

struct kp_traced_thread {
	const struct kp_process *process;
	struct kp_trace trace; /* never empty; locations are ids in the profile */
	struct kp_trace_nesting *nestings;
	size_t first_visible; /* depths are valid from this index on */
	bool has_crashed;
};

struct kp_traced_threads {
	const struct kp_profile *profile;
	struct kp_traced_thread *at;
	size_t count;
	char **names; /* by location; filled in on first use */
};

/*
 * Selects each thread's last `max_calls` calls at or after `since_ns`, and omits threads without
 * any. `profile` must be symbolized and must outlive the result.
 */
struct kp_traced_threads kp_split_trace_by_thread(const struct kp_profile *profile,
						  size_t max_calls, uint64_t since_ns);
void kp_traced_threads_release(struct kp_traced_threads *threads);

/* Returns the demangled function name, or else object+address, escaped for a terminal. */
const char *kp_get_traced_name(const struct kp_traced_threads *threads, kp_location location);
