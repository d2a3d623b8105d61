/* An ELF file that tracees map as code. Reference-counted and loaded lazily. */
#pragma once

#include <sys/types.h>

#include "lib/elf/reader.h"
#include "lib/unwind/unwind.h"

struct kp_dso {
	char *path;
	uint64_t inode;
	unsigned reference_count; /* one per mapping; shared across fork */
	bool is_loaded;
	struct timespec change_time; /* st_ctim when it was loaded */
	struct kp_object_identity
		identity;             /* without load_bias; `kind` is final only for the vDSO */
	struct kp_elf_reader elf;     /* has no segments if the file could not be read */
	struct kp_unwind_table table; /* at link-time addresses; may be empty */
};

/* `path` may end with " (deleted)". The reference count starts at 1. */
struct kp_dso *kp_dso_create(const char *path, uint64_t inode);
void kp_dso_release(struct kp_dso *dso);

#define KP_DSO_CACHE_ENTRIES 32

/* The files that were loaded last, since a build or a script runs the same ones many times. */
struct kp_dso_cache {
	struct kp_dso *entries[KP_DSO_CACHE_ENTRIES];
	size_t insert_count;
};

void kp_dso_cache_release(struct kp_dso_cache *cache);

/*
 * Loads the file through `pid`, which maps it at [start, end), unless that has been tried. Takes
 * over the reference to `dso`, and returns it or the same file from `cache`.
 */
[[nodiscard]] struct kp_dso *kp_dso_load(struct kp_dso *dso, struct kp_dso_cache *cache, pid_t pid,
					 uint64_t start, uint64_t end);

/* Converts the file offset of a code page to its link-time address. */
[[nodiscard]] bool kp_dso_offset_to_address(const struct kp_dso *dso, uint64_t offset,
					    uint64_t *address);
