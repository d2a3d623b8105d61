/* dlopen and dlclose, code outside main, sanitizers and debuggers, and replaced binaries. */
#include "tests/support/scenario.h"

#define SCENARIO_FILE "loading.c"

SCENARIO_TEST(plugins_reuse_one_load_address, dynamic_builds, .with_plugins = true)
SCENARIO_TEST(hot_plugins_reuse_one_load_address, dynamic_builds, .with_plugins = true)
SCENARIO_TEST(threads_load_and_unload_concurrently, dynamic_builds, .with_plugins = true)
SCENARIO_TEST(plugin_calls_back, dynamic_builds, .with_plugins = true)
SCENARIO_TEST(plugin_stays_loaded_until_the_last_dlclose, dynamic_builds, .with_plugins = true)
SCENARIO_TEST(child_uses_inherited_and_new_plugins, dynamic_builds, .with_plugins = true)
SCENARIO_TEST(loads_by_relative_path_then_changes_directory, dynamic_builds, .with_plugins = true)
SCENARIO_TEST(dlerror_is_preserved, dynamic_builds, .with_plugins = true)
SCENARIO_TEST(runs_with_the_loader_lock_held, dynamic_builds, .with_plugins = true)
SCENARIO_TEST(loads_plugins_with_deepbind_and_dlmopen, dynamic_builds, .with_plugins = true)
SCENARIO_TEST(reloads_a_rebuilt_plugin, dynamic_builds, .with_plugins = true)
SCENARIO_TEST(runs_generated_code, dynamic_builds, .with_plugins = true)

TEST_EACH(runs_before_and_after_main, all_builds)
{
	run_scenario((struct scenario_run){ .file = "outside_main.c",
					    .name = "runs_before_and_after_main",
					    .build = all_builds[_i] });
}

TEST_EACH(linked_library_runs_before_and_after_main, dynamic_builds)
{
	const char *plugin = build_two_plugins(dynamic_builds[_i])[0];
	const struct scenario_result scenario_result = run_scenario((struct scenario_run){
		.file = "termination.c",
		.name = "returns",
		.build = dynamic_builds[_i],
		.libraries = format_string("-Wl,--no-as-needed %s", plugin) });

	ck_assert_int_eq(get_calls(scenario_result.report, "outside_main"), 2);
}

TEST_EACH(defines_an_instrumented_malloc, main_builds)
{
	run_scenario((struct scenario_run){ .file = "allocator.c",
					    .name = "defines_an_instrumented_malloc",
					    .build = main_builds[_i] });
}

TEST(loader_reported_one_segment_at_a_time_keeps_its_samples)
{
	const char *interposer =
		build_library("scenarios/segmented_loader.c", BUILD(.without_pg = true));
	const struct scenario_result scenario_result = run_scenario(
		SCENARIO_RUN("looks_up_symbols", .build = BUILD(.injection_mode = INJECT_PRELOAD),
			     .libraries = format_string("-Wl,--no-as-needed %s", interposer)));

	ck_assert_double_eq(get_self_seconds(scenario_result.report, "[unknown]"), 0);
	ck_assert_double_gt(get_object_seconds(scenario_result.report, "ld-linux"), 0);
}

TEST(dlopen_still_finds_libraries_by_origin)
{
	const char *const *plugins = build_two_plugins(DEFAULT_BUILD);

	copy_file(build_scenario_program(SCENARIO_FILE, BUILD(.flags = "-Wl,-rpath,'$ORIGIN'")),
		  "host");
	copy_file(plugins[0], "liborigin.so");

	const struct result result =
		OK(RUN_PROFILED(INJECT_RUN, "./host", "plugin_calls_back", "liborigin.so"));

	check_expectations(result.out, collect_reports());
}

/* With -nostartfiles, a library does not call __cxa_finalize when it is unloaded. */
TEST(nostartfiles_plugins_reuse_one_load_address)
{
	const char *first =
		build_library("scenarios/plugin.c", BUILD(.flags = "-DNAME=first -nostartfiles"));
	const char *second =
		build_library("scenarios/plugin.c", BUILD(.flags = "-DNAME=second -nostartfiles"));
	const char *host = build_scenario_program(SCENARIO_FILE, DEFAULT_BUILD);
	const struct result result = OK(RUN_PROFILED(
		INJECT_RUN, host, "hot_plugins_reuse_one_load_address", first, second));

	check_expectations(result.out, collect_reports());
}

TEST(unprofiled_program_unloads_a_plugin_linked_with_the_runtime)
{
	const char *host = build_scenario_program(
		SCENARIO_FILE, BUILD(.injection_mode = INJECT_NONE, .without_pg = true));
	const char *directory = build_path("lib");
	const char *plugin = build_library(
		"scenarios/plugin.c",
		BUILD(.flags = "-DNAME=first",
		      .libraries = format_string("-L'%s' -lkernelprof -Wl,-rpath,'%s'", directory,
						 directory)));

	ASSERT_CONTAINS(OK(RUN(host, "unloads_a_plugin_then_runs_workload", plugin)).err,
			"not profiled");
}

