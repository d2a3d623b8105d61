/*
 * A controller's side of a segment file, which another user may have corrupted, swapped for a link
 * or be truncating right now. Not for the runtime: the first open installs a SIGBUS handler, which
 * maps a zero page over a truncated one, so that the call fails instead of the process.
 */
#pragma once

#include <sys/types.h>

#include "gmon/snapshot/snapshot.h"

/* It may be copied or moved. */
struct kp_segment_reader {
	struct kp_segment *segment; /* use the header freely, as with kp_set_mode */
	void *mapping;
	size_t mapped;
	int fd; /* for kp_is_alive and kp_lock_control */
	uid_t owner;
	bool is_image;
};

/*
 * Opens `path`, relative to `directory_fd` or AT_FDCWD. Besides the errors of open and of
 * kp_segment_check: -EACCES if it is another user's, -EPERM if it is not a private, regular file.
 */
int kp_segment_open(struct kp_segment_reader *reader, int directory_fd, const char *path,
		    bool writable, const char **error_message);

/*
 * The same for a file that is open already, such as one in /proc/PID/map_files. Takes ownership of
 * `fd`.
 */
int kp_segment_adopt(struct kp_segment_reader *reader, int fd, bool writable,
		     const char **error_message);

/* The same for a segment somewhere in a file that holds a machine's RAM. */
int kp_segment_open_image(struct kp_segment_reader *reader, const char *path, bool writable,
			  const char **error_message);

void kp_segment_close(struct kp_segment_reader *reader);

/* The part that is in use now. Call it again for each read, since segments grow. */
int kp_segment_reader_view(const struct kp_segment_reader *reader, struct kp_segment_view *view,
			   const char **error_message);

/*
 * kp_snapshot_since, kp_reset and kp_summarize_window on that view; they fail if the file shrank
 * meanwhile.
 */
int kp_segment_snapshot(const struct kp_segment_reader *reader, struct kp_profile *profile,
			unsigned flags, struct kp_baseline *baseline, const char **error_message);
int kp_segment_reset(const struct kp_segment_reader *reader, const char **error_message);
int kp_segment_summarize(const struct kp_segment_reader *reader, struct kernelprof_stats *stats,
			 const char **error_message);
