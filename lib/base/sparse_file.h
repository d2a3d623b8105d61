/* Bounds on the contents of a sparse file, whose size can far exceed its allocated blocks. */
#pragma once

#include <stdint.h>
#include <sys/stat.h>

#include "include/annotations.h"

static inline uint64_t kp_get_backed_bytes(const struct stat *status)
{
	return (uint64_t)status->st_blocks * 512;
}

/* An upper bound on the file's data, with a margin for a file system that compresses. */
static inline uint64_t kp_get_max_content_bytes(const struct stat *status)
{
	return 16 * kp_get_backed_bytes(status) + (64U << 20);
}
