/* A hot call site is patched to jump to a trampoline, with no other observable effect. */
#include "tests/support/scenario.h"

#define SCENARIO_FILE "hot_sites.c"

#ifdef __x86_64__
SCENARIO_TEST(hot_site_is_patched, all_builds)

static const struct build fentry_builds[] = {
	{ .injection_mode = INJECT_PRELOAD, .flags = "-mfentry -fcf-protection=none" },
	{ .injection_mode = INJECT_PRELOAD,
	  .flags = "-mfentry -fcf-protection=none -fno-pie -no-pie" },
};

SCENARIO_TEST(both_object_lookups_find_the_trampoline, fentry_builds)
#endif
SCENARIO_TEST(hot_site_is_not_patched, main_builds, .env = LIST("KERNELPROF_REWRITE=off"))
SCENARIO_TEST(alternates_between_100_callers, main_builds)
SCENARIO_TEST(four_threads_make_100_sites_hot, all_builds)
SCENARIO_TEST(dominant_caller_changes, all_builds)
SCENARIO_TEST(stack_argument_is_not_read_as_return_address, all_builds)
SCENARIO_TEST(new_threads_call_a_hot_site, main_builds)
SCENARIO_TEST(parent_and_child_share_hot_sites, main_builds)
SCENARIO_TEST(signal_handlers_interrupt_site_patching, main_builds)
SCENARIO_TEST(backtrace_unwinds_from_any_instruction, all_builds)
SCENARIO_TEST(samples_in_the_trampoline_keep_their_callers, dynamic_builds)
SCENARIO_TEST(counts_hot_sites_under_mdwe, main_builds)
SCENARIO_TEST(counts_hot_sites_when_patching_is_denied, main_builds)

/* Single-steps through a hot function and its trampoline, with a backtrace at each instruction. */
TEST(gdb_breaks_steps_and_unwinds_in_a_hot_function)
{
	const char *executable =
		build_scenario_program(SCENARIO_FILE, BUILD(.injection_mode = INJECT_SHARED));

	require_tool("gdb");
	write_text(
		"script",
		"break breakpoint_target\nrun runs_under_a_debugger >expectations\ntbreak *leaf\ncontinue\n"
		"set $steps = 0\nwhile $steps < 25\nstepi\nbacktrace\nset $steps++\nend\n"
		"continue\n");

	const struct result gdb = OK(RUN("gdb", "-batch", "-nx", "-x", "script", executable));
	int complete_count = 0;

	for (const char *rest = gdb.out; (rest = strstr(rest, " in main ")); rest++)
		complete_count++;
	ck_assert_msg(complete_count == 25, "%d of 25 backtraces reach main:\n%.4000s",
		      complete_count, gdb.out);
	ASSERT_CONTAINS(gdb.out, "exited normally");
	check_expectations(read_file("expectations", nullptr), collect_reports());
}

/* gdb's breakpoint is on the first byte of the call instruction when the site becomes hot. */
TEST(breakpoint_on_the_call_instruction_keeps_counts_exact)
{
	const char *executable = build_scenario_program(
		SCENARIO_FILE, BUILD(.injection_mode = INJECT_SHARED, .flags = "-mfentry"));

	require_tool("gdb");
	write_text(
		"script",
		"break *leaf\nrun runs_under_a_debugger >expectations\nignore 1 20000\ncontinue\ndelete\ncontinue\n");
	ASSERT_CONTAINS(OK(RUN("gdb", "-batch", "-nx", "-x", "script", executable)).out,
			"exited normally");
	check_expectations(read_file("expectations", nullptr), collect_reports());
}
