/* Every injection mode produces the same profile, in kgmonctl and in unmodified gprof. */
#include "tests/support/scenario.h"

#define SCENARIO_FILE "termination.c"

static void check_both_reports(struct build build)
{
	const char *executable = build_scenario_program(SCENARIO_FILE, build);
	const struct scenario_result scenario_result =
		run_scenario(SCENARIO_RUN("returns", .build = build));
	const json_t *gprof = read_gprof(executable, "gmon.out");

	check_expectations(scenario_result.result.out, gprof);
	ck_assert_int_eq(get_arc_calls(gprof, "work", "step"), 40);
	ck_assert_int_eq(get_arc_calls(gprof, "main", "returns"), 1);
	ck_assert_int_eq(get_arc_calls(scenario_result.report, "work", "step"), 40);
	ck_assert_int_eq(get_calls(scenario_result.report, "main"), 1);
}

TEST_EACH(gprof_and_report_agree_with_the_program, all_builds)
{
	check_both_reports(all_builds[_i]);
}

static const struct build unusual_builds[] = {
#ifdef __x86_64__
	{ .flags = "-fcf-protection=full -mfentry" },
	{ .flags = "-mcmodel=large -fno-pie -no-pie" },
#endif
	{ .flags = "-Os" },
	{ .flags = "-O3 -flto" },
	{ .flags = "-fPIC -fno-plt -Wl,-z,now" },
	{ .flags = "-Wl,-z,noseparate-code" },
	{ .flags = "-fno-asynchronous-unwind-tables" },
	{ .flags = "-ffunction-sections -Wl,--gc-sections", .injection_mode = INJECT_STATIC },
	{ .flags = "-Wl,--as-needed", .injection_mode = INJECT_SHARED, .compiler = CLANG },
};

TEST_EACH(unusual_flags_give_the_same_profile, unusual_builds)
{
	check_both_reports(unusual_builds[_i]);
}

TEST(program_without_pg_has_time_and_no_call_counts)
{
	const char *expectations =
		execute_scenario(SCENARIO_RUN("returns", .build.without_pg = true)).out;
	const json_t *report = collect_reports();

	check_expectations(
		format_string("total work %.0f\n", sum_expectations(expectations, "self step")),
		report);
	ck_assert(json_is_null(json_object_get(find_function(report, "step"), "calls")));
}

static const enum injection_mode linked_modes[] = { INJECT_SHARED, INJECT_ARCHIVE, INJECT_STATIC };

TEST_EACH(linked_program_under_run_counts_each_call_once, linked_modes)
{
	const char *executable =
		build_program("scenarios/threads.c", BUILD(.injection_mode = linked_modes[_i]));
	const struct result result = OK(RUN_PROFILED(INJECT_RUN, executable, "c11_threads"));

	check_expectations(result.out, collect_reports());
	ck_assert_uint_eq(count_files("gmon.*"), 2);
}

TEST(runtime_exports_only_its_interface_and_needs_only_libc)
{
	const char *expected =
		"^(kernelprof_[a-z_]+|KERNELPROF_.*|_?mcount|__fentry__|_*mon(startup|control)|_mcleanup|"
		"_*write_profiling|__cxa_finalize|dlclose|_dl_find_object|prctl|syscall|__asan_default_options|"
		"dl_iterate_phdr|pthread_(create|kill|sigmask)|GLIBC_2.34|thrd_create|__longjmp_chk|"
		"f?exec(l[ep]?|v|ve|veat|vpe?)|posix_spawnp?|mlockall|"
		"_*(bsd_|sysv_|s)?signal|_*sig[a-z]+)(@.*)?$";

	require_tool("nm");
	ck_assert_str_eq(SHELL(format_string("nm -Dj --defined-only '%s' | grep -Ev '%s'",
					     runtime_path(), expected))
				 .out,
			 "");
	ck_assert_str_eq(SHELL(format_string("nm -gj --defined-only '%s' | grep -Ev '%s|^$|:$'",
					     build_path("lib/libkernelprof.a"), expected))
				 .out,
			 "");
	ck_assert_str_eq(
		SHELL(format_string("readelf -d '%s' | grep NEEDED | grep -Ev 'libc\\.so|ld-linux'",
				    runtime_path()))
			.out,
		"");
	ASSERT_CONTAINS(OK(RUN("nm", "-D", "--defined-only", runtime_path())).out, "kernelprof_on");
}

