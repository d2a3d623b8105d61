/* Fixed workloads and error-checking libc wrappers for the programs that the tests profile. */
#ifndef KP_TESTS_PROGRAMS_WORK_H
#define KP_TESTS_PROGRAMS_WORK_H

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* Prevents inlining, cloning and tail calls, so the function keeps its symbol and its calls. */
#ifdef __clang__
#define OUT_OF_LINE __attribute__((noinline, disable_tail_calls))
#else
#define OUT_OF_LINE \
	__attribute__((noipa, optimize("no-optimize-sibling-calls", "no-omit-frame-pointer")))
#endif

/* Omits the -pg call, so the function has no call count. */
#define UNINSTRUMENTED __attribute__((no_instrument_function, unused)) static

#define BARRIER() __asm__ volatile("" ::: "memory")
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

#define EXIT_REQUIREMENT_FAILED 99
#define REQUIRE(condition) \
	((condition) ? (void)0 : fail_requirement(__FILE__, __LINE__, #condition))

/* These are macros so that the CPU time is attributed to the enclosing function. */
#define SPIN(count)                                                                           \
	for (volatile long spin_count = 0; spin_count < (count); spin_count = spin_count + 1) \
	(void)0
#define BURN_MS(ms)                                                 \
	for (const double deadline_ms = get_thread_cpu_ms() + (ms); \
	     get_thread_cpu_ms() < deadline_ms;)                    \
	SPIN(40000)

UNINSTRUMENTED __attribute__((noreturn)) void fail_requirement(const char *file, int line,
							       const char *text)
{
	dprintf(2, "%s:%d: requirement failed: %s (errno %d)\n", strrchr(file, '/') + 1, line, text,
		errno);
	_exit(EXIT_REQUIREMENT_FAILED);
}

/* Avoids dprintf: a child forked concurrently would flush the inherited stream buffer again. */
UNINSTRUMENTED __attribute__((format(printf, 1, 2))) void print_line(const char *format, ...)
{
	char line[128];
	va_list list;

	va_start(list, format);

	const int length = vsnprintf(line, sizeof line, format, list);

	va_end(list);
	REQUIRE(write(1, line, (size_t)length) == length);
}

UNINSTRUMENTED double read_clock_ms(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

UNINSTRUMENTED double get_thread_cpu_ms(void)
{
	return read_clock_ms(CLOCK_THREAD_CPUTIME_ID);
}

UNINSTRUMENTED pthread_t start_thread(void *(*function)(void *), void *argument)
{
	pthread_t thread;

	REQUIRE(pthread_create(&thread, NULL, function, argument) == 0);
	return thread;
}

UNINSTRUMENTED void *join_thread(pthread_t thread)
{
	void *result;

	REQUIRE(pthread_join(thread, &result) == 0);
	return result;
}

/* Runs `function` in `count` concurrent threads and joins them. `count` is at most 64. */
UNINSTRUMENTED void run_threads(size_t count, void *(*function)(void *))
{
	pthread_t threads[64];

	for (size_t i = 0; i < count; i++)
		threads[i] = start_thread(function, NULL);
	for (size_t i = 0; i < count; i++)
		join_thread(threads[i]);
}

/* Requires that `child` exits with status 0. */
UNINSTRUMENTED void wait_for_child(pid_t child)
{
	int status;

	REQUIRE(child > 0 && TEMP_FAILURE_RETRY(waitpid(child, &status, __WALL)) == child);
	REQUIRE(status == 0);
}

UNINSTRUMENTED void run_in_child(void (*function)(void))
{
	const pid_t child = fork();

	if (child == 0) {
		function();
		exit(0);
	}
	wait_for_child(child);
}

UNINSTRUMENTED void install_signal_handler(int number, void (*handler)(int), int flags)
{
	struct sigaction action;

	memset(&action, 0, sizeof action);
	action.sa_handler = handler;
	action.sa_flags = flags;
	REQUIRE(sigaction(number, &action, NULL) == 0);
}

UNINSTRUMENTED void block_all_signals(void)
{
	sigset_t all;

	sigfillset(&all);
	REQUIRE(pthread_sigmask(SIG_BLOCK, &all, NULL) == 0);
}

/* A `microseconds` of 0 disarms the timer. */
UNINSTRUMENTED void set_interval_timer(__itimer_which_t which, long microseconds)
{
	const struct itimerval timer = { { 0, microseconds }, { 0, microseconds } };

	REQUIRE(setitimer(which, &timer, NULL) == 0);
}

UNINSTRUMENTED char *map_memory(size_t size, int protection)
{
	void *memory = mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	REQUIRE(memory != MAP_FAILED);
	return (char *)memory;
}

/* Maps a stack with a guard region below it, and returns its lowest usable address. */
UNINSTRUMENTED char *map_stack(size_t size)
{
	const size_t guard = 1 << 16;
	char *memory = map_memory(guard + size, PROT_READ | PROT_WRITE);

	REQUIRE(mprotect(memory, guard, PROT_NONE) == 0);
	return memory + guard;
}

/* Returns the number after `key` in a file such as /proc/self/status. */
UNINSTRUMENTED long read_proc_number(const char *path, const char *key)
{
	char text[8192] = "";
	const int fd = open(path, O_RDONLY);

	REQUIRE(fd >= 0 && read(fd, text, sizeof text - 1) > 0 && close(fd) == 0);

	const char *found = strstr(text, key);

	REQUIRE(found);
	return strtol(found + strlen(key), NULL, 10);
}

/* Expand `macro` with 10, 100 or 1000 distinct numbers that begin with `prefix`. */
// clang-format off
#define TEN(macro, prefix) \
	macro(prefix##0) macro(prefix##1) macro(prefix##2) macro(prefix##3) macro(prefix##4) \
	macro(prefix##5) macro(prefix##6) macro(prefix##7) macro(prefix##8) macro(prefix##9)
#define HUNDRED(macro, prefix) \
	TEN(macro, prefix##0) TEN(macro, prefix##1) TEN(macro, prefix##2) TEN(macro, prefix##3) \
	TEN(macro, prefix##4) TEN(macro, prefix##5) TEN(macro, prefix##6) TEN(macro, prefix##7) \
	TEN(macro, prefix##8) TEN(macro, prefix##9)
#define THOUSAND(macro, prefix) \
	HUNDRED(macro, prefix##0) HUNDRED(macro, prefix##1) HUNDRED(macro, prefix##2) \
	HUNDRED(macro, prefix##3) HUNDRED(macro, prefix##4) HUNDRED(macro, prefix##5) \
	HUNDRED(macro, prefix##6) HUNDRED(macro, prefix##7) HUNDRED(macro, prefix##8) \
	HUNDRED(macro, prefix##9)
// clang-format on

#endif
