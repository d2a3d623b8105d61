/*
 * The directory that contains the segments. Shared with kgmonctl.
 *
 * A segment is the file kernelprof.PID.START.EXEC.RUN, of mode 0600. Its writer holds a read lock
 * on one byte through its mapping, with no descriptor, so the lock ends exactly when the process
 * image does, whichever PID namespace looks at it.
 *
 * At logout, logind's default RemoveIPC=yes unlinks a regular user's files anywhere in /dev/shm. An
 * unlinked segment cannot be linked again, only root can open it, and it ends with its process. So
 * regular users' segments go to /tmp, and readers search both directories.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "include/annotations.h"

#define KP_DEFAULT_SEGMENT_DIRECTORY "/dev/shm"
#define KP_USER_SEGMENT_DIRECTORY "/tmp"
#define KP_PATH_BYTES 4096
#define KP_RUN_MARKER_PREFIX "kernelprof-run."

/* Of each user's dead segments, garbage collection keeps at most this much. */
#define KP_MAX_DEAD_SEGMENTS 64
#define KP_MAX_DEAD_BYTES (256ULL << 20)
/* In a directory with many entries, one in this many new segments triggers garbage collection. */
#define KP_GC_INTERVAL 16
/* A segment starts at this size, and one that has not grown is the first to be removed. */
#define KP_INITIAL_SEGMENT_BYTES 4096U

struct kp_segment_name {
	uint32_t pid; /* 0 for the kernel */
	uint32_t exec_count;
	uint64_t start_ticks;
	uint64_t run; /* 0 outside `kgmonctl run` */
};

/* KP_USER_SEGMENT_DIRECTORY for a regular user if it is suitable; otherwise the default. */
const char *kp_select_default_segment_directory(void);

/* The mode of a segment in `directory`: 0600, perhaps with the sticky bit. */
unsigned kp_get_segment_mode(const char *directory);

/* Returns false if the path does not fit in KP_PATH_BYTES. */
bool kp_format_segment_path(char path[KP_PATH_BYTES], const char *directory,
			    const struct kp_segment_name *name);

bool kp_parse_segment_name(const char *file, struct kp_segment_name *name);

/* Calls `visit` for each file named like a segment. Returns 0 or a negative errno. */
int kp_list_segments(const char *directory,
		     void (*visit)(void *context, int directory_fd, const char *file,
				   const struct kp_segment_name *name),
		     void *context);

/* The number of entries, from st_size. Exact only on tmpfs; elsewhere negative or an estimate. */
long kp_count_directory_entries(const char *directory);

/* Marks the open file as having a running writer, for as long as it stays open or mapped. */
int kp_mark_alive(int fd);
bool kp_is_alive(int fd);

/*
 * Excludes other controllers until `fd`, open for writing, is closed and unmapped, or unlocked.
 * Returns -EBUSY after a timeout of 10 s.
 */
int kp_lock_control(int fd);
void kp_unlock_control(int fd);

/*
 * While `kgmonctl run` collects, it keeps this file, readable by all, marked alive. A process that
 * finds it so leaves its segment to `run` at exit, instead of writing files.
 */
bool kp_format_run_marker_path(char path[KP_PATH_BYTES], const char *directory, uint64_t run);

enum kp_run_state : uint8_t {
	KP_RUN_ENDED,
	KP_RUN_COLLECTING,
	KP_RUN_SAMPLING, /* its collector also takes the samples of all of its processes */
};

enum kp_run_state kp_get_run_state(const char *directory, uint64_t run);

static inline bool kp_run_is_collecting(const char *directory, uint64_t run)
{
	return kp_get_run_state(directory, run) != KP_RUN_ENDED;
}

/* Switches between the last two states. Returns 0 or a negative errno. */
int kp_mark_run_sampling(int marker_fd, bool is_sampling);

/* Removes the caller's dead segments past the bounds above, but none that a `run` will collect. */
void kp_collect_dead_segments(const char *directory);