TEST(function_clones_have_separate_calls_and_time)
{
	const struct build build = { .flags = "-fipa-cp-clone" };
	const char *executable = build_scenario_program("clones.c", build);

	run_scenario((struct scenario_run){
		.file = "clones.c", .name = "calls_clones", .build = build });

	const char *report = OK(KGMONCTL("report")).out;
	const json_t *gprof = read_gprof(executable, "gmon.out");

	ASSERT_CONTAINS(OK(RUN("nm", executable)).out, "with_a_constant.constprop");
	ASSERT_CONTAINS(report, "with_a_constant");
	ASSERT_CONTAINS(report, "with_a_field");
	ASSERT_NEAR(get_number(gprof, "seconds"), 0.2, 0.05);
	for (const char *const *name =
		     LIST("uncalled_before", "uncalled_between", "frame_dummy", "step", "leaf");
	     *name; name++) {
		ck_assert_msg(get_calls(gprof, *name) == 0, "gprof attributes calls to %s", *name);
		ck_assert_msg(get_self_seconds(gprof, *name) == 0, "gprof attributes time to %s",
			      *name);
	}
}

SLOW_TEST(gprof_reads_the_duktape_profile, 300)
{
	const char *duk = duktape();
	const char *output = OK(RUN_PROFILED(INJECT_RUN, duk, duktape_script(), "3")).out;
	const json_t *report = collect_reports();
	const json_t *gprof = read_gprof(duk, "gmon.out");

	ck_assert_uint_gt(json_array_size(json_object_get(gprof, "functions")), 200);
	ck_assert_uint_gt(json_array_size(json_object_get(gprof, "arcs")), 500);
	ASSERT_NEAR(get_number(gprof, "seconds"), get_number(report, "seconds"), 0.02);
	ck_assert_int_eq(get_calls(gprof, "duk_create_heap"), 1);
	ck_assert_int_eq(get_arc_calls(gprof, "main", "duk_destroy_heap"), 1);
	ck_assert_str_eq(output, OK(RUN(duk, duktape_script(), "3")).out);
}

/* gcov's counters are in the same executable, so both tools measure the same run. */
SLOW_TEST(duktape_call_counts_match_gcov, 300)
{
	const char *duk = duktape_with_gcov();
	size_t i, compared_count = 0;
	json_t *function;

	require_tool("gcov");
	OK(run_command(add_profiler(
		INJECT_RUN,
		(struct command){ .argv = LIST(duk, duktape_script()),
				  .env = LIST("GCOV_PREFIX=.", "GCOV_PREFIX_STRIP=99") })));

	const json_t *report = collect_reports();
	const json_t *gcov = parse_json(
		OK(SHELL(format_string(
			   "cp '%s'*.gcno . && gcov --json-format --stdout *duktape.gcda", duk)))
			.out);
	json_t *file;
	size_t file_index;

	json_array_foreach(json_object_get(gcov, "files"), file_index, file)
	{
		json_array_foreach(json_object_get(file, "functions"), i, function)
		{
			const char *name = json_string_value(json_object_get(function, "name"));
			const double gcov_count = get_number(function, "execution_count");

			ck_assert_msg((double)get_calls(report, name) == gcov_count,
				      "%s: %ld calls, but gcov counted %.0f", name,
				      (long)get_calls(report, name), gcov_count);
			compared_count += gcov_count > 0;
		}
	}
	ck_assert_uint_gt(compared_count, 400);
}
