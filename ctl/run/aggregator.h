/*
 * Aggregates the segments of one run into one profile. While the run's marker file is locked, its
 * processes keep their segments at exit instead of writing profile files.
 */
#pragma once

#include "ctl/collector/collector.h"
#include "ctl/run/membership.h"
#include "gmon/model/profile.h"

/* The poll interval. Rapid forking must not fill a container's 64 MB /dev/shm within it. */
#define KP_AGGREGATOR_INTERVAL_NS 50000000

struct kp_aggregator;

/* Creates the marker file in `directory`. */
[[nodiscard]] struct kp_aggregator *kp_aggregator_create(const char *directory, uint64_t run,
							 struct kp_error *error);

/* The value of KP_RUN_KEY_VARIABLE for the run's processes. */
uint64_t kp_aggregator_get_key(const struct kp_aggregator *aggregator);

/* Makes processes that start from now on delegate their sampling to `collector`; or not, if
 * nullptr. */
void kp_aggregator_set_collector(struct kp_aggregator *aggregator,
				 const struct kp_collector_thread *collector);

/*
 * Opens new segments, so that they stay readable if they are unlinked. Once enough processes have
 * exited, merges their segments into the profile and unlinks them. Returns the number running.
 */
size_t kp_aggregator_poll(struct kp_aggregator *aggregator);

struct kp_aggregator_result {
	struct kp_profile *profile; /* owned by the aggregator */
	size_t running_count;       /* each of these writes its own files at exit */
	bool was_always_on;         /* no process was ever switched or reset */
};

/* Removes the marker and merges the segment of every exited process, without unlinking it. */
struct kp_aggregator_result kp_aggregator_finish(struct kp_aggregator *aggregator);

/* A new profile of all that the run has recorded so far, running processes included. */
struct kp_profile *kp_aggregator_snapshot(const struct kp_aggregator *aggregator);

/* If `is_saved`, also unlinks the segments that kp_aggregator_finish merged. */
void kp_aggregator_destroy(struct kp_aggregator *aggregator, bool is_saved);
