/* glibc's -pg interface, kernelprof.h, and the environment variables. */
#include <sys/stat.h>

#include "tests/support/scenario.h"

#define SCENARIO_FILE "glibc_api.c"

static const struct build linked_builds[] = {
	{ .injection_mode = INJECT_SHARED },
	{ .injection_mode = INJECT_ARCHIVE, .compiler = CLANG, .flags = "-O0" },
	{ .injection_mode = INJECT_STATIC },
};

SCENARIO_TEST(pauses_with_moncontrol, main_builds)
SCENARIO_TEST(calls_monstartup_itself, main_builds)
SCENARIO_TEST(calls_mcleanup_and_then_exits, main_builds)

TEST_EACH(mcleanup_writes_gmon_out_immediately, linked_builds)
{
	const char *executable = build_scenario_program(SCENARIO_FILE, linked_builds[_i]);
	const struct result result = execute_scenario(
		SCENARIO_RUN("calls_mcleanup_and_skips_exit_handlers", .build = linked_builds[_i]));

	check_expectations(result.out, read_gprof(executable, "gmon.out"));
}

TEST_EACH(monstartup_begins_another_profile_after_mcleanup, linked_builds)
{
	const char *executable = build_scenario_program(SCENARIO_FILE, linked_builds[_i]);
	const struct result result = execute_scenario(
		SCENARIO_RUN("restarts_after_mcleanup", .build = linked_builds[_i]));

	check_expectations("calls leaf 1\ncalls step 0\n", read_gprof(executable, "first.out"));
	check_expectations(result.out, read_gprof(executable, "gmon.out"));
}

TEST_EACH(gmon_out_prefix_names_the_file_as_in_glibc, linked_builds)
{
	const char *executable = build_scenario_program(SCENARIO_FILE, linked_builds[_i]);
	const struct result result =
		execute_scenario(SCENARIO_RUN("calls_monstartup_itself", .build = linked_builds[_i],
					      .env = LIST("GMON_OUT_PREFIX=my profile")));

	ck_assert(!file_exists("gmon.out"));
	check_expectations(result.out,
			   read_gprof(executable, format_string("my profile.%d", result.pid)));
}

TEST(output_variable_names_the_directory)
{
	ck_assert_int_eq(mkdir("my directory", 0777), 0);
	execute_scenario(SCENARIO_RUN("calls_monstartup_itself",
				      .build.injection_mode = INJECT_SHARED,
				      .env = LIST("KERNELPROF_OUTPUT=my directory")));
	ck_assert_uint_eq(count_files("gmon.*"), 0);
	ck_assert_int_eq(get_calls(REPORT("my directory/gmon.kprof"), "step"), 40);
}

static const char *const invalid_settings[] = { "KERNELPROF_RATE=fast", "KERNELPROF_START=maybe",
						"KERNELPROF_EVENT=nonsense",
						"KERNELPROF_MEMORY=-1" };

TEST_EACH(invalid_setting_warns_once_and_uses_the_default, invalid_settings)
{
	const char *setting = invalid_settings[_i];
	const struct scenario_result scenario_result = run_scenario(
		SCENARIO_RUN("calls_monstartup_itself", .build.injection_mode = INJECT_SHARED,
			     .env = LIST(setting), .allows_warnings = true));

	ASSERT_CONTAINS(scenario_result.result.err,
			format_string("%.*s", (int)strcspn(setting, "="), setting));
	ck_assert_uint_eq(count_lines(scenario_result.result.err), 1);
}

#undef SCENARIO_FILE
#define SCENARIO_FILE "api.c"

SCENARIO_TEST(disables_and_enables_profiling, linked_builds)
SCENARIO_TEST(resets, linked_builds)
SCENARIO_TEST(reads_its_statistics, linked_builds)
SCENARIO_TEST(failed_dump_keeps_errno_and_the_window, linked_builds)
SCENARIO_TEST(windows_sum_to_the_total_under_concurrent_calls, linked_builds)
SCENARIO_TEST(child_inherits_the_mode_and_changes_it_independently, linked_builds)

TEST_EACH(dumps_windows, linked_builds)
{
	const char *executable = build_scenario_program(SCENARIO_FILE, linked_builds[_i]);

	run_scenario(SCENARIO_RUN("dumps_windows", .build = linked_builds[_i]));
	ck_assert_int_eq(get_calls(read_gprof(executable, "snapshot.out"), "leaf"), 1);
	ck_assert_int_eq(get_calls(REPORT("./first.kprof"), "leaf"), 21);
}

TEST(debugging_logs_to_standard_error)
{
	ASSERT_CONTAINS(run_scenario(SCENARIO_RUN("logs_while_debugging",
						  .build.injection_mode = INJECT_SHARED,
						  .allows_warnings = true))
				.result.err,
			"kernelprof");
}

static const struct {
	const char *compiler;
	const char *language;
} header_dialects[] = {
	{ "gcc", "-xc -std=c89" },     { "gcc", "-xc -std=c99" },
	{ "gcc", "-xc -std=c23" },     { "gcc-12", "-xc -std=c99" },
	{ "clang", "-xc -std=c99" },   { "g++", "-xc++ -std=c++98" },
	{ "g++", "-xc++ -std=c++23" }, { "clang++-22", "-xc++ -std=c++11" },
};

TEST_EACH(header_compiles_as_strict_c_and_as_cplusplus, header_dialects)
{
	require_tool(header_dialects[_i].compiler);
	write_text("user.c", "#include <kernelprof.h>\n"
			     "int main(void) { return kernelprof_dump(0, KERNELPROF_GMON); }\n");
	OK(SHELL(format_string("%s %s -pedantic -Wall -Wextra -Werror -fsyntax-only -I'%s' user.c",
			       header_dialects[_i].compiler, header_dialects[_i].language,
			       source_path("include"))));
}
