/* Wall time: per-function totals match the program's own measurements, and no call gets EINTR. */
#include "tests/support/collectors.h"
#include "tests/support/scenario.h"

static const struct build builds[] = {
	{ .injection_mode = INJECT_RUN, .without_pg = true },
	{ .injection_mode = INJECT_RUN },
	{ .injection_mode = INJECT_RUN, .compiler = CLANG, .flags = "-O0" },
	{ .injection_mode = INJECT_NONE, .without_pg = true, .flags = "-O0 -static" },
};

static const enum injection_mode attach_injection_modes[] = { INJECT_NONE, INJECT_PRELOAD };

static double initial_steal_seconds;

static const char *build_waiter(struct build build)
{
	const char *path = build_program("collector/waiter.c", build);

	initial_steal_seconds = read_steal_seconds();
	return path;
}

/* Steal time since build_waiter(): the collector cannot poll while its vCPU is descheduled. */
static double get_steal_margin(void)
{
	return read_steal_seconds() - initial_steal_seconds;
}

static void check_function(const json_t *report, const json_t *measured, const char *name)
{
	const double expected = get_number(measured, name);

	ASSERT_NEAR(get_total_seconds(report, name), expected,
		    0.04 + 0.15 * expected + get_steal_margin());
}

static double sum_measured_seconds(const json_t *measured)
{
	return get_number(measured, "sleeping") + get_number(measured, "working") +
	       get_number(measured, "polling");
}

static void check_off_cpu_time(const json_t *report, const json_t *measured)
{
	ck_assert(get_number(measured, "interruptions") == 0);
	check_function(report, measured, "sleeping");
	check_function(report, measured, "polling");
	ck_assert(get_total_seconds(report, "dirty_stack") < 0.02);
	ck_assert(get_total_seconds(report, "clock_gettime") <
		  get_total_seconds(report, "working") / 2);
}

static void check_wall_time(const json_t *report, const json_t *measured)
{
	check_off_cpu_time(report, measured);
	check_function(report, measured, "working");
	ck_assert(get_total_seconds(report, "main") + get_steal_margin() >
		  0.93 * sum_measured_seconds(measured));
}

TEST_EACH(on_cpu_and_off_cpu_time_are_attributed, builds)
{
	const char *path = build_waiter(builds[_i]);

	require_perf();

	const json_t *measured =
		parse_json(OK(KGMONCTL("run", "--event", "wall", "--", path, "3", "0.1")).out);
	const json_t *report = REPORT("gmon.kprof");

	check_wall_time(report, measured);
	ASSERT_NEAR(get_number(report, "seconds"), sum_measured_seconds(measured),
		    0.05 + 0.05 * sum_measured_seconds(measured) + get_steal_margin());
}

TEST(short_intervals_in_unprivileged_descendant)
{
	use_unprivileged_user(true);

	const char *path = build_waiter(DEFAULT_BUILD);

	require_perf_for(true);

	const json_t *measured = parse_json(OK(KGMONCTL("run", "--event", "wall", "--", "sh", "-c",
							"\"$0\" 100 0.005; true", path))
						    .out);

	const json_t *report = REPORT("gmon.kprof");
	const double blocked = sum_measured_seconds(measured) - get_number(measured, "working");

	/* Under load, the collector polls too rarely to attribute such short waits precisely. */
	check_function(report, measured, "working");
	ASSERT_NEAR(get_total_seconds(report, "sleeping") + get_total_seconds(report, "polling"),
		    blocked, 0.1 * blocked + get_steal_margin());
	ASSERT_NEAR(get_total_seconds(report, "polling"), get_number(measured, "polling"),
		    0.25 * blocked + get_steal_margin());
}

TEST(without_perf_run_queue_time_is_reported_as_runnable)
{
	const char *path = build_waiter(DEFAULT_BUILD);
	const struct result result = OK(run_command(
		(struct command){ .argv = LIST(kgmonctl_path(), "run", "--event", "wall", "--",
					       "sh", "-c", "\"$0\" 3 0.1; true", path),
				  .prepare = deny_perf }));
	const json_t *measured = parse_json(result.out);
	const json_t *report = REPORT("gmon.kprof");

	check_off_cpu_time(report, measured);
	ASSERT_NEAR(get_total_seconds(report, "working"), 0.3, 0.06 + get_steal_margin());
	ck_assert(get_total_seconds(report, "working") + get_self_seconds(report, "[runnable]") +
			  get_steal_margin() >
		  0.85 * get_number(measured, "working"));
}

TEST(blocked_process_reports_wall_event_without_waking)
{
	require_perf();
	if (geteuid() != 0 && read_kernel_sysctl("yama/ptrace_scope") > 0)
		skip("kernel.yama.ptrace_scope allows only root to attach");

	const char *pid =
		format_pid(start_server(BUILD(.injection_mode = INJECT_PRELOAD), nullptr));

	OK(KGMONCTL("on", "--event", "wall", pid));
	WAIT_UNTIL(strcmp(json_string_value(json_object_get(REPORT(pid), "event")), "wall") == 0);
}

TEST_EACH(on_adds_off_cpu_time_to_running_process, attach_injection_modes)
{
	const enum injection_mode injection_mode = attach_injection_modes[_i];
	const char *path =
		build_waiter(BUILD(.injection_mode = injection_mode, .without_pg = true));

	require_perf();
	if (geteuid() != 0 && read_kernel_sysctl("yama/ptrace_scope") > 0)
		skip("kernel.yama.ptrace_scope allows only root to attach");

	struct process *process = START_PROFILED(injection_mode, path, "3", "0.1", "hold");

	read_line(process);
	OK(KGMONCTL("on", "--event", "wall", format_pid(process)));

	const json_t *measured = parse_json(send_request(process, ""));

	OK(KGMONCTL("off", format_pid(process)));

	const json_t *report = REPORT(format_pid(process));

	check_wall_time(report, measured);
	usleep(100000);
	ck_assert(get_number(REPORT(format_pid(process)), "seconds") <=
		  get_number(report, "seconds") + 0.01);
}

TEST(wall_event_is_rejected_for_kernel)
{
	require_root();
	ASSERT_CONTAINS(EXPECT_STATUS(KGMONCTL("on", "--event", "wall", "kernel"), 1).err,
			"--event cpu");
}
