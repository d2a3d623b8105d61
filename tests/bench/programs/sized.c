/*
 * Calls every function that it is linked with (see functions.c), from several threads.
 *
 *   sized work SECONDS             for that much CPU time, and exits
 *   sized serve THREADS PROCESSES  once in each thread, prints a line, and waits to be killed
 *   sized api THREADS              once in each thread, and times the API
 */
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "ctl/base/clock.h"
#include "include/kernelprof.h"

#pragma weak kernelprof_on
#pragma weak kernelprof_off
#pragma weak kernelprof_park
#pragma weak kernelprof_debug
#pragma weak kernelprof_trace
#pragma weak kernelprof_reset
#pragma weak kernelprof_stats
#pragma weak kernelprof_dump
#pragma weak kernelprof_dump_and_reset
#pragma weak kernelprof_trace_print

extern void (*const __start_groups[])(void);
extern void (*const __stop_groups[])(void);

static pthread_barrier_t calls_done;

static void call_all_functions(void)
{
	for (void (*const *group)(void) = __start_groups; group < __stop_groups; group++)
		(*group)();
}

static void run_for_cpu_ns(uint64_t nanoseconds)
{
	const uint64_t end = kp_read_clock(CLOCK_THREAD_CPUTIME_ID) + nanoseconds;

	do
		for (ptrdiff_t groups = 0; groups < 1000; groups += __stop_groups - __start_groups)
			call_all_functions();
	while (kp_read_clock(CLOCK_THREAD_CPUTIME_ID) < end);
}

static _Noreturn void wait_forever(void)
{
	for (;;)
		pause();
}

/* Fills the thread's trace ring, then blocks. */
static void *call_and_wait(void *unused)
{
	(void)unused;
	run_for_cpu_ns(KP_NS_PER_SECOND / 100);
	pthread_barrier_wait(&calls_done);
	wait_forever();
}

static void start_threads(long count)
{
	kernelprof_trace(1);
	pthread_barrier_init(&calls_done, NULL, (unsigned)count + 1);
	while (count-- > 0) {
		pthread_t thread;

		if (pthread_create(&thread, NULL, call_and_wait, NULL) != 0)
			errx(1, "cannot start a thread");
	}
	pthread_barrier_wait(&calls_done);
}

static void start_processes(long count)
{
	while (--count > 0) {
		if (fork() != 0)
			continue;
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		__start_groups[0]();
		wait_forever();
	}
}

static void print_time(const char *name, uint64_t min_ns, int result)
{
	if (result != 0)
		errx(1, "%s: %s", name, strerror(-result));
	printf("%" PRIu64 " %s\n", min_ns, name);
}

/* Prints the minimum time of five calls, each after `setup`. */
#define TIME(setup, call)                                                                   \
	do {                                                                                \
		uint64_t min_ns = UINT64_MAX;                                               \
		int result = 0;                                                             \
		for (int round = 0; round < 5 && result == 0; round++) {                    \
			setup;                                                              \
			const uint64_t start = kp_read_clock(CLOCK_MONOTONIC);              \
			result = call;                                                      \
			const uint64_t elapsed_ns = kp_read_clock(CLOCK_MONOTONIC) - start; \
			min_ns = KP_MIN(min_ns, elapsed_ns);                                \
		}                                                                           \
		print_time(#call, min_ns, result);                                          \
	} while (0)

/* Alias that labels the table row. */
#define kernelprof_on_after_park kernelprof_on

static void time_api(void)
{
	struct kernelprof_stats stats;
	const int fd = open("/dev/null", O_WRONLY);

	TIME(, kernelprof_trace_print(fd, 20));
	TIME(kernelprof_trace(1), kernelprof_trace(0));
	TIME(, kernelprof_debug(0));
	TIME(, kernelprof_stats(&stats, sizeof stats));
	TIME(, kernelprof_dump(NULL, KERNELPROF_GMON));
	TIME(, kernelprof_dump(NULL, KERNELPROF_KPROF));
	TIME(call_all_functions(), kernelprof_dump_and_reset(NULL, KERNELPROF_GMON));
	TIME(call_all_functions(), kernelprof_reset());
	TIME(kernelprof_on(), kernelprof_off());
	TIME(kernelprof_off(), kernelprof_on());
	TIME((kernelprof_on(), call_all_functions()), kernelprof_park());
	TIME((kernelprof_park(), call_all_functions()), kernelprof_on_after_park());
}

int main(int argc, char **argv)
{
	const long count = argc > 2 ? strtol(argv[2], NULL, 10) : 0;

	if (argc == 3 && strcmp(argv[1], "work") == 0) {
		run_for_cpu_ns((uint64_t)count * KP_NS_PER_SECOND);
	} else if (argc == 3 && strcmp(argv[1], "api") == 0) {
		start_threads(count);
		time_api();
	} else if (argc == 4 && strcmp(argv[1], "serve") == 0) {
		start_processes(strtol(argv[3], NULL, 10));
		start_threads(count);
		puts("ready");
		fflush(stdout);
		wait_forever();
	} else {
		return 2;
	}
	return 0;
}
