/*
 * Workloads for the flight recorder. A traced function's arguments are its expected depth, a per-
 * thread call sequence number, and that number's bitwise complement.
 */
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "include/kernelprof.h"

#pragma weak kernelprof_trace
#pragma weak kernelprof_trace_print

#ifdef __clang__
#define NO_IPA __attribute__((noinline))
#else
#define NO_IPA __attribute__((noipa))
#endif
#define UNTRACED __attribute__((no_instrument_function))
#define KEEP(value) __asm__ volatile("" : : "r"(value) : "memory")

#define TRACED(name, ...)                                                   \
	void name(long depth, long serial, long complement, ##__VA_ARGS__); \
	NO_IPA void name(long depth, long serial, long complement, ##__VA_ARGS__)
/* As the last statement, this also prevents tail-call optimization of the preceding call. */
#define KEEP_ARGUMENTS() KEEP(depth + serial + complement)
#define CALL(function, depth, ...) (calls++, function(depth, calls, ~calls, ##__VA_ARGS__))

#define WORKERS 3
#define SIGNAL_STACK_BYTES 65536

static __thread long calls;
static __thread long callback_depth;
static __thread jmp_buf jump_buffer;
static pthread_barrier_t workers_done;
static int *volatile null_pointer;

TRACED(leaf)
{
	KEEP_ARGUMENTS();
}

TRACED(big_frame)
{
	char buffer[20000];

	KEEP(buffer);
	CALL(leaf, depth + 1);
	KEEP_ARGUMENTS();
}

TRACED(many_arguments, long d, long e, long f, long g, long h, long i, long j)
{
	KEEP(d + e + f + g + h + i + j);
	CALL(leaf, depth + 1);
	KEEP_ARGUMENTS();
}

TRACED(recurse)
{
	if (depth < 6)
		CALL(recurse, depth + 1);
	CALL(leaf, depth + 1);
	KEEP_ARGUMENTS();
}

TRACED(recurse_and_longjmp)
{
	if (depth < 4)
		CALL(recurse_and_longjmp, depth + 1);
	else if (serial % 2 == 0 || complement % 2 == 0)
		longjmp(jump_buffer, 1);
	KEEP_ARGUMENTS();
}

TRACED(serve)
{
	CALL(leaf, depth + 1);
	CALL(big_frame, depth + 1);
	CALL(leaf, depth + 1);
	CALL(many_arguments, depth + 1, 4, 5, 6, 7, 8, 9, 10);
	CALL(recurse, depth + 1);
	if (!setjmp(jump_buffer))
		CALL(recurse_and_longjmp, depth + 1);
	CALL(big_frame, depth + 1);
	KEEP_ARGUMENTS();
}

/* Inlined, so that all calls of depth 0 come from one frame. */
static inline UNTRACED __attribute__((always_inline)) void serve_requests(long count)
{
	while (count-- > 0)
		CALL(serve, 0);
}

/* ---- Termination by signal ---- */

TRACED(die, int signal)
{
	if (signal == SIGSEGV)
		*null_pointer = 1;
	if (signal == SIGABRT)
		abort();
	kill(getpid(), signal);
	pause();
	KEEP_ARGUMENTS();
}

TRACED(call_die, int signal)
{
	CALL(die, depth + 1, signal);
	KEEP_ARGUMENTS();
}

static UNTRACED void *run_worker(void *signal)
{
	pthread_setname_np(pthread_self(), signal ? "crasher" : "worker");
	serve_requests(500);
	pthread_barrier_wait(&workers_done);
	if (signal)
		CALL(call_die, 0, (int)(intptr_t)signal);
	for (;;)
		pause();
}

static UNTRACED void crash(long signal)
{
	pthread_t thread;

	pthread_barrier_init(&workers_done, NULL, WORKERS);
	for (int i = 0; i < WORKERS; i++)
		pthread_create(&thread, NULL, run_worker, i == 1 ? (void *)signal : NULL);
	pthread_join(thread, NULL);
}

/* ---- Signal handlers, callbacks and tail calls ---- */

void handler(int signal);
NO_IPA void handler(int signal)
{
	CALL(leaf, callback_depth + 1);
	KEEP(signal);
}

int compare(const void *a, const void *b);
NO_IPA int compare(const void *a, const void *b)
{
	CALL(leaf, callback_depth + 1);
	return *(const char *)a - *(const char *)b;
}

TRACED(raise_signals)
{
	callback_depth = depth + 1;
	raise(SIGUSR1);
	raise(SIGUSR1);
	CALL(leaf, depth + 1);
	KEEP_ARGUMENTS();
}

TRACED(call_qsort)
{
	char letters[] = "the flight recorder";

	callback_depth = depth + 1;
	qsort(letters, sizeof letters, 1, compare);
	CALL(leaf, depth + 1);
	KEEP_ARGUMENTS();
}

/* The tail-called function reuses this frame, so it has the same depth. */
TRACED(make_tail_call)
{
	KEEP_ARGUMENTS();
	CALL(big_frame, depth);
}

TRACED(make_indirect_calls)
{
	CALL(raise_signals, depth + 1);
	CALL(call_qsort, depth + 1);
	CALL(make_tail_call, depth + 1);
	CALL(leaf, depth + 1);
	KEEP_ARGUMENTS();
}

/* Handlers run on the thread's stack, on one far below it, and on one above the caller. */
static UNTRACED void run_indirect_calls(long unused)
{
	static char low_stack[SIGNAL_STACK_BYTES];
	char high_stack[SIGNAL_STACK_BYTES];
	char *const stacks[] = { NULL, low_stack, high_stack };

	KEEP(unused);
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = handler, .sa_flags = SA_ONSTACK },
		  NULL);
	for (size_t i = 0; i < sizeof stacks / sizeof *stacks; i++) {
		if (stacks[i])
			sigaltstack(&(stack_t){ .ss_sp = stacks[i], .ss_size = SIGNAL_STACK_BYTES },
				    NULL);
		CALL(make_indirect_calls, 0);
	}
	sigaltstack(&(stack_t){ .ss_flags = SS_DISABLE }, NULL);
}

