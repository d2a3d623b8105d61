/* The parser of /proc/PID/maps. */
#pragma once

#include <sys/types.h>

#include "lib/shm/segment_directory.h"

struct kp_maps_entry {
	uint64_t start;
	uint64_t end;
	uint64_t offset;
	uint64_t inode;
	const char *path;    /* may be empty, or end with " (deleted)" */
	char permissions[5]; /* such as "r-xp" */
};

/* Returns false to stop the iteration. */
typedef bool kp_maps_visitor(void *context, const struct kp_maps_entry *entry);

/* Returns `pid`, or another of its TIDs if the leader has exited: /proc/PID then shows no memory.
 */
pid_t kp_find_task_with_memory(pid_t pid);

void kp_for_each_mapping(pid_t task, kp_maps_visitor *visit, void *context);

/* Removes " (deleted)" in place, and returns `path`. */
char *kp_strip_deleted_suffix(char *path);

/* The caller frees both paths. */
struct kp_mapped_segment {
	struct kp_segment_name name;
	char *directory; /* valid in the caller's mount namespace, or nullptr */
	char *mapping;   /* in /proc/PID/map_files: requires root, but is valid after unlink */
};

/* Finds the segment that `pid` writes, in any directory. */
[[nodiscard]] bool kp_find_mapped_segment(pid_t pid, struct kp_mapped_segment *segment);
