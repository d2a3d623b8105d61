/*
 * With RemoveIPC=yes, logind unlinks a regular user's files in /dev/shm at logout. These tests run
 * as such a user with the default segment directory, and unlink only their own processes' files.
 */
#include <signal.h>

#include "tests/support/collectors.h"
#include "tests/support/scenario.h"

static const enum injection_mode injection_modes[] = { INJECT_PRELOAD, INJECT_RUN };

static void use_default_directory(void)
{
	use_unprivileged_user(true);
	unsetenv("KERNELPROF_DIR");
}

static void simulate_logout(const char *pid)
{
	for (char **path = glob_files(format_string("/dev/shm/kernelprof.%s.*", pid)); *path;
	     path++) {
		unlink(format_string("/dev/shm/kernelprof-run%s", strrchr(*path, '.')));
		ck_assert_int_eq(unlink(*path), 0);
	}
}

/* Returns the server's PID, after 5 calls of serve and a logout. */
static const char *start_and_log_out(enum injection_mode mode, struct process **server)
{
	use_default_directory();
	*server = START_PROFILED(mode,
				 build_scenario_program("server.c", BUILD(.injection_mode = mode)));
	send_request(*server, "call 5");

	const char *pid = format_pid(*server);

	if (mode == INJECT_RUN)
		pid = strtok(OK(RUN("pgrep", "-x", "-P", pid, "server")).out, "\n");
	simulate_logout(pid);
	return pid;
}

TEST_EACH(owner_and_root_control_an_idle_process_after_logout, injection_modes)
{
	struct process *server;
	const char *pid = start_and_log_out(injection_modes[_i], &server);

	ck_assert_int_eq(get_calls(REPORT(pid), "serve"), 5);
	for (int is_owner = 0; is_owner <= 1; is_owner++) {
		use_unprivileged_user(is_owner);
		ASSERT_CONTAINS(OK(KGMONCTL("list")).out, pid);
		OK(KGMONCTL("status", pid));
		OK(KGMONCTL("reset", pid));
		OK(KGMONCTL("off", pid));
		send_request(server, "call 100");
		OK(KGMONCTL("on", pid));
		send_request(server, "call 7");
		OK(KGMONCTL("dump", "-f", "kprof", "-o", format_string("%d.kprof", is_owner), pid));
		ck_assert_int_eq(get_calls(REPORT(format_string("./%d.kprof", is_owner)), "serve"),
				 7);
	}
	OK(finish_process(server));
	ck_assert_int_eq(get_calls(REPORT("./gmon.kprof"), "serve"), 7);
}

TEST(profile_survives_logout_exec_and_sigkill)
{
	struct process *server;
	const char *pid = start_and_log_out(INJECT_PRELOAD, &server);

	send_request(server, "exec 0");
	send_request(server, "call 2");
	simulate_logout(pid);
	finish_with_signal(server, SIGKILL);
	ck_assert_int_eq(get_calls(REPORT(pid), "serve"), 7);
	use_unprivileged_user(false);
	ck_assert_int_eq(get_calls(REPORT(pid), "serve"), 7);
	ASSERT_CONTAINS(OK(KGMONCTL("clean", pid)).err, "removed 2 dead segments");
}

TEST(run_collects_a_child_forked_after_logout)
{
	struct process *server;

	start_and_log_out(INJECT_RUN, &server);
	send_request(server, "fork 30");
	OK(finish_process(server));
	ck_assert_int_eq(get_calls(REPORT("./gmon.kprof"), "serve"), 35);
	ck_assert_uint_eq(count_files("gmon.*"), 2);
}

TEST(child_forked_after_setuid_is_controllable_after_logout)
{
	require_root();
	require_tool("perl");
	unsetenv("KERNELPROF_DIR");

	const char *script =
		"$| = 1; setuid(65534); if (fork) { wait } else { print $$; <STDIN> } _exit(0)";
	struct process *parent = START_PROFILED(INJECT_PRELOAD, "perl", "-MPOSIX", "-le", script);
	const char *pid = read_line(parent);

	simulate_logout(pid);
	OK(finish_process(parent));
	OK(KGMONCTL("clean", format_pid(parent)));
	use_unprivileged_user(true);
	OK(KGMONCTL("report", pid));
	ASSERT_CONTAINS(OK(KGMONCTL("clean", pid)).err, "removed 1 dead segment");
}

TEST(root_wall_collector_uses_the_target_segment_directory)
{
	struct process *server;

	require_root();
	require_perf();

	const char *pid = start_and_log_out(INJECT_PRELOAD, &server);

	use_unprivileged_user(false);
	OK(KGMONCTL("on", "--event", "wall", pid));
	ck_assert_uint_eq(count_files(format_string("/tmp/kernelprof.%s.*", pid)), 2);
	OK(KGMONCTL("off", pid));
	finish_with_signal(server, SIGKILL);
	ASSERT_CONTAINS(OK(KGMONCTL("clean", pid)).err, "removed 2 dead segments");
}

TEST(collector_is_controllable_after_logout)
{
	require_perf_for(true);
	use_default_directory();

	struct process *server = START(build_scenario_program(
		"server.c", BUILD(.injection_mode = INJECT_NONE, .without_pg = true)));
	const char *pid = format_pid(server);

	send_request(server, "call 1");
	OK(KGMONCTL("on", pid));
	simulate_logout(pid);
	OK(KGMONCTL("off", pid));
	OK(finish_process(server));
	OK(KGMONCTL("report", pid));
	ASSERT_CONTAINS(OK(KGMONCTL("clean", pid)).err, "removed 1 dead segment");
}

TEST(unlinked_segment_in_an_explicit_directory_is_written_at_exit)
{
	use_unprivileged_user(true);

	struct process *server = start_server(BUILD(.injection_mode = INJECT_PRELOAD), nullptr);

	send_request(server, "call 5");
	ck_assert_int_eq(unlink(list_segment_files()[0]), 0);
	ASSERT_CONTAINS(EXPECT_STATUS(KGMONCTL("off", format_pid(server)), 1).err, "try sudo");
	OK(finish_process(server));
	ck_assert_int_eq(get_calls(REPORT("./gmon.kprof"), "serve"), 5);
}

/* systemd-tmpfiles deletes old files in /tmp unless they have the sticky bit. */
TEST(segment_in_tmp_is_exempt_from_age_based_cleanup)
{
	struct process *server;
	char **paths = glob_files(
		format_string("/tmp/kernelprof.%s.*", start_and_log_out(INJECT_PRELOAD, &server)));

	ck_assert_ptr_nonnull(paths[0]);
	ck_assert_str_eq(OK(RUN("stat", "-c%a", paths[0])).out, "1600\n");
	OK(finish_process(server));
	ck_assert(!file_exists(paths[0]));
}
