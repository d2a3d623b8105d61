/*
 * Without descriptors, memory, disk space or permissions, the program runs and losses are counted.
 */
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "tests/support/scenario.h"

#define SCENARIO_FILE "resource_limits.c"
#define MANY_ARCS 100000

SCENARIO_TEST(exhausts_file_descriptors, main_builds, .allows_warnings = true)
SCENARIO_TEST(creates_many_arcs_with_descriptors_exhausted, main_builds, .allows_warnings = true)
SCENARIO_TEST(sets_rlimit_fsize_to_zero, main_builds, .allows_warnings = true)
SCENARIO_TEST(sets_rlimit_sigpending_and_memlock_to_zero, main_builds, .allows_warnings = true)
SCENARIO_TEST(locks_its_memory, main_builds, .as_root = true)
SCENARIO_TEST(seccomp_denies_perf, main_builds)
SCENARIO_TEST(seccomp_kills_on_perf, main_builds)
SCENARIO_TEST(seccomp_denies_perf_and_timers, main_builds, .allows_warnings = true)
SCENARIO_TEST(installs_a_seccomp_allowlist, main_builds, .allows_warnings = true)
SCENARIO_TEST(enters_strict_seccomp_mode, main_builds, .allows_warnings = true)
SCENARIO_TEST(disables_rdtsc_and_forks, main_builds, .allows_warnings = true,
	      .env = LIST("KERNELPROF_TRACE=1"))

TEST(enters_strict_seccomp_mode_while_tracing)
{
	run_scenario(SCENARIO_RUN("enters_strict_seccomp_mode", .build = main_builds[0],
				  .allows_warnings = true, .env = LIST("KERNELPROF_TRACE=1")));
}

SCENARIO_TEST(seccomp_denies_openat, main_builds, .allows_warnings = true)

TEST_EACH(closes_every_descriptor_and_reuses_the_numbers, main_builds)
{
	run_scenario(SCENARIO_RUN("closes_every_descriptor_and_reuses_the_numbers",
				  .build = main_builds[_i]));
	ck_assert_str_eq(read_file("kept", nullptr), "xxxxxxx");
}

static void require_default_memlock_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_max < 8 << 20)
		skip("less than 8 MB may be locked here");
	use_unprivileged_user(true);
}

TEST(unprivileged_user_can_lock_memory)
{
	require_default_memlock_limit();
	run_scenario(SCENARIO_RUN("locks_its_memory_within_the_default_limit"));
}

TEST(mlockall_succeeds_after_threads_have_started)
{
	require_default_memlock_limit();
	run_scenario(SCENARIO_RUN("locks_its_memory_after_starting_threads"));
}

static const struct limit {
	__rlimit_resource_t resource;
	rlim_t value;
} limits[] = {
	{ RLIMIT_FSIZE, 0 },      { RLIMIT_FSIZE, 5000 },    { RLIMIT_FSIZE, 1 << 20 },
	{ RLIMIT_AS, 96 << 20 },  { RLIMIT_DATA, 64 << 20 }, { RLIMIT_NOFILE, 4 },
	{ RLIMIT_SIGPENDING, 0 }, { RLIMIT_MEMLOCK, 0 },     { RLIMIT_STACK, 64 << 10 },
};
static const struct limit *current_limit;

static void apply_limit(void)
{
	setrlimit(current_limit->resource,
		  &(struct rlimit){ current_limit->value, current_limit->value });
}

TEST_EACH(starts_under_a_low_rlimit, limits)
{
	current_limit = &limits[_i];
	use_unprivileged_user(true);

	const struct result result = execute_scenario(
		SCENARIO_RUN("calls_in_threads_and_a_child", .build.injection_mode = INJECT_SHARED,
			     .prepare = apply_limit));

	if (current_limit->resource == RLIMIT_FSIZE && current_limit->value == 0)
		ASSERT_CONTAINS(result.err, "kernelprof");
	else
		check_expectations(result.out, collect_reports());
}

TEST_EACH(missing_segment_directory_warns_once, main_builds)
{
	const char *directory = "/no/such/directory";
	struct build build = main_builds[_i];

	build.injection_mode =
		build.injection_mode == INJECT_RUN ? INJECT_SHARED : build.injection_mode;

	const struct result result = execute_scenario(
		SCENARIO_RUN("calls_in_threads_and_a_child", .build = build,
			     .env = LIST(format_string("KERNELPROF_DIR=%s", directory))));

	ASSERT_CONTAINS(result.err, directory);
	ck_assert_uint_eq(count_lines(result.err), 1);
}

/* The mount is in a private namespace, which is destroyed when this test's processes exit. */
static void mount_small_tmpfs(const char *directory, const char *size)
{
	require_root();
	if (unshare(CLONE_NEWNS) != 0 ||
	    mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0)
		skip("cannot make a mount namespace: %m");
	ck_assert(mount("none", directory, "tmpfs", 0, format_string("size=%s", size)) == 0);
}

static void fill_filesystem(const char *directory)
{
	ck_assert_int_ne(SHELL(format_string("cat /dev/zero >'%s/filler'", directory)).status, 0);
}

