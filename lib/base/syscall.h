/*
 * System calls made directly. libc's wrappers set errno, are cancellation points, may use vector
 * registers, and may have been replaced by the program or by a sanitizer.
 */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>

#include "lib/base/instructions.h"

#ifdef KP_IN_RUNTIME
/* Fails a call that the program's own sandbox would refuse: see seccomp_filters.h. */
long kp_filtered_syscall(long number, long a, long b, long c, long d, long e, long f);
#define KP_INVOKE_SYSCALL kp_filtered_syscall
#else
#define KP_INVOKE_SYSCALL kp_raw_syscall
#endif

/* kp_syscall(close, fd): signal-safe; gives the result or a negative errno. */
#define kp_syscall(name, ...) KP_SYSCALL_PADDED(SYS_##name, ##__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define KP_SYSCALL_PADDED(number, a, b, c, d, e, f, ...) \
	KP_INVOKE_SYSCALL(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

/* No page is smaller, and every page size is a multiple of the first and divides the second. */
#define KP_MIN_PAGE_SIZE 4096UL
#define KP_MAX_PAGE_SIZE 65536UL

static inline void *kp_mapping_or_null(long result)
{
	return result < 0 ? nullptr : (void *)result;
}

/* Zeroed private memory, or nullptr. */
static inline void *kp_map_memory(size_t size)
{
	return kp_mapping_or_null(kp_syscall(mmap, 0, size, PROT_READ | PROT_WRITE,
					     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

/* The same, prefaulted: for memory that will all be used, that is cheaper than page faults. */
static inline void *kp_map_populated(size_t size)
{
	return kp_mapping_or_null(kp_syscall(mmap, 0, size, PROT_READ | PROT_WRITE,
					     MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0));
}

static inline int kp_open(const char *path, int flags)
{
	return (int)kp_syscall(openat, AT_FDCWD, path, flags | O_CLOEXEC | O_NOCTTY, 0600);
}

/* Turns a system call's result into that of a libc function. */
static inline long kp_set_errno_result(long result)
{
	if (result >= 0 || result < -4095)
		return result;
	errno = (int)-result;
	return -1;
}

static inline uint64_t kp_timespec_to_ns(struct timespec time)
{
	return (uint64_t)time.tv_sec * KP_NS_PER_SECOND + (uint64_t)time.tv_nsec;
}

/* Returns 0 if the clock cannot be read. */
static inline uint64_t kp_read_clock_ns(clockid_t clock)
{
	struct timespec now = { 0 };

	kp_syscall(clock_gettime, clock, &now);
	return kp_timespec_to_ns(now);
}

/* Sleeping, unlike yielding, lets a lower-priority thread run. */
static inline void kp_sleep_backoff(void)
{
	kp_syscall(nanosleep, &(struct timespec){ .tv_nsec = 10000 }, 0);
}

/* Has the kernel add zero to an aligned word, so that a fault is a result instead of a signal. */
static inline bool kp_is_writable(const void *word)
{
	uint32_t unused_futex = 0;

	return kp_syscall(futex, &unused_futex, FUTEX_WAKE_OP_PRIVATE, 0, 0, word,
			  FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0xbad)) >= 0;
}

/* The same for reading: the kernel copies a signal set before it rejects the operation. */
static inline bool kp_is_readable(uintptr_t word)
{
	return word && kp_syscall(rt_sigprocmask, -1, word, 0, sizeof(uint64_t)) == -EINVAL;
}

/*
 * Whether reading `size` bytes, at least 8, would fault. Unlike !kp_is_readable(), it is false if a
 * seccomp filter refuses the check.
 */
static inline bool kp_is_unreadable(uintptr_t start, size_t size)
{
	const uintptr_t last_word = start + size - sizeof(uint64_t);

	if (!start || last_word < start)
		return true;
	for (uintptr_t word = start;; word = KP_MIN(word + KP_MIN_PAGE_SIZE, last_word)) {
		if (kp_syscall(rt_sigprocmask, -1, word, 0, sizeof(uint64_t)) == -EFAULT)
			return true;
		if (word == last_word)
			return false;
	}
}
