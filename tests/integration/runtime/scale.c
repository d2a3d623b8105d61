/* Memory use is proportional to the code executed, and counters do not overflow. */
#include "tests/support/scenario.h"

#define SCENARIO_FILE "scale.c"

/*
 * Returns the profiled minus the unprofiled value that scenario `name` writes to the file "memory".
 */
static double measure_overhead_kilobytes(const char *name, const char *flags)
{
	const struct build unprofiled = { .injection_mode = INJECT_NONE, .without_pg = true };

	execute_scenario(SCENARIO_RUN(name, .build = unprofiled));

	const double before = strtod(read_file("memory", nullptr), nullptr);

	run_scenario(SCENARIO_RUN(name, .build.injection_mode = INJECT_PRELOAD, .flags = flags));
	return strtod(read_file("memory", nullptr), nullptr) - before;
}

TEST(five_thousand_live_threads_cost_under_32_kilobytes_each)
{
	struct rlimit processes;

	if (getrlimit(RLIMIT_NPROC, &processes) != 0 || processes.rlim_cur < 6000)
		skip("RLIMIT_NPROC does not allow 5,000 threads");
	ck_assert_double_lt(
		measure_overhead_kilobytes("five_thousand_live_threads", nullptr) / 5000, 32);
}

TEST(unexecuted_text_costs_neither_memory_nor_disk)
{
	const char *flags = "-DTEXT_MEGABYTES=200";

	ck_assert_double_lt(measure_overhead_kilobytes("has_large_unexecuted_text", flags), 4096);
	ck_assert_uint_lt(file_size("gmon.out"), 64 << 10);
	/* The executable is too large to keep in the build cache. */
	unlink(build_scenario_program(SCENARIO_FILE,
				      with_flags(BUILD(.injection_mode = INJECT_PRELOAD), flags)));
}

SLOW_TEST(a_million_distinct_arcs_are_all_kept, 180)
{
	const json_t *report =
		run_scenario((struct scenario_run){ .file = "million_arcs.c",
						    .name = "creates_a_million_arcs" })
			.report;

	for (int n = 1000; n < 2000; n++)
		ck_assert_int_eq(get_arc_calls(report, "call_from_a_thousand_sites",
					       format_string("callee%d", n)),
				 2000);
}

SLOW_TEST(calls_past_32_bits_reach_both_reports, 300)
{
	const char *executable =
		build_scenario_program(SCENARIO_FILE, BUILD(.injection_mode = INJECT_ARCHIVE));

	run_scenario(SCENARIO_RUN("calls_past_32_bits", .build.injection_mode = INJECT_ARCHIVE));
	ck_assert_int_eq(get_calls(read_gprof(executable, "gmon.out"), "leaf"), (1LL << 32) + 5);
}
