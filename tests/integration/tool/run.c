/* `kgmonctl run`: shell-compatible semantics, and one profile for the whole process tree. */
#include <fcntl.h>
#include <pty.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "tests/support/scenario.h"

#define RUN_SCRIPT(...) KGMONCTL("run", "--", "sh", "-c", __VA_ARGS__)

static const char *build_server(void)
{
	return build_scenario_program("server.c", DEFAULT_BUILD);
}

static struct result run_with_request(const char *const *argv, const char *const *env)
{
	return run_command((struct command){ .argv = argv, .env = env, .input = "call 7\n" });
}

static int64_t get_serve_calls(const char *file)
{
	return get_calls(REPORT(file), "serve");
}

static void assert_segment_directory_empty(void)
{
	ck_assert_uint_eq(count_files(format_string("%s/*", segment_directory())), 0);
}

TEST(exit_status_follows_shell_convention)
{
	EXPECT_STATUS(KGMONCTL("run", "no-such-command"), 127);
	write_text("text", "");
	EXPECT_STATUS(KGMONCTL("run", "./text"), 126);
	ck_assert(!file_exists("gmon.kprof"));
	EXPECT_STATUS(RUN_SCRIPT("exit 42"), 42);
	EXPECT_STATUS(RUN_SCRIPT("kill -KILL $$"), 128 + SIGKILL);
	assert_segment_directory_empty();
}

TEST(summary_shows_top_functions_and_next_command)
{
	const struct result result = OK(run_command((struct command){
		.argv = LIST(kgmonctl_path(), "run", build_server()), .input = "compute 50\n" }));

	ck_assert_str_eq(result.out, "done\n");
	ASSERT_CONTAINS(result.err, "compute");
	ASSERT_CONTAINS(result.err, "Next: kgmonctl report gmon.kprof\n");
	ASSERT_CONTAINS(result.err, "/server gmon.out\n");
	ck_assert_str_eq(OK(KGMONCTL("run", "-q", "true")).err, "");
}

static void modify_inherited_state(void)
{
	sigset_t blocked;

	sigemptyset(&blocked);
	sigaddset(&blocked, SIGUSR2);
	sigprocmask(SIG_BLOCK, &blocked, nullptr);
	signal(SIGCHLD, SIG_IGN);
	signal(SIGHUP, SIG_IGN);
	close(STDIN_FILENO);
}

static const char *const probes[][5] = {
	{ "grep", "-E", "SigBlk|SigIgn|NSsid", "/proc/self/status" },
	{ "ls", "/proc/self/fd" },
	{ "cat", "/proc/self/limits" },
};

TEST_EACH(inherited_state_matches_unprofiled_run, probes)
{
	const char *const *probe = probes[_i];
	struct command command = { .argv = probe, .prepare = modify_inherited_state };
	char *unprofiled_output = OK(run_command(command)).out;
	char *profiled_output = OK(run_command(add_profiler(INJECT_RUN, command))).out;

	ck_assert_str_eq(profiled_output, unprofiled_output);
}

TEST(existing_ld_preload_is_preserved)
{
	const struct command command = { .argv = LIST("printenv", "LD_PRELOAD"),
					 .env = LIST("LD_PRELOAD=libm.so.6") };

	ASSERT_CONTAINS(OK(run_command(add_profiler(INJECT_RUN, command))).out, "libm.so.6:/");
}

TEST(installed_tree_works_under_any_path)
{
	const char *executable = build_server();

	OK(RUN("sh", "-c",
	       "mkdir -p \"$0/bin\" \"$0/lib\" && cp \"$1\" \"$0/bin\" && cp \"$2\" \"$0/lib\"",
	       "a b:$LIB", kgmonctl_path(), runtime_path()));
	OK(run_with_request(LIST("a b:$LIB/bin/kgmonctl", "run", executable), nullptr));
	ck_assert_int_eq(get_serve_calls("gmon.kprof"), 7);

	const char *preload_path =
		OK(RUN("a b:$LIB/bin/kgmonctl", "run", "printenv", "LD_PRELOAD")).out;

	OK(RUN("sh", "-c", "rm $0 && rmdir $(dirname $0)", preload_path));
}

static const char *const wrappers[][4] = {
	{ "env" },
	{ "timeout", "100" },
	{ "sh", "-c", "\"$0\"; ls >/dev/null; exec true" },
};