/* Go queries the alternate stack by raw system call, and requires its handlers to run on it. */
SLOW_TEST(hosts_a_library_written_in_go, 180)
{
	const char *host = build_scenario_program(SCENARIO_FILE, DEFAULT_BUILD);

	require_tool("go");
	OK(run_command((struct command){
		.argv = LIST("go", "build", "-buildmode=c-shared", "-o", "libgo.so",
			     source_path("tests/programs/scenarios/go_plugin.go")),
		.env = LIST(format_string("GOCACHE=%s", build_path("tests/cache/go"))) }));

	const struct result result = OK(
		RUN_PROFILED(INJECT_RUN, host, "calls_a_plugin_then_runs_workload", "./libgo.so"));

	check_expectations(result.out, collect_reports());
}

static const struct build sanitized_builds[] = {
	{ .injection_mode = INJECT_RUN, .flags = "-fsanitize=address,undefined" },
	{ .injection_mode = INJECT_SHARED, .flags = "-fsanitize=address,undefined" },
	{ .injection_mode = INJECT_PRELOAD, .flags = "-fsanitize=address", .compiler = CLANG },
	{ .injection_mode = INJECT_RUN, .flags = "-fsanitize=thread" },
	{ .injection_mode = INJECT_SHARED, .flags = "-fsanitize=thread", .compiler = CLANG },
};

TEST_EACH(sanitizers_work_as_before, sanitized_builds)
{
	struct scenario_run run = { .file = "processes.c",
				    .name = "starts_threads_in_a_child",
				    .build = sanitized_builds[_i] };
	const struct build without_runtime = { .compiler = run.build.compiler,
					       .flags = run.build.flags };
	const char *reference = build_scenario_program(run.file, without_runtime);

	build_scenario_program(run.file, run.build);
	if (RUN(reference, run.name).status != 0)
		skip("this sanitizer does not work here even without the runtime");

	const double seconds = sum_expectations(execute_scenario(run).out, "self step") / 1e3;

	/* Part of step's time is attributed to the sanitizer's functions. */
	const json_t *report = collect_reports();

	ck_assert_int_eq(get_calls(report, "step"), 80);
	ASSERT_NEAR(get_total_seconds(report, "step"), seconds, seconds / 3 + scale_timeout(0.016));
}

static const char *build_linked_program(void)
{
	return build_scenario_program("processes.c", BUILD(.injection_mode = INJECT_SHARED));
}

TEST(runs_under_gdb_without_stopping)
{
	const char *executable = build_linked_program();

	require_tool("gdb");

	const struct result gdb =
		OK(RUN("gdb", "-batch", "-nx", "-ex", "run starts_threads_in_a_child >expectations",
		       executable));

	ASSERT_CONTAINS(gdb.out, "exited normally");
	check_expectations(read_file("expectations", nullptr), collect_reports());
}

TEST(runs_clean_under_valgrind)
{
	const char *executable = build_linked_program();

	require_tool("valgrind");
	OK(RUN("valgrind", "-q", "--error-exitcode=9", executable, "starts_threads_in_a_child"));
	ck_assert_int_eq(get_calls(collect_reports(), "step"), 80);
}

/* Starts a copy of the server, requests 7 calls, and replaces its binary with another build. */
static struct process *start_server_and_replace_binary(const char *flags)
{
	const struct build build = { .flags = flags };
	const char *replacement =
		build_scenario_program("server.c", with_flags(build, "-Dserve=replacement_serve"));

	copy_file(build_scenario_program("server.c", build), "server");
	copy_file(replacement, "other");

	struct process *server = START_PROFILED(INJECT_PRELOAD, "./server");

	send_request(server, "call 7");
	ck_assert_int_eq(rename("other", "server"), 0);
	return server;
}

/* The two builds differ in one symbol name, and their loaded segments are identical. */
static const char *const build_id_flags[] = { "-Wl,--build-id", "-Wl,--build-id=none" };

TEST_EACH(symbols_are_not_read_from_a_replacement_binary, build_id_flags)
{
	struct process *server = start_server_and_replace_binary(build_id_flags[_i]);

	ck_assert_int_eq(get_calls(REPORT(format_pid(server)), "serve"), 7);
	finish_with_signal(server, 9);
	ck_assert_ptr_null(find_function(collect_reports(), "replacement_serve"));
}

TEST(deleted_binary_is_symbolized_while_it_runs)
{
	struct process *server = start_server_and_replace_binary("");

	ck_assert_int_eq(unlink("server"), 0);
	OK(KGMONCTL("dump", "--format", "kprof", "-o", "saved.kprof", format_pid(server)));
	OK(finish_process(server));
	ck_assert_int_eq(get_calls(REPORT("./saved.kprof"), "serve"), 7);
	ck_assert(file_exists("gmon.out"));
}
