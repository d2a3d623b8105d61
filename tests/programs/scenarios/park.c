/* Disabling and restoring the -pg call sites. The arguments are plug-ins, as in loading.c. */
#include <stdatomic.h>

#include "include/kernelprof.h"
#include "tests/programs/own_code.h"
#include "tests/programs/plugins.h"
#include "tests/programs/restrictions.h"
#include "tests/programs/scenario.h"

OUT_OF_LINE static void call_leaf_unrecorded(long count)
{
	for (long i = 0; i < count; i++)
		leaf();
}

static void park_and_resume(long calls)
{
	call_leaf(calls);

	const struct prologue unparked = read_prologue(leaf);

	REQUIRE(kernelprof_park() == 0);
	call_leaf_unrecorded(100000);
	REQUIRE(!has_prologue(leaf, unparked) && !has_writable_code());
	REQUIRE(kernelprof_on() == 0);
	call_leaf(calls);
}

SCENARIO(parks_and_restores_a_site)
{
	park_and_resume(10);
	work();
}

SCENARIO(parks_and_restores_a_hot_site)
{
	for (int i = 0; i < 3; i++)
		park_and_resume(100000);
}

OUT_OF_LINE static double compute_weighted_sum(long a, long b, long c, long d, long e, long f,
					       double g)
{
	BARRIER();
	return (double)(a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f) + g;
}

static atomic_bool should_stop;

static void *call_until_stopped(void *unused)
{
	for (long i = 0; !should_stop; i++)
		REQUIRE(compute_weighted_sum(i, 1, 1, 1, 1, 1, 0.5) == (double)i + 20.5);
	return unused;
}

SCENARIO(parks_and_resumes_under_concurrent_calls)
{
	const pthread_t threads[] = { start_thread(call_until_stopped, NULL),
				      start_thread(call_until_stopped, NULL) };

	for (int i = 0; i < 100; i++) {
		REQUIRE(kernelprof_park() == 0);
		call_leaf_unrecorded(100);
		compute_weighted_sum(0, 0, 0, 0, 0, 0, 0);
		usleep(100);
		REQUIRE(kernelprof_on() == 0);
		call_leaf(100);
	}
	should_stop = true;
	join_thread(threads[0]);
	join_thread(threads[1]);
}

static void *park_until_stopped(void *unused)
{
	while (!should_stop) {
		kernelprof_park();
		call_leaf_unrecorded(10);
		kernelprof_on();
	}
	return unused;
}

/* A window that starts after the race has exact counts, for any interleaving. */
SCENARIO(threads_park_and_resume_concurrently)
{
	const pthread_t threads[] = { start_thread(park_until_stopped, NULL),
				      start_thread(park_until_stopped, NULL) };

	usleep(100000);
	should_stop = true;
	join_thread(threads[0]);
	join_thread(threads[1]);
	REQUIRE(kernelprof_on() == 0 && kernelprof_reset() == 0);
	call_leaf(1000);
	REQUIRE(!has_writable_code());
}

static void resume_and_call_leaf(void)
{
	call_leaf_unrecorded(1000);
	REQUIRE(kernelprof_on() == 0);
	call_leaf(1000);
}

SCENARIO(child_of_a_parked_process_resumes_independently)
{
	REQUIRE(kernelprof_park() == 0);
	call_leaf_unrecorded(1000);
	run_in_child(resume_and_call_leaf);
	resume_and_call_leaf();
}

static void resume_and_reset(void)
{
	REQUIRE(kernelprof_on() == 0 && kernelprof_reset() == 0);
	for (int i = 0; i < 10; i++)
		compute_weighted_sum(0, 0, 0, 0, 0, 0, 0);
	EXPECT_CALLS(compute_weighted_sum, 10);
}

SCENARIO(forks_while_another_thread_parks)
{
	const pthread_t parking_thread = start_thread(park_until_stopped, NULL);

	for (int i = 0; i < 20; i++)
		run_in_child(resume_and_reset);
	should_stop = true;
	join_thread(parking_thread);
}

/* The second plug-in reuses the first one's address, so resuming must not patch it. */
SCENARIO(unloads_a_parked_plugin)
{
	REQUIRE(kernelprof_park() == 0);
	dup2(1, 10);
	dup2(open("/dev/null", O_WRONLY),
	     1); /* the plug-ins' expectations assume profiling is on */
	run_plugin(arguments[0], 1000, 0);

	plugin_entry *second = get_plugin_entry(load_plugin(arguments[1]));

	run_plugin(arguments[0], 1000, 0);
	second(1000, 0, NULL);
	dup2(10, 1);
	REQUIRE(kernelprof_on() == 0);
	second(30, 0, NULL);
	run_plugin(arguments[0], 20, 0);
	EXPECT_CALLS(first, 20);
	EXPECT_CALLS(second, 30);
}

static void check_park_disables_counting(void)
{
	call_leaf(100000);
	REQUIRE(kernelprof_park() == 0);
	resume_and_call_leaf();
	REQUIRE(!has_writable_code());
}

SCENARIO(parks_under_mdwe)
{
	deny_writable_code();
	check_park_disables_counting();
}

SCENARIO(parks_when_patching_is_denied)
{
	deny_code_patching();
	check_park_disables_counting();
}
