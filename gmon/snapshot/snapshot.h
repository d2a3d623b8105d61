/* Reading and resetting a segment in memory while its writers run. None of it is trusted. */
#pragma once

#include "gmon/model/profile.h"
#include "include/kernelprof.h"

/* A segment, and how many of its bytes are accessible. Records beyond that are ignored. */
struct kp_segment_view {
	struct kp_segment *segment;
	size_t size;
};

enum kp_snapshot_flag {
	/*
	 * Stores the values that were read as the next baselines, which changes nothing until
	 * kp_reset_commit. The caller holds the control lock from before this until after that.
	 */
	KP_SNAPSHOT_PREPARE_RESET = 1,
	KP_SNAPSHOT_NO_TRACE = 2,
	KP_SNAPSHOT_ONLY_TRACE = 4, /* with its objects and threads, but nothing that is counted */
	/* The profile is only for kp_gmon_write, which needs no stacks if calls were counted. */
	KP_SNAPSHOT_FOR_GMON = 8,
};

/* Checks the header. -EAGAIN: not published yet; -EPROTO: another version; -EBADMSG: corrupt. */
int kp_segment_check(struct kp_segment_view view, const char **error_message);

/* Adds the segment to `profile` as one more process. After a failure, release the profile. */
int kp_snapshot(struct kp_profile *profile, struct kp_segment_view view, unsigned flags,
		const char **error_message);

/* A reader's private start of a window in one segment. All zeros is the segment's creation. */
struct kp_baseline {
	struct kp_table values;
	uint64_t realtime_ns;
};

/*
 * Like kp_snapshot, for the window since `baseline`, which then advances to the present. Resets do
 * not affect that window. A `profile` of nullptr only advances the baseline. A `baseline` of
 * nullptr is the last reset.
 */
int kp_snapshot_since(struct kp_profile *profile, struct kp_segment_view view, unsigned flags,
		      struct kp_baseline *baseline, const char **error_message);

void kp_baseline_release(struct kp_baseline *baseline);

/* Starts the window that a snapshot prepared. Call it once the snapshot is safely written. */
void kp_reset_commit(struct kp_segment *segment);

/* Starts a new window without building a profile. The caller holds the control lock. */
int kp_reset(struct kp_segment_view view, const char **error_message);

/* The window's totals, in the current metric, without building a profile. */
int kp_summarize_window(struct kp_segment_view view, struct kernelprof_stats *stats,
			const char **error_message);

/* Finds a segment that starts in the first `searched` bytes of a RAM image, aligned to 8. */
bool kp_find_segment(void *image, size_t searched, size_t size, struct kp_segment_view *view);
