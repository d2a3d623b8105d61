/* Controlling a server that is blocked in read(): windows are exact and cause no wakeups. */
#include <signal.h>

#include "tests/support/scenario.h"

static const struct build server_builds[] = {
	{ .injection_mode = INJECT_PRELOAD },
	{ .injection_mode = INJECT_SHARED, .compiler = CLANG, .flags = "-O0" },
	{ .injection_mode = INJECT_STATIC },
};

static int64_t get_serve_calls(struct process *server)
{
	return get_calls(REPORT(format_pid(server)), "serve");
}

static void run_control_command(const char *command, struct process *server)
{
	OK(KGMONCTL(command, format_pid(server)));
}

TEST_EACH(each_window_has_exactly_its_calls, server_builds)
{
	const char *executable = build_scenario_program("server.c", server_builds[_i]);
	struct process *server = start_server(server_builds[_i], nullptr);

	send_request(server, "call 100001");
	run_control_command("off", server);
	send_request(server, "call 50000");
	send_request(server, "thread 50000");
	ck_assert_int_eq(get_serve_calls(server), 100001);
	run_control_command("on", server);
	send_request(server, "thread 20");
	ck_assert_int_eq(get_serve_calls(server), 100021);
	run_control_command("reset", server);
	send_request(server, "call 3");
	OK(KGMONCTL("dump", "--reset", format_pid(server)));
	ck_assert_int_eq(get_calls(read_gprof(executable, "gmon.out"), "serve"), 3);
	send_request(server, "call 4");
	OK(finish_process(server));
	ck_assert_int_eq(get_calls(read_gprof(executable, "gmon.out"), "serve"), 4);
}

static const char *read_context_switches(struct process *server)
{
	return strstr(read_file(format_string("/proc/%s/status", format_pid(server)), nullptr),
		      "voluntary");
}

TEST(no_command_wakes_the_server)
{
	struct process *server = start_server(server_builds[0], nullptr);

	send_request(server, "compute 20");
	WAIT_UNTIL(strstr(read_file(format_string("/proc/%s/status", format_pid(server)), nullptr),
			  "sleeping"));
	usleep(20000);

	const char *before = read_context_switches(server);

	for (const char *const *command =
		     LIST("off", "on", "reset", "dump", "stats", "status", "report", "park", "on");
	     *command; command++)
		run_control_command(*command, server);
	ck_assert_str_eq(read_context_switches(server), before);
	OK(finish_process(server));
}

TEST(time_while_off_or_before_reset_is_excluded)
{
	struct process *server = start_server(server_builds[0], nullptr);

	send_request(server, "compute 150");
	run_control_command("reset", server);
	send_request(server, "compute 100");
	run_control_command("off", server);
	send_request(server, "compute 150");
	run_control_command("on", server);
	send_request(server, "compute 100");

	const json_t *report = REPORT(format_pid(server));

	ASSERT_NEAR(get_number(report, "seconds"), 0.2, scale_timeout(0.025));
	ASSERT_NEAR(get_total_seconds(report, "compute"), 0.2, scale_timeout(0.04));
}

TEST(start_off_disables_profiling_until_on)
{
	struct process *server = start_server(server_builds[0], LIST("KERNELPROF_START=off"));

	send_request(server, "call 10");
	run_control_command("on", server);
	send_request(server, "call 5");
	ck_assert_int_eq(get_serve_calls(server), 5);
	ck_assert_int_eq(get_calls(REPORT(format_pid(server)), "main"), 0);
}

static const char *const start_settings[] = { "KERNELPROF_START=on", "KERNELPROF_START=parked" };

TEST_EACH(window_after_park_opens_at_the_first_tick, start_settings)
{
	struct process *server = start_server(server_builds[0], LIST(start_settings[_i]));

	run_control_command("park", server);
	send_request(server, "compute 30");
	send_request(server, "call 100000");
	ck_assert_uint_gt(read_sole_segment_header()->parked_sites, 0);
	run_control_command("on", server);
	ck_assert(read_sole_segment_header()->state.sites_parked);
	send_request(server, "compute 50");
	ck_assert(!read_sole_segment_header()->state.sites_parked);
	send_request(server, "call 77");
	send_request(server, "thread 100000");
	ck_assert_int_eq(get_serve_calls(server), 100077);
}

TEST(window_on_idle_parked_process_warns_that_it_never_opened)
{
	struct process *server = start_server(server_builds[0], LIST("KERNELPROF_START=parked"));

	send_request(server, "call 100000");
	ASSERT_CONTAINS(OK(KGMONCTL("report", "--for", "50ms")).err, "to wake from being parked");
	ck_assert_int_eq(read_sole_segment_header()->state.mode, KP_MODE_PARKED);
}

/* Only some call sites are patched out, so counting must not resume until all are restored. */
TEST(no_partial_counts_between_on_and_the_first_tick)
{
	struct process *server = start_server(server_builds[0], LIST("KERNELPROF_START=parked"));

	send_request(server, "call 100000");
	run_control_command("on", server);
	send_request(server, "thread 10");

	const json_t *report = REPORT(format_pid(server));

	ck_assert(get_calls(report, "serve_many") == 0 || get_calls(report, "serve") == 10);
}

TEST(park_acts_as_off_when_patching_is_disabled)
{
	struct process *server = start_server(server_builds[0], LIST("KERNELPROF_REWRITE=off"));

	run_control_command("park", server);
	send_request(server, "compute 30");
	send_request(server, "call 100000");
	ck_assert_uint_eq(read_sole_segment_header()->parked_sites, 0);
	ASSERT_CONTAINS(OK(KGMONCTL("status", format_pid(server))).out, "rewrit");
	run_control_command("on", server);
	send_request(server, "call 6");
	ck_assert_int_eq(get_serve_calls(server), 6);
}

TEST(a_window_fails_if_its_target_cannot_be_switched_on)
{
	require_perf();

	struct process *server =
		start_server(BUILD(.injection_mode = INJECT_NONE, .without_pg = true), nullptr);

	run_control_command("on", server);

	const pid_t collector_pid = (pid_t)read_sole_segment_header()->writer_pid;

	ck_assert_int_eq(kill(collector_pid, SIGSTOP), 0);
	EXPECT_STATUS(KGMONCTL("off", format_pid(server)), 1);

	const struct result result = KGMONCTL("report", "--for", "10ms", format_pid(server));
	const uint8_t mode = read_sole_segment_header()->state.mode;

	ck_assert_int_eq(kill(collector_pid, SIGCONT), 0);
	ASSERT_CONTAINS(EXPECT_STATUS(result, 1).err, "did not acknowledge");
	ck_assert_int_eq(mode, KP_MODE_OFF);
}