static void check_calls_are_recorded_or_counted_as_lost(void)
{
	const json_t *report = collect_reports();
	double recorded_calls = 0;

	for (int n = 100; n < 200; n++)
		recorded_calls += (double)get_calls(report, format_string("callee%d", n));
	ck_assert_double_gt(recorded_calls, 0);
	ck_assert_double_gt(get_number(report, "lost.calls"), 0);
	/* Up to 100 more are calls to the callees' caller. */
	ASSERT_NEAR(recorded_calls + get_number(report, "lost.calls"), MANY_ARCS + 50, 50);
	ASSERT_CONTAINS(
		OK(SHELL(format_string("'%s' report ./gmon.kprof 2>&1", kgmonctl_path()))).out,
		"lost");
}

TEST(calls_past_the_memory_limit_are_counted_as_lost)
{
	execute_scenario(SCENARIO_RUN("creates_many_arcs", .build.injection_mode = INJECT_SHARED,
				      .env = LIST("KERNELPROF_MEMORY=1M")));
	check_calls_are_recorded_or_counted_as_lost();
}

TEST(calls_past_the_address_space_are_counted_as_lost)
{
	execute_scenario(SCENARIO_RUN("runs_out_of_address_space"));
	check_calls_are_recorded_or_counted_as_lost();
}

TEST(calls_past_shared_memory_capacity_are_counted_as_lost)
{
	const struct scenario_run run =
		SCENARIO_RUN("creates_many_arcs", .build.injection_mode = INJECT_SHARED);

	build_scenario_program(run.file, run.build);
	mount_small_tmpfs(segment_directory(), "1m");
	execute_scenario(run);
	check_calls_are_recorded_or_counted_as_lost();
}

TEST(full_shared_memory_at_startup_warns_once)
{
	const struct scenario_run run =
		SCENARIO_RUN("calls_in_threads_and_a_child", .build.injection_mode = INJECT_SHARED);

	build_scenario_program(run.file, run.build);
	mount_small_tmpfs(segment_directory(), "64k");
	fill_filesystem(segment_directory());
	ck_assert_uint_eq(count_lines(execute_scenario(run).err), 1);
	ck_assert_uint_eq(count_segments(), 0);
}

static struct result run_in_unwritable_directory(enum injection_mode injection_mode,
						 const char *directory)
{
	const char *executable = build_scenario_program(SCENARIO_FILE, DEFAULT_BUILD);
	const struct command command = { .argv = LIST(executable, "runs_workload"),
					 .directory = directory };
	const struct result result = OK(run_command(add_profiler(injection_mode, command)));

	ASSERT_CONTAINS(result.err, "cannot write");
	ck_assert_str_eq(SHELL(format_string("ls -A %s | grep -v filler", directory)).out, "");
	return result;
}

static struct result run_on_full_disk(enum injection_mode injection_mode)
{
	ck_assert_int_eq(mkdir("full", 0777), 0);
	mount_small_tmpfs("full", "64k");
	build_scenario_program(SCENARIO_FILE, DEFAULT_BUILD);
	fill_filesystem("full");
	return run_in_unwritable_directory(injection_mode, "full");
}

TEST(full_disk_leaves_no_partial_file_and_keeps_the_segment)
{
	const char *expectations = run_on_full_disk(INJECT_PRELOAD).out;

	check_expectations(expectations, collect_reports());
}

TEST(run_on_a_full_disk_saves_to_tmpdir_and_prints_the_path)
{
	const struct result result = run_on_full_disk(INJECT_RUN);
	const char *saved = glob_files(format_string("%s/*/gmon.kprof", getenv("TMPDIR")))[0];

	ck_assert_ptr_nonnull(saved);
	ASSERT_CONTAINS(result.err, saved);
	check_expectations(result.out, REPORT(saved));
}

TEST(unwritable_directory_keeps_the_segment)
{
	use_unprivileged_user(true);
	ck_assert_int_eq(mkdir("read_only", 0555), 0);

	const char *expectations = run_in_unwritable_directory(INJECT_PRELOAD, "read_only").out;

	check_expectations(expectations, collect_reports());
}

/* systemd's RemoveIPC= and /dev/shm cleanup jobs unlink segments that are in use. */
TEST(removed_segment_still_gives_a_profile_at_exit)
{
	struct process *server = start_server(BUILD(.injection_mode = INJECT_PRELOAD), nullptr);

	send_request(server, "call 5");
	ck_assert_int_eq(unlink(list_segment_files()[0]), 0);
	send_request(server, "thread 100000");
	OK(finish_process(server));
	ck_assert_int_eq(get_calls(collect_reports(), "serve"), 100005);
}

static void redirect_stderr_to_broken_pipe(void)
{
	int pipe_fds[2];

	if (pipe(pipe_fds) == 0 && close(pipe_fds[0]) == 0)
		dup2(pipe_fds[1], STDERR_FILENO);
}

TEST(warning_to_a_broken_pipe_raises_no_sigpipe)
{
	execute_scenario(SCENARIO_RUN("runs_workload", .build.injection_mode = INJECT_SHARED,
				      .env = LIST("KERNELPROF_DIR=/no/such/directory"),
				      .prepare = redirect_stderr_to_broken_pipe, .status = 0));
}
