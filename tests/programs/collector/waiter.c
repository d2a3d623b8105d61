/*
 * Sleeps, computes and polls in a loop, and prints the wall time of each as JSON. Usage: waiter
 * ROUNDS INTERVAL_SECONDS [hold]. With `hold` it reads a line before and after the loop.
 */
#include <alloca.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "burn.h"

static int interruptions;

/* Leaves stale frame records on the stack, in the next callee's uninitialized locals. */
NOINLINE static int dirty_stack(int depth)
{
	volatile int saved_depth = depth;

	if (depth > 0)
		dirty_stack(depth - 1);
	return saved_depth;
}

NOINLINE static void sleeping(double seconds)
{
	struct timespec times[64];

	times[0] = (struct timespec){ 0, (long)(seconds * 1e9) };
	__asm__("" ::"r"(times) : "memory");
	interruptions += nanosleep(times, NULL) != 0;
}

/* alloca() makes the frame size dynamic, so unwinding it requires the frame pointer. */
NOINLINE static void polling(double seconds)
{
	struct pollfd *unused_fds = alloca((size_t)(seconds * 1e4) + 500);

	interruptions += poll(unused_fds, 0, (int)(seconds * 1e3)) != 0;
}

NOINLINE static void working(double seconds)
{
	BURN(seconds)
	{
	}
}

#define TIMED(total, call)                                                 \
	do {                                                               \
		const double start_ = read_clock_seconds(CLOCK_MONOTONIC); \
		call;                                                      \
		(total) += read_clock_seconds(CLOCK_MONOTONIC) - start_;   \
	} while (0)

static void wait_if_holding(int argc)
{
	fflush(stdout);
	if (argc > 3)
		getchar();
}

int main(int argc, char **argv)
{
	const long rounds = argc > 2 ? strtol(argv[1], NULL, 10) : 0;
	const double interval_seconds = argc > 2 ? strtod(argv[2], NULL) : 0;
	double sleep_seconds = 0, work_seconds = 0, poll_seconds = 0;

	if (argc > 3)
		puts("ready");
	wait_if_holding(argc);
	for (long i = 0; i < rounds; i++) {
		dirty_stack(100);
		TIMED(sleep_seconds, sleeping(2 * interval_seconds));
		TIMED(work_seconds, working(interval_seconds));
		dirty_stack(100);
		TIMED(poll_seconds, polling(interval_seconds));
	}
	printf("{\"sleeping\": %f, \"working\": %f, \"polling\": %f, \"interruptions\": %d}\n",
	       sleep_seconds, work_seconds, poll_seconds, interruptions);
	wait_if_holding(argc);
	return 0;
}