static volatile sig_atomic_t alarm_count;

static UNTRACED void call_on_alarm(int signal)
{
	for (int i = 0; i < 10; i++)
		leaf(0, signal, 0);
	alarm_count++;
}

/* Many of the signals interrupt the entry stub. */
static UNTRACED void serve_with_alarms(long count)
{
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = call_on_alarm }, NULL);
	/* Arm one alarm at a time, so that handlers cannot starve the loop on a slow machine. */
	for (long sent = 0; sent < count; sent++) {
		ualarm(50, 0);
		do
			serve_requests(1);
		while (alarm_count == sent);
	}
}

/* ---- Other modes ---- */

static UNTRACED long get_monotonic_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000 + now.tv_nsec;
}

/* Prints the lower and upper bound, in ns, of the interval between its last two calls. */
static UNTRACED void sleep_between_calls(long milliseconds)
{
	long times[2][2];

	for (int i = 0; i < 4; i++) {
		if (i == 3)
			usleep((useconds_t)milliseconds * 1000);
		times[i % 2][0] = get_monotonic_ns();
		CALL(leaf, 0);
		times[i % 2][1] = get_monotonic_ns();
	}
	printf("%ld %ld\n", times[1][0] - times[0][1], times[1][1] - times[0][0]);
}

/* Reads a request count from each line of stdin and serves that many requests. */
static UNTRACED void run_server(long unused)
{
	char line[32];

	KEEP(unused);
	while (fgets(line, sizeof line, stdin)) {
		serve_requests(strtol(line, NULL, 10));
		printf("%ld\n", calls);
		fflush(stdout);
	}
}

static UNTRACED void spin(long unused)
{
	KEEP(unused);
	serve_requests(1);
	puts("spinning");
	fflush(stdout);
	serve_requests(INT64_MAX);
}

static UNTRACED void print_and_exit(int signal)
{
	_exit(kernelprof_trace_print(STDOUT_FILENO, 2) == 0 ? signal : 1);
}

static UNTRACED void print_in_crash_handler(long unused)
{
	KEEP(unused);
	sigaction(SIGSEGV, &(struct sigaction){ .sa_handler = print_and_exit }, NULL);
	kernelprof_trace(1);
	serve_requests(100);
	CALL(call_die, 0, SIGSEGV);
}

UNTRACED int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(long);
	} modes[] = {
		{ "crash", crash },
		{ "indirect", run_indirect_calls },
		{ "alarms", serve_with_alarms },
		{ "sleep", sleep_between_calls },
		{ "server", run_server },
		{ "spin", spin },
		{ "serve", serve_requests },
		{ "handler", print_in_crash_handler },
	};

	for (size_t i = 0; argc > 1 && i < sizeof modes / sizeof *modes; i++) {
		if (strcmp(argv[1], modes[i].name) == 0) {
			modes[i].run(argc > 2 ? strtol(argv[2], NULL, 10) : 0);
			return 0;
		}
	}
	return 2;
}
