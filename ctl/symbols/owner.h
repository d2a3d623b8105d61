/*
 * An object's path comes from a segment or a saved profile, so the owner of that file chose it.
 * Root opens and parses such a path only in a worker with that user's credentials. An unprivileged
 * caller owns every object. Nothing here is signal-safe.
 */
#pragma once

#include "ctl/proc/worker.h"
#include "ctl/symbols/locate.h"

/* Records that `owner` supplied the objects of `profile` from `first_object` on. */
void kp_record_object_owner(struct kp_profile *profile, kp_id first_object,
			    struct kp_credentials owner);

/* The UID is 0 if the caller may parse the object's files itself. */
struct kp_credentials kp_get_object_owner(const struct kp_object *object);

typedef bool kp_owner_function(void *context, struct kp_running_processes *processes,
			       struct kp_buffer *output);

/*
 * Calls `function`, in a worker unless owner.uid is 0; only `output` comes back from there.
 * `processes` is for kp_open_object. Returns false if `function` or the worker failed.
 */
[[nodiscard]] bool kp_run_as_owner(const struct kp_profile *profile, struct kp_credentials owner,
				   kp_owner_function *function, void *context,
				   struct kp_buffer *output);