TEST_EACH(gmon_out_is_for_the_program_behind_a_wrapper, wrappers)
{
	const char *argv[8] = { kgmonctl_path(), "run" };
	size_t count = 2;

	for (const char *const *argument = wrappers[_i]; *argument; argument++)
		argv[count++] = *argument;
	argv[count] = build_server();
	OK(run_with_request(argv, nullptr));
	ck_assert_int_eq(get_calls(read_gprof(build_server(), "gmon.out"), "serve"), 7);
}

TEST(output_directory_is_created_or_rejected_before_exec)
{
	OK(run_with_request(LIST(kgmonctl_path(), "run", "-o", "new/a directory", build_server()),
			    nullptr));
	ck_assert_int_eq(get_serve_calls("new/a directory"), 7);
	write_text("file", "");
	ASSERT_CONTAINS(EXPECT_STATUS(KGMONCTL("run", "-o", "file", "touch", "started"), 1).err,
			"-o DIR");
	ck_assert(!file_exists("started"));
}

TEST(profile_falls_back_to_tmpdir_if_output_directory_is_removed)
{
	const char *executable = build_server();

	OK(run_with_request(LIST(kgmonctl_path(), "run", "-o", "out", "sh", "-c",
				 "rmdir out; \"$0\"", executable),
			    LIST(format_string("TMPDIR=%s", scratch_directory()))));
	ck_assert_int_eq(get_serve_calls(glob_files("kernelprof-*/gmon.kprof")[0]), 7);
}

TEST(unusable_segment_directory_is_replaced)
{
	OK(run_with_request(LIST(kgmonctl_path(), "run", build_server()),
			    LIST("KERNELPROF_DIR=/no/such/directory",
				 format_string("TMPDIR=%s", scratch_directory()))));
	ck_assert_int_eq(get_serve_calls("gmon.kprof"), 7);
	ck_assert_uint_eq(count_files("kernelprof-*"), 0);
}

TEST(output_files_have_rank_suffix)
{
	OK(run_with_request(LIST(kgmonctl_path(), "run", build_server()),
			    LIST("OMPI_COMM_WORLD_RANK=3")));
	ck_assert_int_eq(get_serve_calls("gmon.kprof.rank3"), 7);
	ck_assert(file_exists("gmon.out.rank3") && !file_exists("gmon.out"));
}

TEST(large_process_tree_has_exact_totals_and_bounded_segment_count)
{
	const char *script =
		"for i in $(seq 600); do echo 'call 3' | \"$0\" >/dev/null; done; sleep 0.5; "
		"ls \"$KERNELPROF_DIR\" | wc -l; times >times";
	const struct result result = OK(RUN_SCRIPT(script, build_server()));
	const json_t *report = REPORT("gmon.kprof");

	ck_assert_int_lt(strtol(result.out, nullptr, 10), 40);
	ck_assert_int_eq(get_calls(report, "serve"), 1800);
	ck_assert_int_eq(get_calls(read_gprof(build_server(), "gmon.out"), "serve"), 1800);

	char *times = OK(RUN("awk", "-F[ms ]+",
			     "{ sum += 60 * ($1 + $3) + $2 + $4 } END { print sum }", "times"))
			      .out;
	const double expected_seconds = strtod(times, nullptr);

	ASSERT_NEAR(get_number(report, "seconds"), expected_seconds,
		    0.05 * expected_seconds + 0.04);
	assert_segment_directory_empty();
}

TEST(daemon_that_outlives_the_command_keeps_its_own_profile)
{
	const char *executable = build_server();

	ck_assert(mkfifo("requests", 0600) == 0);

	const int request_fd = open("requests", O_RDWR | O_CLOEXEC);
	const char *script =
		"\"$0\" <requests >responses 2>&1 & until [ -s responses ]; do sleep 0.01; done";

	dprintf(request_fd, "call 4\n");
	ASSERT_CONTAINS(OK(RUN_SCRIPT(script, executable)).err, "still running");
	ck_assert_int_eq(get_serve_calls("gmon.kprof"), 0);
	close(request_fd);
	WAIT_UNTIL(count_files("gmon.kprof.[0-9]*") == 1 && count_segments() == 0);
	ck_assert_int_eq(get_serve_calls(glob_files("gmon.kprof.[0-9]*")[0]), 4);
}

/* Returns the wait status of `run`. `script` must create the file "ready". */
static int run_and_send_ctrl_c(const char *script)
{
	int master_fd, status;
	const pid_t child = forkpty(&master_fd, nullptr, nullptr, nullptr);

	if (child == 0) {
		signal(SIGINT, SIG_DFL);
		execl(kgmonctl_path(), "kgmonctl", "run", "-q", "sh", "-c", script,
		      (char *)nullptr);
		_exit(127);
	}
	WAIT_UNTIL(file_exists("ready"));
	ck_assert_int_eq(write(master_fd, "\003", 1), 1);
	ck_assert_int_eq(waitpid(child, &status, 0), child);
	ck_assert(file_exists("gmon.kprof"));
	return status;
}

