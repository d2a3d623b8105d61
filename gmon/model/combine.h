/* Arithmetic on profiles. Each takes time linear in its input, and returns 0 or -ENOMEM. */
#pragma once

#include "gmon/model/profile.h"

/* Objects are matched by build ID. Processes and threads are not merged. */
int kp_profile_add(struct kp_profile *sum, const struct kp_profile *addend);

/*
 * Like kp_profile_add(), but processes with the same name, executable and rank become one, as do
 * their threads of the same name, and traces are dropped. The sum's size does not grow with the
 * number of runs.
 */
int kp_profile_add_collapsed(struct kp_profile *sum, const struct kp_profile *addend);

#define KP_ANY (-1)

struct kp_selection {
	int64_t pid; /* each may be KP_ANY */
	int64_t tid;
	int64_t cpu;
	const char *thread_name; /* selects all threads of that name; nullptr for any */
};

/*
 * Fills the empty `subset`. One CPU has no calls, and its stacks are made from its bins; a thread
 * has no calls, and its bins are made from its stacks; `omissions` records that. -EINVAL: a CPU and
 * a thread were both given.
 */
int kp_profile_select(struct kp_profile *subset, const struct kp_profile *source,
		      const struct kp_selection *selection);
