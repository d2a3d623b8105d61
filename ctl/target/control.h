/* Switches and resets a target. Nothing here prints, so full-screen views can use it. */
#pragma once

#include "ctl/collector/collector.h"
#include "ctl/target/target.h"

/* Sets the mode, starting and stopping collectors as needed. A nullptr `event` keeps the event. */
[[nodiscard]] bool kp_target_switch(struct kp_target *target, enum kp_mode mode,
				    const struct kp_event *event, struct kp_error *error);

/* The event that the target was last asked to sample, or else the default. */
struct kp_event kp_target_get_event(const struct kp_target *target);

/*
 * A lease keeps the target switched on for a reader. Leases can overlap: the last release restores
 * the mode from before the first, unless a mode was set explicitly in between.
 */
struct kp_lease {
	enum kp_mode previous_mode; /* KP_MODE_ON: there is nothing to restore */
	size_t segment_index;
	uint32_t switch_count;
};

[[nodiscard]] bool kp_target_acquire_lease(struct kp_target *target, struct kp_lease *lease,
					   struct kp_error *error);
void kp_target_release_lease(struct kp_target *target, const struct kp_lease *lease);

/* A lease expires unless this is called several times a second. Returns false if it has. */
[[nodiscard]] bool kp_target_renew_lease(const struct kp_target *target,
					 const struct kp_lease *lease);

/* Undoes the decay of the default rate, for a new window. */
void kp_target_restore_full_rate(const struct kp_target *target);

/* Excludes other controllers. `operation` completes "cannot ... TARGET" in the error. */
[[nodiscard]] bool kp_target_lock(const struct kp_target *target, const char *operation,
				  struct kp_error *error);
void kp_target_unlock(const struct kp_target *target);

/*
 * Updates the segments before a read or a reset: a process stores its CPU clock only at its ticks,
 * and a collector buffers samples for some milliseconds.
 */
void kp_target_synchronize(const struct kp_target *target);

/* Starts a new window. */
[[nodiscard]] bool kp_target_reset(struct kp_target *target, struct kp_error *error);
