/* Tests of the harness: command execution, output parsers, skips and the program cache. */
#include <signal.h>

#include "tests/support/test.h"

TEST(run_command_captures_output_and_status)
{
	const struct result result = run_command(
		(struct command){ .argv = LIST("sh", "-c", "cat; echo $WORD >&2; exit 3"),
				  .env = LIST("WORD=error"),
				  .input = "output" });

	EXPECT_STATUS(result, 3);
	ck_assert_str_eq(result.out, "output");
	ck_assert_str_eq(result.err, "error\n");
}

TEST(started_process_responds_until_killed)
{
	struct process *server = START("cat");

	ck_assert_str_eq(send_request(server, "one"), "one");
	ck_assert_str_eq(send_request(server, "two"), "two");
	ck_assert_int_eq(finish_with_signal(server, SIGTERM).signal, SIGTERM);
}

TEST(the_ordinary_user_is_not_root_and_can_write)
{
	use_unprivileged_user(true);
	ck_assert_str_ne(OK(SHELL("touch file $KERNELPROF_DIR/file && id -u")).out, "0\n");
}

TEST(parse_gprof_reads_flat_profile_and_call_graph)
{
	const json_t *report = parse_gprof(
		" time   seconds   seconds    calls  ms/call  ms/call  name\n"
		" 75.00      0.30     0.30       12    25.00    25.00  leaf(int, char)\n"
		" 25.00      0.40     0.10                             main\n"
		"index % time    self  children    called     name\n"
		"                                                 <spontaneous>\n"
		"[1]    100.0    0.10    0.30                 main [1]\n"
		"                0.30    0.00      12/12          leaf(int, char) [2]\n"
		"-----------------------------------------------\n"
		"                                   5             leaf(int, char) [2]\n"
		"                0.30    0.00      12/12          main [1]\n"
		"[2]     75.0    0.30    0.00      12+5       leaf(int, char) [2]\n"
		"                                   5             leaf(int, char) [2]\n");

	ASSERT_NEAR(get_number(report, "seconds"), 0.4, 1e-9);
	ASSERT_NEAR(get_self_seconds(report, "main"), 0.1, 1e-9);
	ASSERT_NEAR(get_total_seconds(report, "main"), 0.4, 1e-9);
	ck_assert_int_eq(get_calls(report, "leaf(int, char)"), 12);
	ck_assert_int_eq(get_arc_calls(report, "main", "leaf(int, char)"), 12);
	ck_assert_int_eq(get_arc_calls(report, "leaf(int, char)", "leaf(int, char)"), 5);
}

/* Runs a_test_runs_if_its_tool_is_installed in another runner, where it skips. */
static struct result run_skipping_test(const char *ci_setting)
{
	return run_command((struct command){
		.argv = LIST(build_path("tests/harness"), "a_test_runs_if_its_tool_is_installed"),
		.env = LIST("PATH=/nonexistent", "CI", "KP_TEST_CI", ci_setting) });
}

TEST(a_test_runs_if_its_tool_is_installed)
{
	require_tool("sh");
}

TEST(an_unlisted_skip_fails_only_in_ci)
{
	ASSERT_CONTAINS(OK(run_skipping_test("CI=false")).out, "0 passed, 0 failed, 1 skipped");
	ASSERT_CONTAINS(EXPECT_STATUS(run_skipping_test("CI=true"), 1).out, "0 passed, 1 failed");
	ASSERT_CONTAINS(EXPECT_STATUS(run_skipping_test("KP_TEST_CI=true"), 1).out, "skips.c");
}

TEST(a_cached_program_is_rebuilt_when_the_compiler_command_changes)
{
	const struct build build = { .flags = "-DCACHE_TEST", .without_pg = true };

	for (const char *const *id = LIST("0xaaaaaaaa", "0xbbbbbbbb"); *id; id++) {
		setenv("KP_TEST_CC", format_string("gcc -Wl,--build-id=%s", *id), 1);
		ASSERT_CONTAINS(OK(RUN("readelf", "-n", build_program("gmon/split.c", build))).out,
				*id + strlen("0x"));
	}
}

/* The program's status is ignored, as that of a detached collector is. */
TEST(a_sanitizer_report_fails_the_test)
{
	require_tool("clang-22");
	if (getenv("OVERFLOWING_PROGRAM")) {
		RUN(getenv("OVERFLOWING_PROGRAM"));
		return;
	}
	write_text("overflow.c", "int main(int argc, char **argv) { return argc + 0x7fffffff; }");
	OK(RUN("clang-22", "-fsanitize=address,undefined", "overflow.c", "-o", "overflow"));

	const struct result result = run_command((struct command){
		.argv = LIST(build_path("tests/harness"), "a_sanitizer_report_fails_the_test"),
		.env = LIST("KP_TEST_SANITIZED=1", format_string("OVERFLOWING_PROGRAM=%s/overflow",
								 scratch_directory())) });

	ASSERT_CONTAINS(EXPECT_STATUS(result, 1).out, "signed integer overflow");
}
