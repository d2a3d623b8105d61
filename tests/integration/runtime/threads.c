/* Threads, small stacks, coroutines, exceptions, and the registers at a function's entry. */
#include "tests/support/scenario.h"

#define SCENARIO_FILE "threads.c"

SCENARIO_TEST(four_threads_call_one_function, all_builds)
SCENARIO_TEST(short_lived_threads_leak_no_memory, main_builds)
SCENARIO_TEST(c11_threads, main_builds)
SCENARIO_TEST(thread_results_and_errors_are_preserved, main_builds)
SCENARIO_TEST(calls_in_key_destructors, main_builds)
SCENARIO_TEST(deferred_cancellation_waits_for_a_cancellation_point, main_builds)
SCENARIO_TEST(cancels_threads_asynchronously, main_builds)
SCENARIO_TEST(threads_that_libc_starts, main_builds)
SCENARIO_TEST(thread_starts_with_all_signals_blocked, main_builds)
SCENARIO_TEST(calls_setgid_while_threads_run, main_builds)
SCENARIO_TEST(smallest_thread_stack, main_builds)
SCENARIO_TEST(coroutine_with_a_two_kilobyte_stack, all_builds)
SCENARIO_TEST(coroutine_migrates_between_threads, main_builds)
SCENARIO_TEST(jumps_out_of_recursion, main_builds)
SCENARIO_TEST(runs_with_a_very_deep_stack, main_builds)

#undef SCENARIO_FILE
#define SCENARIO_FILE "stack_top.c"

static const struct build entry_hook_builds[] = {
	{ .injection_mode = INJECT_PRELOAD, .flags = "-O0" },
	{ .injection_mode = INJECT_STATIC, .flags = "-mfentry" },
	{ .injection_mode = INJECT_PRELOAD, .compiler = CLANG },
	{ .injection_mode = INJECT_PRELOAD, .compiler = CLANG, .flags = "-mfentry" },
};

SCENARIO_TEST(cold_function_starts_at_the_stack_top, entry_hook_builds)
SCENARIO_TEST(hot_function_starts_at_the_stack_top, entry_hook_builds)

TEST_EACH(traced_function_starts_at_the_stack_top, entry_hook_builds)
{
	run_scenario(SCENARIO_RUN("hot_function_starts_at_the_stack_top",
				  .build = entry_hook_builds[_i],
				  .env = LIST("KERNELPROF_TRACE=on")));
}

#undef SCENARIO_FILE
#define SCENARIO_FILE "exceptions.cc"

SCENARIO_TEST(throws_in_several_threads, main_builds)
SCENARIO_TEST(destroys_static_and_thread_local_objects, main_builds)

#undef SCENARIO_FILE
#define SCENARIO_FILE "registers.c"

static const struct build gcc_builds[] = {
	{ .injection_mode = INJECT_RUN },
	{ .injection_mode = INJECT_SHARED, .flags = "-mfentry" },
	{ .injection_mode = INJECT_STATIC },
};

SCENARIO_TEST(scalar_arguments_and_errno_survive, all_builds, .libraries = "-lm")
SCENARIO_TEST(vector_arguments_survive, all_builds, .libraries = "-lm")
SCENARIO_TEST(nested_functions_keep_their_static_chain, gcc_builds, .libraries = "-lm")

#undef SCENARIO_FILE
#define SCENARIO_FILE "openmp.c"

SCENARIO_TEST(runs_a_parallel_loop, gcc_builds, .flags = "-fopenmp")
