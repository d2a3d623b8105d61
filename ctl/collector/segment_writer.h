/* Writes a segment on behalf of a collector. */
#pragma once

#include "ctl/collector/collector.h"
#include "ctl/collector/id_map.h"
#include "lib/shm/segment_file.h"

struct kp_segment_writer {
	struct kp_segment_file file;
	struct kp_recorder recorder;
	struct kp_segment *header;
	struct kp_sampling_record *sampling;
	bool is_shared; /* with the runtime, which owns the segment and delegates sampling */
	kp_ref metric;
	struct kp_id_map threads; /* TID to the kp_ref of its thread record */
};

/*
 * Creates a segment, or with `resume` reopens that of an earlier collector of the same program.
 * Call kp_writer_publish_event next.
 */
[[nodiscard]] struct kp_segment_writer *kp_writer_open(const struct kp_settings *settings,
						       const struct kp_process_identity *process,
						       bool resume, struct kp_error *error);

/* Shares the runtime's segment `fd`, whose header has been checked. Returns nullptr on failure. */
[[nodiscard]] struct kp_segment_writer *kp_writer_share(int fd, const char *path, pid_t pid);

/* Replaces the event in the header, without a request. */
void kp_writer_set_event(struct kp_segment_writer *writer, const struct kp_event *event);

/* Sets the metric and sample source, and publishes the segment to readers. */
void kp_writer_publish_event(struct kp_segment_writer *writer, const struct kp_event *event,
			     bool is_sampled);

/* Marks a segment that is not shared as finished, and unlocks it. Accepts nullptr. */
void kp_writer_close(struct kp_segment_writer *writer);

/* Whether the file has been unlinked, so that no controller can read or stop it. */
bool kp_writer_is_unlinked(const struct kp_segment_writer *writer);

/* Returns false unless an event change is pending. */
[[nodiscard]] bool kp_writer_get_event_request(const struct kp_segment_writer *writer,
					       struct kp_event *event, uint32_t *serial);

/* `error_number` is 0, or a negative errno if the `old` event stays in effect. */
void kp_writer_complete_request(struct kp_segment_writer *writer, uint32_t serial, int error,
				const struct kp_event *old);

bool kp_is_same_event(const struct kp_event *a, const struct kp_event *b);

/* Signals to kp_wait_for_collector that all requests before `time_ns` have been applied. */
void kp_writer_acknowledge(struct kp_segment_writer *writer, uint64_t time_ns);

/* Finds or adds the thread's record. */
kp_ref kp_writer_add_thread(struct kp_segment_writer *writer, pid_t tid, const char *name);

/* Returns the location of a pseudo-function such as "[system]". */
kp_location kp_writer_add_label(struct kp_segment_writer *writer, const char *name);

/* Opens the process's segment that a running writer of this `kind` holds, or returns -1. */
[[nodiscard]] int kp_open_active_segment(const char *directory, pid_t pid, uint64_t start_ticks,
					 enum kp_writer kind);
bool kp_has_active_segment(const char *directory, pid_t pid, uint64_t start_ticks,
			   enum kp_writer kind);

/* Returns false unless the segment is published and has KP_SEGMENT_VERSION. */
[[nodiscard]] bool kp_read_segment_header(int fd, struct kp_segment *header);
