/*
 * Starts a thread for each of a few requests, far apart, and prints how many of them were blocked
 * although they make no blocking call.
 *
 * A second after the last per-task perf event on the machine is closed, the kernel disables its
 * scheduler hooks. The next perf_event_open then sleeps for an RCU grace period.
 */
#include <sys/resource.h>

#include "tests/programs/work.h"

#define REQUEST_COUNT 3
#define REQUEST_INTERVAL_US 1200000
#define MIN_BLOCKED_MS 2

struct thread_times {
	double monotonic_ms;
	double runnable_ms; /* on a CPU or in a run queue */
	long voluntary_switch_count;
};

static struct thread_times read_thread_times(void)
{
	struct thread_times times = { .monotonic_ms = read_clock_ms(CLOCK_MONOTONIC) };
	struct rusage usage;

	REQUIRE(getrusage(RUSAGE_THREAD, &usage) == 0);
	times.voluntary_switch_count = usage.ru_nvcsw;
	times.runnable_ms = get_thread_cpu_ms() +
			    (double)read_proc_number("/proc/thread-self/schedstat", " ") / 1e6;
	return times;
}

/* Preemption and steal time cause no voluntary switch, and a contended kernel lock is brief. */
static bool was_blocked_since(struct thread_times start)
{
	const struct thread_times end = read_thread_times();

	return end.voluntary_switch_count > start.voluntary_switch_count &&
	       end.monotonic_ms - start.monotonic_ms >
		       end.runnable_ms - start.runnable_ms + MIN_BLOCKED_MS;
}

/* A thread's counters start at 0, so this includes whatever ran before the start routine. */
OUT_OF_LINE static void *handle_request(void *creator_times)
{
	const struct thread_times start = {
		.monotonic_ms = ((const struct thread_times *)creator_times)->monotonic_ms
	};

	BURN_MS(25);
	return was_blocked_since(start) ? creator_times : NULL;
}

int main(void)
{
	int blocked_count = 0;

	for (int i = 0; i < REQUEST_COUNT; i++) {
		usleep(REQUEST_INTERVAL_US);

		struct thread_times start = read_thread_times();
		const pthread_t thread = start_thread(handle_request, &start);
		const bool was_creator_blocked = was_blocked_since(start);

		blocked_count += join_thread(thread) || was_creator_blocked;
	}
	print_line("%d\n", blocked_count);
	return 0;
}
