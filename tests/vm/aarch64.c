/* Tests that are specific to aarch64 or need the guest's cycle counter. */
#include "tests/support/test.h"

#define BRANCH_PROTECTION "-mbranch-protection=standard"
#define ROUNDS 2000

static const struct build prologue_builds[] = {
	{ .flags = "-O0" },
	{ .flags = "-O1 " BRANCH_PROTECTION },
	{ .flags = "-O2" },
	{ .flags = "-O2 -fstack-protector-all -fno-plt " BRANCH_PROTECTION },
	{ .flags = "-Os -fno-pie -no-pie", .injection_mode = INJECT_STATIC },
	{ .flags = "-O0 " BRANCH_PROTECTION, .compiler = CLANG },
	{ .flags = "-O2", .compiler = CLANG },
	{ .flags = "-Os -fstack-protector-all " BRANCH_PROTECTION, .compiler = CLANG },
};

static void check_call(const json_t *call)
{
	const char *function = json_string_value(json_object_get(call, "function"));
	const char *arguments = json_dumps(json_object_get(call, "arguments"), 0);
	const char *caller = json_string_value(json_object_get(call, "caller"));
	const double depth = strncmp(caller, "main", strlen("main")) != 0;

	ck_assert_msg(strcmp(arguments, "[11, 22, 33]") == 0, "%s got %s", function, arguments);
	ck_assert_msg(get_number(call, "depth") == depth, "wrong depth: %s", json_dumps(call, 0));
}

TEST_EACH(arguments_and_depth_are_found_after_any_prologue, prologue_builds)
{
	const struct build build = prologue_builds[_i];
	const struct command command = { .argv = LIST(build_program("prologues.c", build)),
					 .env = LIST("KERNELPROF_TRACE=1") };

	OK(run_command(add_profiler(build.injection_mode, command)));

	const json_t *trace = parse_json(OK(KGMONCTL("trace", "show", "--json", "gmon.kprof")).out);
	const json_t *calls =
		json_object_get(json_array_get(json_object_get(trace, "threads"), 0), "calls");
	const json_t *report = REPORT("gmon.kprof");

	ck_assert_uint_ge(json_array_size(calls), 1000);
	for (size_t i = 0; i < json_array_size(calls); i++)
		check_call(json_array_get(calls, i));
	ck_assert_int_eq(get_arc_calls(report, "main", "whole"), ROUNDS);
	ck_assert_int_eq(get_arc_calls(report, "large_frame", "whole"), ROUNDS);
	ck_assert_int_eq(get_calls(report, "whole"), 6 * ROUNDS);
}

static void check_cycle_ratio(const json_t *report)
{
	const double heavy = sum_function_field(report, "heavy", "self_events");
	const double light = sum_function_field(report, "light", "self_events");

	ck_assert_double_gt(heavy, 1e8);
	ASSERT_NEAR(heavy / (heavy + light), 0.75, 0.1);
	ck_assert_double_gt(sum_function_field(report, "main", "total_events"),
			    0.9 * (heavy + light));
}

static const char *const sampling_options[] = { "--rate=500", "--period=2M" };

TEST_EACH(cycles_are_sampled_by_overflow, sampling_options)
{
	const char *path = build_program("cycles.c", BUILD(.flags = BRANCH_PROTECTION));

	OK(KGMONCTL("run", "--event", "cycles", sampling_options[_i], "--", path));
	check_cycle_ratio(REPORT("gmon.kprof"));
	ASSERT_CONTAINS(OK(RUN("gprof", "-b", "-p", path, "gmon.out")).out, "cycles");
}

TEST(the_collector_samples_cycles_too)
{
	struct process *process = START(build_program("cycles.c", BUILD(.without_pg = true)), "on");

	read_line(process);
	OK(KGMONCTL("on", "--event", "cycles", format_pid(process)));
	check_cycle_ratio(REPORT("--for", "3s", format_pid(process)));
}

TEST(counters_show_cycles)
{
	struct process *process =
		START_PROFILED(INJECT_PRELOAD, build_program("cycles.c", DEFAULT_BUILD), "on");

	read_line(process);

	const struct result counted =
		OK(KGMONCTL("stats", "--counters", "--for", "1s", "--json", format_pid(process)));

	ck_assert_double_gt(get_number(parse_json(counted.out), "cycles"), 1e7);
}
