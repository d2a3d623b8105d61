/* Threads, small stacks and coroutines. */
#include <limits.h>
#include <semaphore.h>
#include <setjmp.h>
#include <stdatomic.h>
#include <threads.h>
#include <ucontext.h>

#include "tests/programs/scenario.h"

static void *call_leaf_repeatedly(void *unused)
{
	call_leaf(2000000);
	return unused;
}

SCENARIO(four_threads_call_one_function)
{
	run_threads(4, call_leaf_repeatedly);
	EXPECT_ARC(call_leaf, leaf, 8000000);
}

static void *call_briefly(void *unused)
{
	for (int i = 0; i < 50; i++)
		leaf();
	return unused;
}

SCENARIO(short_lived_threads_leak_no_memory)
{
	for (int i = 0; i < 10; i++)
		run_threads(50, call_briefly);

	const long before = read_proc_number("/proc/self/status", "VmRSS:");

	for (int i = 0; i < 60; i++)
		run_threads(50, call_briefly);
	REQUIRE(read_proc_number("/proc/self/status", "VmRSS:") - before < 2048);
	join_thread(start_thread(work_in_thread, NULL));
	EXPECT_CALLS(leaf, 70 * 50 * 50);
}

static int work_in_c11_thread(void *unused)
{
	(void)unused;
	work();
	return -7;
}

SCENARIO(c11_threads)
{
	thrd_t thread;
	int result;

	REQUIRE(thrd_create(&thread, work_in_c11_thread, NULL) == thrd_success);
	REQUIRE(thrd_join(thread, &result) == thrd_success && result == -7);
}

static void *exit_with_result(void *result)
{
	call_leaf(10);
	pthread_exit(result);
}

SCENARIO(thread_results_and_errors_are_preserved)
{
	pthread_attr_t huge;
	pthread_t thread;

	REQUIRE(join_thread(start_thread(work_in_thread, &huge)) == &huge);
	REQUIRE(join_thread(start_thread(exit_with_result, &thread)) == &thread);
	pthread_attr_init(&huge);
	pthread_attr_setstacksize(&huge, (size_t)1 << 60);
	REQUIRE(pthread_create(&thread, &huge, exit_with_result, NULL) == EAGAIN);
}

static pthread_key_t key;

/*
 * Sets the key again, so that it also runs in glibc's last iteration, after the runtime's
 * destructor.
 */
static void destroy_value(void *value)
{
	call_leaf(20000);
	pthread_setspecific(key, value);
}

static void *set_value(void *unused)
{
	pthread_setspecific(key, &key);
	return unused;
}

SCENARIO(calls_in_key_destructors)
{
	REQUIRE(pthread_key_create(&key, destroy_value) == 0);
	for (int i = 0; i < 5; i++)
		run_threads(8, set_value);
}

static atomic_bool reached_cancellation_point;

/* The runtime must not execute a cancellation point in this thread. */
static void *work_with_cancellation_pending(void *unused)
{
	pthread_cancel(pthread_self());
	for (int i = 0; i < 100000; i++)
		leaf();
	step();
	BURN_MS(20);
	reached_cancellation_point = true;
	pthread_testcancel();
	return unused;
}

SCENARIO(deferred_cancellation_waits_for_a_cancellation_point)
{
	REQUIRE(join_thread(start_thread(work_with_cancellation_pending, NULL)) ==
		PTHREAD_CANCELED);
	REQUIRE(reached_cancellation_point);
	EXPECT_CALLS(leaf, 100000);
}

OUT_OF_LINE static void uncounted(void)
{
	BARRIER();
}

static void *call_until_cancelled(void *unused)
{
	pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL); // NOLINT: under test
	for (;;)
		uncounted();
	return unused;
}

SCENARIO(cancels_threads_asynchronously)
{
	for (unsigned i = 0; i < 60; i++) {
		const pthread_t thread = start_thread(call_until_cancelled, NULL);

		usleep(i * 40);
		pthread_cancel(thread);
		REQUIRE(join_thread(thread) == PTHREAD_CANCELED);
	}
	work();
}

static sem_t notified;

static void on_timer(union sigval unused)
{
	(void)unused;
	call_leaf(100000);
	sem_post(&notified);
}

