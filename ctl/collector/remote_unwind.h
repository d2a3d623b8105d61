/* Unwinds a blocked thread by reading /proc/PID/mem. */
#pragma once

#include "ctl/collector/address_space.h"

#define KP_REMOTE_PAGE_SIZE 4096
#define KP_REMOTE_CACHE_PAGES 8

/* A direct-mapped cache of another process's pages, valid for one unwind. */
struct kp_remote_memory {
	struct kp_address_space *space;
	int fd;
	uint64_t page_numbers[KP_REMOTE_CACHE_PAGES]; /* 0 for an empty slot */
	char pages[KP_REMOTE_CACHE_PAGES][KP_REMOTE_PAGE_SIZE];
};

[[nodiscard]] bool kp_read_remote_memory(struct kp_remote_memory *memory, uint64_t address,
					 void *bytes, size_t size);

/* Like kp_unwind, given only the two registers in /proc/PID/syscall. */
size_t kp_unwind_blocked_thread(struct kp_address_space *space, pid_t tid, uint64_t pc, uint64_t sp,
				void *cache, uint64_t addresses[KP_MAX_STACK_DEPTH],
				bool *is_complete);

/* Implements kp_unwind_target.find_frame_pointer, in frame_search.c. */
[[nodiscard]] bool kp_find_frame_pointer(void *memory, uint64_t function, uint64_t sp,
					 uint64_t *fp);
