/*
 * A target is a running or exited process, or the kernel, with its segments: one for each program
 * that it has executed, and those of its collectors.
 */
#pragma once

#include <sys/types.h>

#include "ctl/base/error.h"
#include "gmon/snapshot/segment_reader.h"
#include "lib/config/settings.h"
#include "lib/shm/segment_directory.h"

struct kp_target_segment {
	char *path;
	dev_t device;
	ino_t inode;
	struct kp_segment_name name;
	struct kp_segment_reader reader; /* open for writing; nothing in it is trusted */
	enum kp_writer writer;
	bool is_alive; /* its writer was running when the target was last refreshed */
};

struct kp_target {
	pid_t pid; /* as the caller sees it if the process is running; 0 for the kernel */
	uint64_t start_ticks;
	uid_t owner;
	bool is_kernel;
	bool is_running; /* the process, which may have outlived its segments' writers */
	char name[KP_NAME_BYTES];
	size_t segment_count;
	struct kp_target_segment *segments; /* oldest first */
	int open_error;        /* -errno of the first segment that failed to open, or 0 */
	char *open_error_text; /* "PATH: reason" */
};

enum kp_target_requirement : uint8_t {
	KP_NEED_DATA,             /* any segment, even of an exited process */
	KP_NEED_WRITER,           /* a segment whose writer is running */
	KP_NEED_PROCESS,          /* a running process or the kernel, perhaps with no segment yet */
	KP_NEED_PROCESS_AND_DATA, /* a running process with a segment; its collector may be off */
};

/* The segment directories that the caller's environment selects. */
struct kp_segment_directories kp_get_search_directories(void);

/* The first of those: KERNELPROF_DIR, or the one that services use. */
const char *kp_get_primary_segment_directory(void);

/* Whether a segment or marker file can be opened and has no running writer. */
bool kp_is_stale_file(int directory_fd, const char *file);

/* For qsort: orders struct kp_segment_name by PID, start time and exec count. */
int kp_compare_segment_names(const void *left, const void *right);

void kp_target_close(struct kp_target *target);

/* Opens a segment of the target, unless it is already open. A failure sets target->open_error. */
void kp_target_add_segment(struct kp_target *target, const char *directory,
			   const struct kp_segment_name *name);

/* Whether target->pid refers to this process in the caller's PID namespace. */
bool kp_target_is_visible(const struct kp_target *target);

/* Adds the segment that the running process has mapped, and its others in that directory. */
void kp_target_add_mapped_segments(struct kp_target *target);

/* Detects exited writers and new segments. Existing segments keep their indexes. */
void kp_target_refresh(struct kp_target *target);

/* The newest segment with a running writer, other than an off-CPU collector; or nullptr. */
struct kp_target_segment *kp_target_get_writer(const struct kp_target *target);

/* Falls back to a segment of an exited writer, and then to any. nullptr only if there is none. */
struct kp_target_segment *kp_target_get_newest_segment(const struct kp_target *target);

struct kp_target_label {
	char text[KP_NAME_BYTES + 32];
};

/* For messages: "redis-server (PID 42)" or "the kernel". */
struct kp_target_label kp_format_target(const struct kp_target *target);

/* For command lines: "42" or "kernel". */
struct kp_target_label kp_format_target_operand(const struct kp_target *target);

/* "on", "off", "parked", "starting" (on, but still parked), "stopped" (a collector) or "dead". */
const char *kp_target_get_state(const struct kp_target *target);
