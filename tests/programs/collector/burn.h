/* BURN(seconds) busy-loops for that much thread CPU time in the enclosing function. */
#ifndef KP_TESTS_BURN_H
#define KP_TESTS_BURN_H

#include <time.h>

#define NOINLINE __attribute__((noinline, used))

static inline double read_clock_seconds(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

#define BURN(seconds)                                                                     \
	for (const double end_ = read_clock_seconds(CLOCK_THREAD_CPUTIME_ID) + (seconds); \
	     read_clock_seconds(CLOCK_THREAD_CPUTIME_ID) < end_;)                         \
		for (volatile int i_ = 0; i_ < 100000; i_++)

#endif
