/*
 * The allocator of lib/ and gmon/. It runs inside profiled programs at exit, where malloc may be
 * instrumented, intercepted or left locked by a fork, so it never calls malloc.
 */
#pragma once

#include <stddef.h>

#include "include/annotations.h"

/*
 * Grows a block, or allocates one (nullptr, 0), or frees one (new_size 0). Added bytes are zero.
 * Returns nullptr, and keeps the block, when there is no memory. A program may link its own
 * instead, as the fuzzers do.
 */
void *kp_memory_resize(void *block, size_t old_size, size_t new_size);

static inline void *kp_memory_allocate(size_t size)
{
	return kp_memory_resize(nullptr, 0, size);
}

static inline void kp_memory_free(void *block, size_t size)
{
	kp_memory_resize(block, size, 0);
}
