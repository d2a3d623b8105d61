/* Sampled time matches CPU time, and is attributed to the correct functions. */
#include "tests/support/scenario.h"

#define SCENARIO_FILE "sampling.c"

SCENARIO_TEST(one_expensive_call_among_many_cheap_calls, main_builds)
SCENARIO_TEST(has_an_invalid_stack_pointer, main_builds)

TEST_EACH(kernel_time_goes_to_its_caller_or_to_system, main_builds)
{
	const json_t *report = run_scenario(SCENARIO_RUN("spends_time_in_libc_kernel_and_program",
							 .build = main_builds[_i]))
				       .report;

	ASSERT_NEAR(get_total_seconds(report, "in_kernel") + get_self_seconds(report, "[system]"),
		    0.2, 0.066);
}

TEST(tick_synchronous_workload_is_not_aliased)
{
	require_perf();
	run_scenario(SCENARIO_RUN("runs_in_phase_with_the_tick"));
}

TEST(threads_shorter_than_a_tick_are_sampled)
{
	require_perf();
	run_scenario(SCENARIO_RUN("threads_shorter_than_a_tick"));
}

static void (*const filters[])(void) = { deny_perf, kill_on_perf };

TEST_EACH(falls_back_to_the_timer_when_perf_is_denied, filters)
{
	const json_t *report = run_scenario(SCENARIO_RUN("spends_time_in_libc_kernel_and_program",
							 .prepare = filters[_i]))
				       .report;

	ASSERT_NEAR(get_total_seconds(report, "in_kernel"), 0.2, 0.066);
	ASSERT_CONTAINS(OK(KGMONCTL("report")).out, "timer");
}

TEST(report_warns_about_few_samples)
{
	run_scenario(SCENARIO_RUN("exits_after_a_few_samples"));
	ASSERT_CONTAINS(OK(SHELL(format_string("'%s' report 2>&1", kgmonctl_path()))).out, "few");
}

static const char *const fault_settings[] = { nullptr, "KERNELPROF_PERIOD=7" };

TEST_EACH(page_faults_split_three_to_one, fault_settings)
{
	require_perf();

	const json_t *report = run_scenario(SCENARIO_RUN("faults_three_to_one",
							 .env = LIST("KERNELPROF_EVENT=page-faults",
								     fault_settings[_i])))
				       .report;
	const double thrice = sum_function_field(report, "faults_thrice", "self_events");
	const double once = sum_function_field(report, "faults_once", "self_events");

	ASSERT_NEAR(thrice + once, 480000, 24000);
	ASSERT_NEAR(thrice / (thrice + once), 0.75, 0.05);
}

TEST(event_changes_while_the_program_runs)
{
	require_perf();

	struct process *server = start_server(BUILD(.injection_mode = INJECT_PRELOAD), nullptr);
	const char *pid = format_pid(server);

	send_request(server, "compute 50");
	ck_assert_uint_eq(read_sole_segment_header()->source, KP_SOURCE_PERF_CLOCK);
	OK(KGMONCTL("on", "--event", "page-faults", "--period", "10", pid));
	send_request(server, "compute 50");
	send_request(server, "fault 10000");
	ASSERT_NEAR(sum_function_field(REPORT(pid), "touch_pages", "self_events"), 10000, 500);
	OK(KGMONCTL("on", "--event", "timer", pid));
	send_request(server, "compute 50");
	ck_assert_uint_eq(read_sole_segment_header()->source, KP_SOURCE_TICK);
	OK(KGMONCTL("reset", pid));
	send_request(server, "compute 200");
	ASSERT_NEAR(get_total_seconds(REPORT(pid), "compute"), 0.2, 0.04);
	OK(finish_process(server));
}

SLOW_TEST(duktape_stacks_reach_main_without_frame_pointers, 300)
{
	const char *duk = duktape_without_pg();

	OK(RUN_PROFILED(INJECT_RUN, duk, duktape_script(), "10"));

	const json_t *report = collect_reports();
	const double sampled =
		get_number(report, "seconds") - get_self_seconds(report, "[unsampled]") -
		get_self_seconds(report, "[profiler]") - get_self_seconds(report, "[system]");

	ck_assert_double_ge(get_total_seconds(report, "main"), 0.99 * sampled);
}

TEST(corrupt_unwind_tables_truncate_stacks)
{
	const char *executable = build_scenario_program(SCENARIO_FILE, DEFAULT_BUILD);
	unsigned seed = 1;
	size_t size;

	require_tool("objcopy");
	OK(RUN("objcopy", "--dump-section", ".eh_frame=tables", executable, "unused"));

	char *tables = read_file("tables", &size);

	for (int round = 0; round < 4; round++) {
		for (size_t i = 0; i < size / 16; i++)
			tables[(size_t)rand_r(&seed) % size] = (char)rand_r(&seed);
		write_file("tables", tables, size);
		OK(RUN("objcopy", "--update-section", ".eh_frame=tables", executable, "corrupt"));

		const struct result result =
			OK(RUN_PROFILED(INJECT_RUN, "./corrupt", "runs_workload"));

		check_expectations(result.out, collect_reports());
	}
}
