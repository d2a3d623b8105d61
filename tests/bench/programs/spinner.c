/*
 * usage: spinner [SECONDS]
 *
 * Spins on the monotonic clock, and prints its CPU time and its useful time, in seconds. Useful
 * time excludes every gap between two readings, such as an interrupt or a signal handler.
 * Preemption is in neither figure, so their difference is overhead, whatever the speed of the
 * processor.
 *
 * Without SECONDS it prints its PID, and then reads one duration from each line of standard input.
 */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define MIN_GAP_NS 500
#define STACK_DEPTH 16

static long read_clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

static long measure_useful_ns(long duration_ns)
{
	long previous_ns = read_clock_ns(CLOCK_MONOTONIC), useful_ns = 0;

	for (const long deadline_ns = previous_ns + duration_ns; previous_ns < deadline_ns;) {
		const long now_ns = read_clock_ns(CLOCK_MONOTONIC);

		if (now_ns - previous_ns < MIN_GAP_NS)
			useful_ns += now_ns - previous_ns;
		previous_ns = now_ns;
	}
	return useful_ns;
}

/* Gives the profiler a stack of ordinary depth and size to copy and unwind. */
static __attribute__((noinline)) long spin_at_depth(int depth, long duration_ns)
{
	volatile long frame[32];

	frame[0] = depth ? spin_at_depth(depth - 1, duration_ns) : measure_useful_ns(duration_ns);
	return frame[0];
}

static void spin_and_print(const char *seconds)
{
	const long start_ns = read_clock_ns(CLOCK_PROCESS_CPUTIME_ID);
	const long useful_ns = spin_at_depth(STACK_DEPTH, (long)(strtod(seconds, nullptr) * 1e9));
	const long cpu_ns = read_clock_ns(CLOCK_PROCESS_CPUTIME_ID) - start_ns;

	printf("%.6f %.6f\n", (double)cpu_ns / 1e9, (double)useful_ns / 1e9);
}

int main(int argc, char **argv)
{
	setlinebuf(stdout);
	if (argc > 1) {
		spin_and_print(argv[1]);
		return 0;
	}
	printf("%d\n", getpid());
	for (char line[64]; fgets(line, sizeof line, stdin);)
		spin_and_print(line);
	return 0;
}