TEST(ctrl_c_reaches_the_command_once)
{
	ck_assert_int_eq(run_and_send_ctrl_c("trap 'echo >>interrupts' INT; : >ready; "
					     "until [ -e interrupts ]; do :; done; sleep 0.3"),
			 0);
	ck_assert_uint_eq(file_size("interrupts"), 1);
}

/* A calling shell continues its script unless the command was terminated by SIGINT. */
TEST(run_reraises_sigint_that_killed_command)
{
	const int status = run_and_send_ctrl_c(": >ready; while :; do :; done");

	ck_assert(WIFSIGNALED(status) && WTERMSIG(status) == SIGINT);
	ck_assert_ptr_null(list_segment_files()[0]);
}

TEST(concurrently_written_profile_is_preserved)
{
	const char *app = build_program("views/requests.c", BUILD(.injection_mode = INJECT_SHARED));
	const char *directory = format_string("KERNELPROF_DIR=%s", segment_directory());

	ASSERT_CONTAINS(OK(KGMONCTL("run", "-q", "env", "-i", directory, app, "100", "30")).err,
			"a profile of its own");
	ck_assert_int_eq(get_calls(REPORT(glob_files("gmon.kprof.*")[0]), "lookup"), 3000);
	ck_assert_uint_eq(count_files("gmon.*"), 4);
}

TEST(runtime_creates_output_directory_with_parents)
{
	OK(RUN("env", "KERNELPROF_OUTPUT=a/b/c",
	       build_program("views/requests.c", BUILD(.injection_mode = INJECT_SHARED)), "100",
	       "30"));
	ck_assert_int_eq(get_calls(REPORT("a/b/c"), "lookup"), 3000);
}

TEST(time_period_is_rejected_for_counting_event)
{
	ASSERT_CONTAINS(
		EXPECT_STATUS(KGMONCTL("run", "-e", "page-faults", "--period", "2ms", "true"), 2)
			.err,
		"count of page-faults");
}

TEST(survives_seccomp_kill_on_perf_event_open)
{
	const struct command command = { .argv = LIST(build_server()),
					 .input = "call 7\n",
					 .prepare = kill_on_perf };

	OK(run_command(add_profiler(INJECT_RUN, command)));
	ck_assert_int_eq(get_serve_calls("gmon.kprof"), 7);
}

static void lower_fd_limit(void)
{
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 40, 40 });
}

TEST(process_count_can_exceed_fd_limit)
{
	const char *script =
		"for i in $(seq 50); do (echo 'call 3'; sleep 0.3) | \"$0\" & done; wait";
	const struct command command = { .argv = LIST("sh", "-c", script, build_server()),
					 .prepare = lower_fd_limit };

	OK(run_command(add_profiler(INJECT_RUN, command)));
	ck_assert_int_eq(get_serve_calls("gmon.kprof"), 150);
	assert_segment_directory_empty();
}

/* Never the sanitized kgmonctl: ASan's shadow memory does not fit in this limit. */
TEST(address_space_limit_loses_no_calls)
{
	OK(run_with_request(LIST("sh", "-c", "ulimit -v 200000; exec \"$0\" run \"$1\"",
				 build_path("bin/kgmonctl"), build_server()),
			    nullptr));
	ck_assert_int_eq(get_serve_calls("gmon.kprof"), 7);
}

TEST(ordinary_user_can_run)
{
	use_unprivileged_user(true);
	OK(run_with_request(LIST(kgmonctl_path(), "run", build_server()), nullptr));
	ck_assert_int_eq(get_serve_calls("gmon.kprof"), 7);
	assert_segment_directory_empty();
}

TEST(corrupt_segment_does_not_affect_others)
{
	const char *script = "\"$0\"; /bin/true & wait; cd \"$KERNELPROF_DIR\"; "
			     "for file in kernelprof.$!.*; do echo garbage 1<>$file; done; "
			     "mkfifo kernelprof.0.1.0.$KERNELPROF_RUN";

	ASSERT_CONTAINS(OK(run_with_request(
				   LIST(kgmonctl_path(), "run", "sh", "-c", script, build_server()),
				   nullptr))
				.err,
			"is omitted");
	ck_assert_int_eq(get_serve_calls("gmon.kprof"), 7);
	assert_segment_directory_empty();
}
