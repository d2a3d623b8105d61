/*
 * The writer's side of a segment on Linux: a sparse file that is mapped, closed, and backed ahead
 * of its use, so that a full file system is a counted loss. Shared with kgmonctl's collectors.
 */
#pragma once

#include "kernelprof/core/recorder.h"
#include "lib/base/arena.h"
#include "lib/shm/segment_directory.h"

#define KP_SEGMENT_VIEWS 16

struct kp_segment_file {
	/* View n maps the file from its start, twice as far as view n - 1. None is ever moved. */
	_Atomic(struct kp_segment *) views[KP_SEGMENT_VIEWS];
	_Atomic uint32_t backed;
	_Atomic uint32_t failed_attempts; /* since the file system was last found full */
	uint32_t limit;
	struct kp_arena private_memory;
	char path[KP_PATH_BYTES]; /* empty if the segment has no name */
};

/*
 * Creates the segment with the first free exec count from name->exec_count on, and stores that.
 * With a nullptr directory it has no name and only this process can read it. `file` starts zeroed,
 * and `recorder` ends as kp_recorder_init leaves it, plus the sampling record. Returns 0 or a
 * negative errno.
 */
int kp_segment_file_create(struct kp_segment_file *file, struct kp_recorder *recorder,
			   const char *directory, struct kp_segment_name *name, uint32_t limit);

/*
 * The same for a dead segment of the caller's own, open for writing, whose header it has checked.
 */
int kp_segment_file_resume(struct kp_segment_file *file, struct kp_recorder *recorder,
			   const char *path, int fd);

/* Maps and backs the first `size` bytes if it can, so that using them needs no system call. */
void kp_segment_file_reserve(struct kp_segment_file *file, uint32_t size);

/* Visits the views and the private memory. */
void kp_segment_file_visit(const struct kp_segment_file *file, kp_mapping_visitor *visit,
			   void *context);

/* Unmaps everything, which makes the segment a dead one. The file stays. */
void kp_segment_file_close(struct kp_segment_file *file);

/* For a forked child: maps anonymous memory over the parent's segment. */
void kp_segment_file_detach(struct kp_segment_file *file);
