/* Programs that use kernelprof.h. */
#include <stdatomic.h>

#include "include/kernelprof.h"
#include "tests/programs/scenario.h"

static void call_leaf_unrecorded(long count)
{
	for (long i = 0; i < count; i++)
		leaf();
}

UNINSTRUMENTED struct kernelprof_stats get_stats(void)
{
	struct kernelprof_stats stats;

	REQUIRE(kernelprof_stats(&stats, sizeof stats) == 0);
	return stats;
}

SCENARIO(disables_and_enables_profiling)
{
	call_leaf(3);
	REQUIRE(kernelprof_off() == 0 && !get_stats().is_on);
	call_leaf_unrecorded(50000);
	for (int i = 0; i < 40; i++)
		step();
	REQUIRE(kernelprof_on() == 0 && get_stats().is_on);
	call_leaf(50000);
	work();
}

SCENARIO(resets)
{
	call_leaf_unrecorded(50000);
	for (int i = 0; i < 40; i++)
		step();
	REQUIRE(kernelprof_reset() == 0);
	call_leaf(7);
	work();
}

SCENARIO(reads_its_statistics)
{
	struct kernelprof_stats partial = { .samples = 12345 };

	REQUIRE(kernelprof_reset() == 0);
	for (int i = 0; i < 40; i++)
		step();

	const struct kernelprof_stats stats = get_stats();

	REQUIRE(stats.calls == 40 && stats.lost_calls == 0 && stats.arcs >= 1);
	REQUIRE(stats.samples > 0 && stats.weight > 10000000 && stats.memory_bytes > 0);
	REQUIRE(kernelprof_stats(&partial, sizeof partial.calls) == 0);
	REQUIRE(partial.calls == 40 && partial.samples == 12345);
	EXPECT_CALLS(step, 40);
}

SCENARIO(dumps_windows)
{
	call_leaf_unrecorded(1);
	REQUIRE(kernelprof_dump("snapshot.out", KERNELPROF_GMON) == 0);
	call_leaf_unrecorded(20);
	REQUIRE(kernelprof_dump_and_reset("first.kprof", KERNELPROF_KPROF) == 0);
	call_leaf(300);
}

SCENARIO(failed_dump_keeps_errno_and_the_window)
{
	call_leaf(9);
	errno = EDOM;
	REQUIRE(kernelprof_dump_and_reset("/no/such/directory/x", KERNELPROF_KPROF) == -ENOENT);
	REQUIRE(kernelprof_dump("x", (enum kernelprof_format)77) == -EINVAL);
	REQUIRE(errno == EDOM);
}

static atomic_int running_threads = 2;

static void *call_in_thread(void *unused)
{
	call_leaf(5000000);
	running_threads--;
	return unused;
}

SCENARIO(windows_sum_to_the_total_under_concurrent_calls)
{
	const pthread_t threads[] = { start_thread(call_in_thread, NULL),
				      start_thread(call_in_thread, NULL) };
	char path[32];

	for (int i = 0; i < 20 && running_threads; i++) {
		snprintf(path, sizeof path, "gmon.kprof.window%d", i);
		REQUIRE(kernelprof_dump_and_reset(path, KERNELPROF_KPROF) == 0);
	}
	join_thread(threads[0]);
	join_thread(threads[1]);
}

static void enable_and_call_leaf(void)
{
	call_leaf_unrecorded(100);
	REQUIRE(kernelprof_on() == 0);
	call_leaf(11);
}

SCENARIO(child_inherits_the_mode_and_changes_it_independently)
{
	REQUIRE(kernelprof_off() == 0);
	run_in_child(enable_and_call_leaf);
	call_leaf_unrecorded(100);
}

SCENARIO(logs_while_debugging)
{
	REQUIRE(kernelprof_debug(1) == 0);
	REQUIRE(kernelprof_off() == 0 && kernelprof_on() == 0);
	join_thread(start_thread(work_in_thread, NULL));
}
