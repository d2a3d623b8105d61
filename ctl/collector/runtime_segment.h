/*
 * Finds out whether a tracee has the runtime, and who takes its samples. If the runtime delegates
 * them, the collector writes into the runtime's own segment, so that the program's API and all
 * controllers see one profile.
 */
#pragma once

#include <stdint.h>

struct kp_tracee;

struct kp_runtime_segment {
	char *path;     /* from its mmap until it has been opened; otherwise nullptr */
	uint64_t inode; /* 0 until the tracee's current executable has mapped a segment */
};

/* Notes a shared mapping of `path`, if that is the tracee's own segment. */
void kp_note_shared_mapping(struct kp_tracee *tracee, const char *path, uint64_t inode);

/* The same through /proc, for a tracee whose mmap records were not seen. */
void kp_find_runtime_segment(struct kp_tracee *tracee);

/* Opens the noted segment, unless there is none or the runtime has not published it yet. */
void kp_open_runtime_segment(struct kp_tracee *tracee);

bool kp_delegates_sampling(const struct kp_tracee *tracee);
