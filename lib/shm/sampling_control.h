/*
 * Mode switches, the sampling rate and leases of a segment on Linux, shared by the runtime,
 * collectors and controllers. The state is in struct kp_sampling_record. For a segment without that
 * record, such as a bare-metal port's, only the mode is changed. Times are CLOCK_MONOTONIC.
 */
#pragma once

#include <signal.h>

#include "kernelprof/core/recorder.h"

/*
 * Sampling error falls with the square root of the sample count, so a long window needs fewer
 * samples per second. The default rate is divided by KP_RATE_DECAY_FACTOR after this long.
 */
constexpr uint64_t KP_FULL_RATE_NS = 30 * KP_NS_PER_SECOND;
constexpr uint64_t KP_RATE_DECAY_FACTOR = 16;

#define KP_COLLECTOR_WAKE_SIGNAL SIGURG

/* Adds the record to an empty segment. Returns false if it does not fit. */
[[nodiscard]] bool kp_add_sampling_record(struct kp_recorder *recorder);

/* The first page of `segment` must be mapped. Returns nullptr if it has no such record. */
struct kp_sampling_record *kp_get_sampling_record(const struct kp_segment *segment);

/* Whether a collector takes the samples of this runtime's process. */
bool kp_is_delegated(const struct kp_segment *segment);

/* For a controller: sets the mode, and the rate that goes with it. */
void kp_switch_mode(struct kp_segment *segment, enum kp_mode mode);

/* The same for the profiled process itself, which may switch at any frequency. */
void kp_switch_own_mode(struct kp_recorder *recorder, enum kp_mode mode);

/* For the profiled process: kp_is_recording is about to change from `was_recording`. */
void kp_log_own_switch(struct kp_recorder *recorder, bool was_recording);

enum kp_past_state : uint8_t {
	KP_WAS_OFF,
	KP_WAS_RECORDING,
	KP_WAS_UNKNOWN, /* the log has wrapped around since then */
};

/* For a collector, which reads each sample some time after `time_ns`. */
enum kp_past_state kp_get_state_at(const struct kp_recorder *recorder, uint64_t time_ns);

/* The time of the last switch by anyone, or 0. */
uint64_t kp_get_last_switch_ns(const struct kp_recorder *recorder);

/* Restarts KP_FULL_RATE_NS for a new window, if the mode is on. */
void kp_restore_full_rate(struct kp_segment *segment);

/* Whether to sample `event` at its own rate; otherwise at the decayed default rate. */
bool kp_needs_full_rate(const struct kp_segment *segment, const struct kp_event *event,
			uint64_t now_ns);

/* Restores the mode from before a lease whose holder has missed its deadline, and clears that. */
void kp_expire_lease(struct kp_segment *segment, uint64_t now_ns);

/* Whether the collector has acknowledged within the last second. */
bool kp_is_collector_responsive(const struct kp_sampling_record *sampling);

/* Ends the collector's sleep early, if its PID is known. Only for a process in its namespace. */
void kp_wake_collector(const struct kp_segment *segment);

/*
 * For a delegating process: waits until its samples so far are in the segment. Returns at once if
 * the collector has been unresponsive for a second.
 */
void kp_flush_collector(const struct kp_segment *segment);
