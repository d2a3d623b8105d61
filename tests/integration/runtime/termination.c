/* The profile survives every kind of termination, and the number of stale segments is bounded. */
#include <signal.h>

#include "lib/shm/segment_directory.h"
#include "tests/support/scenario.h"

#define SCENARIO_FILE "termination.c"

SCENARIO_TEST(exits_with_a_status, main_builds, .status = 3)
SCENARIO_TEST(exits_without_handlers, main_builds, .status = 4)
SCENARIO_TEST(calls_quick_exit, main_builds, .status = 5)
SCENARIO_TEST(aborts, main_builds, .status = 128 + SIGABRT)
SCENARIO_TEST(writes_to_an_invalid_address, main_builds, .status = 128 + SIGSEGV)
SCENARIO_TEST(overflows_its_stack, main_builds, .status = 128 + SIGSEGV)
SCENARIO_TEST(is_terminated, main_builds, .status = 128 + SIGTERM)
SCENARIO_TEST(is_killed, main_builds, .status = 128 + SIGKILL)
SCENARIO_TEST(exits_in_a_handler, main_builds, .status = SIGALRM)
SCENARIO_TEST(main_thread_exits_first, main_builds)
SCENARIO_TEST(one_thread_exits_while_others_call, main_builds)
SCENARIO_TEST(execs_itself, main_builds)
SCENARIO_TEST(execs_from_a_second_thread, main_builds)
SCENARIO_TEST(execs_a_busy_unprofiled_program, main_builds, .status = 6)
SCENARIO_TEST(execs_itself_a_hundred_times, main_builds)
SCENARIO_TEST(continues_after_a_failed_exec, main_builds)

TEST_EACH(clean_exit_leaves_two_files_and_no_segment, main_builds)
{
	run_scenario(SCENARIO_RUN("returns", .build = main_builds[_i]));
	ck_assert(file_exists("gmon.out") && file_exists("gmon.kprof"));
	ck_assert_str_eq(OK(SHELL("ls -A . | wc -l; ls -A $KERNELPROF_DIR")).out, "2\n");
}

TEST(exited_process_is_listed_dumped_and_cleaned)
{
	const struct build build = { .injection_mode = INJECT_PRELOAD };
	const char *executable = build_scenario_program(SCENARIO_FILE, build);
	const char *pid = format_string(
		"%d",
		execute_scenario(SCENARIO_RUN("is_killed", .build = build, .status = 137)).pid);

	ASSERT_CONTAINS(OK(KGMONCTL("list")).out, pid);
	OK(KGMONCTL("dump", pid));
	ck_assert_int_eq(get_calls(read_gprof(executable, "gmon.out"), "step"), 40);
	OK(KGMONCTL("clean"));
	ck_assert_uint_eq(count_segments(), 0);
}

TEST(crash_loop_leaves_a_bounded_number_of_segments)
{
	const struct scenario_run crash = SCENARIO_RUN(
		"is_killed_immediately", .build.injection_mode = INJECT_PRELOAD, .status = 137);
	pid_t newest = 0;

	for (int i = 0; i < 3 * KP_MAX_DEAD_SEGMENTS; i++)
		newest = execute_scenario(crash).pid;
	ck_assert_uint_le(count_segments(), KP_MAX_DEAD_SEGMENTS + KP_GC_INTERVAL);
	ck_assert_int_eq(get_calls(REPORT(format_string("%d", newest)), "leaf"), 10);
}

TEST(forking_server_leaves_a_bounded_number_of_segments)
{
	execute_scenario(SCENARIO_RUN("forks_children_that_skip_exit_handlers",
				      .build.injection_mode = INJECT_PRELOAD));
	ck_assert_uint_le(count_segments(), KP_MAX_DEAD_SEGMENTS + KP_GC_INTERVAL);
}

static const int termination_signals[] = { SIGINT, SIGTERM, SIGHUP };

TEST_EACH(run_forwards_a_signal_and_writes_the_profile, termination_signals)
{
	struct process *run = start_server(DEFAULT_BUILD, nullptr);

	send_request(run, "call 12");
	EXPECT_STATUS(finish_with_signal(run, termination_signals[_i]),
		      128 + termination_signals[_i]);
	ck_assert_int_eq(get_calls(REPORT("./gmon.kprof"), "serve"), 12);
	ck_assert_uint_eq(count_segments(), 0);
}

TEST(command_writes_its_own_profile_if_run_is_killed)
{
	const char *server = build_scenario_program("server.c", DEFAULT_BUILD);

	OK(RUN_PROFILED(
		INJECT_NONE, "sh", "-c",
		format_string(
			"(echo call 3; while [ ! -e killed ]; do sleep 0.01; done) | "
			"'%s' run -- '%s' >answers & "
			"while [ ! -s answers ]; do sleep 0.01; done; kill -9 $!; sleep 0.1; : >killed",
			kgmonctl_path(), server)));
	WAIT_UNTIL(count_files("gmon.kprof*") == 1 && count_segments() == 0);
	ck_assert_int_eq(get_calls(collect_reports(), "serve"), 3);
}
