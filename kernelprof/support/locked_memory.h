/*
 * Keeps the runtime's stacks, arenas and segment views out of mlockall, so that they do not count
 * against the program's RLIMIT_MEMLOCK.
 */
#pragma once

#include <stdatomic.h>

/* Whether the program has called mlockall with MCL_FUTURE. */
extern _Atomic bool kp_locks_future_mappings;

/* The mmap system call for that case: the new mapping is not locked. */
long kp_map_unlocked(long address, long size, long protection, long flags, long fd, long offset);