/* glibc starts these threads without going through pthread_create's symbol. */
SCENARIO(threads_that_libc_starts)
{
	struct sigevent event = { .sigev_notify = SIGEV_THREAD, .sigev_notify_function = on_timer };
	timer_t timer;

	sem_init(&notified, 0, 0);
	REQUIRE(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
	for (int i = 0; i < 10; i++) {
		timer_settime(timer, 0, &(struct itimerspec){ .it_value.tv_nsec = 1000 }, NULL);
		call_leaf(100000);
		REQUIRE(sem_wait(&notified) == 0);
	}
}

SCENARIO(thread_starts_with_all_signals_blocked)
{
	pthread_attr_t attributes;
	pthread_t thread;
	sigset_t all;

	sigfillset(&all);
	pthread_attr_init(&attributes);
	pthread_attr_setsigmask_np(&attributes, &all);
	REQUIRE(pthread_create(&thread, &attributes, work_in_thread, NULL) == 0);
	join_thread(thread);
}

/* glibc signals every thread to make it change its IDs. */
SCENARIO(calls_setgid_while_threads_run)
{
	const pthread_t thread = start_thread(work_in_thread, NULL);

	while (pthread_tryjoin_np(thread, NULL) == EBUSY)
		REQUIRE(setgid(getgid()) == 0 && usleep(200) == 0);
}

/* Printing expectations would overflow the small stack, so the caller prints them. */
OUT_OF_LINE static void work_on_small_stack(void)
{
	for (int i = 0; i < 40; i++)
		step();
	for (int i = 0; i < 100000; i++)
		leaf();
}

static void expect_small_stack_work(double started_ms)
{
	EXPECT_SELF_MS(step, read_clock_ms(CLOCK_PROCESS_CPUTIME_ID) - started_ms);
	EXPECT_CALLS(step, 40);
	EXPECT_CALLS(leaf, 100000);
}

static void *consume_stack(void *unused)
{
	volatile char stack_buffer[6144];

	stack_buffer[0] = 0;
	work_on_small_stack();
	return stack_buffer[0] ? NULL : unused;
}

SCENARIO(smallest_thread_stack)
{
	const double started_ms = read_clock_ms(CLOCK_PROCESS_CPUTIME_ID);
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_attr_init(&attributes);
	REQUIRE(pthread_attr_setstacksize(&attributes, (size_t)PTHREAD_STACK_MIN) == 0);
	REQUIRE(pthread_create(&thread, &attributes, consume_stack, NULL) == 0);
	join_thread(thread);
	expect_small_stack_work(started_ms);
}

static ucontext_t scheduler, coroutine;

static void create_coroutine(void (*body)(void), size_t stack_bytes)
{
	getcontext(&coroutine);
	coroutine.uc_stack = (stack_t){ .ss_sp = map_stack(stack_bytes), .ss_size = stack_bytes };
	coroutine.uc_link = &scheduler;
	makecontext(&coroutine, body, 0);
}

SCENARIO(coroutine_with_a_two_kilobyte_stack)
{
	const double started_ms = read_clock_ms(CLOCK_PROCESS_CPUTIME_ID);

	create_coroutine(work_on_small_stack, 2048);
	swapcontext(&scheduler, &coroutine);
	expect_small_stack_work(started_ms);
}

static void call_and_yield(void)
{
	for (;;) {
		call_leaf(20000);
		swapcontext(&coroutine, &scheduler);
	}
}

static void *resume_coroutine(void *unused)
{
	swapcontext(&scheduler, &coroutine);
	return unused;
}

SCENARIO(coroutine_migrates_between_threads)
{
	create_coroutine(call_and_yield, 1 << 16);
	for (int i = 0; i < 20; i++) {
		join_thread(start_thread(resume_coroutine, NULL));
		resume_coroutine(NULL);
	}
}

static jmp_buf jump_buffer;

OUT_OF_LINE static void jump_from_depth(int depth)
{
	if (depth == 0)
		longjmp(jump_buffer, 1);
	if (depth > 0)
		jump_from_depth(depth - 1);
}

SCENARIO(jumps_out_of_recursion)
{
	for (volatile int i = 0; i < 20000; i++)
		if (!setjmp(jump_buffer))
			jump_from_depth(4);
	EXPECT_ARC(jumps_out_of_recursion, jump_from_depth, 20000);
	EXPECT_ARC(jump_from_depth, jump_from_depth, 80000);
}

OUT_OF_LINE static void work_at_depth(int depth)
{
	if (depth > 0)
		work_at_depth(depth - 1);
	else
		work();
}

SCENARIO(runs_with_a_very_deep_stack)
{
	work_at_depth(20000);
	EXPECT_CALLS(work_at_depth, 20001);
}
