/* The collector, on processes that have no runtime: `on PID`, and `run`. */
#include <sched.h>
#include <signal.h>
#include <sys/stat.h>

#include "tests/support/collectors.h"

static const bool ordinary_user_cases[] = { false, true };

static const char *build_static_worker(void)
{
	return build_program("collector/worker.c",
			     BUILD(.injection_mode = INJECT_NONE, .without_pg = true,
				   .flags = "-static -DSTATIC"));
}

static double get_cpu_seconds_after(struct process *process, const char *request)
{
	return strtod(send_request(process, request), nullptr);
}

static struct process *start_and_attach(const char *path)
{
	require_perf();

	struct process *process = START(path);

	send_request(process, "cpu");
	OK(KGMONCTL("on", format_pid(process)));
	return process;
}

static json_t *report_after_off(struct process *process)
{
	OK(KGMONCTL("off", format_pid(process)));
	return REPORT(format_pid(process));
}

static pid_t get_collector_pid(struct process *process)
{
	return (pid_t)get_number(
		parse_json(OK(KGMONCTL("status", "--json", format_pid(process))).out),
		"collector_pid");
}

static bool is_running(pid_t pid)
{
	return access(format_string("/proc/%d/fd/0", pid), F_OK) == 0;
}

#define ASSERT_SECONDS(value, expected) ASSERT_NEAR(value, expected, 0.02 + 0.15 * (expected))

TEST_EACH(total_matches_cpu_time_and_stacks_reach_main, ordinary_user_cases)
{
	use_unprivileged_user(ordinary_user_cases[_i]);

	const char *path = build_worker();

	require_perf_for(ordinary_user_cases[_i]);

	struct process *process = start_and_attach(path);
	const double before = get_cpu_seconds_after(process, "cpu");

	send_request(process, "first=0.6");
	send_request(process, "second=0.2");

	const double cpu_seconds = get_cpu_seconds_after(process, "system=0.4") - before;
	const json_t *report = report_after_off(process);

	ASSERT_NEAR(get_number(report, "seconds"), cpu_seconds, 0.05 * cpu_seconds);
	ASSERT_SECONDS(get_total_seconds(report, "first"), 0.6);
	ASSERT_SECONDS(get_total_seconds(report, "second"), 0.2);
	ASSERT_NEAR(get_total_seconds(report, "in_system") + get_self_seconds(report, "[system]"),
		    0.4, 0.15);
	ck_assert(
		get_total_seconds(report, "main") >=
		0.99 * (get_total_seconds(report, "first") + get_total_seconds(report, "second")));
}

TEST(follows_old_and_new_threads)
{
	struct process *process = start_and_attach(build_worker());

	send_request(process, "threads=0.8");
	ASSERT_SECONDS(get_total_seconds(report_after_off(process), "in_thread"), 0.8);
	ASSERT_SECONDS(get_number(REPORT("--thread", "early", format_pid(process)), "seconds"),
		       0.4);
	ASSERT_SECONDS(get_number(REPORT("--thread", "late", format_pid(process)), "seconds"), 0.4);
}

TEST(follows_libraries_and_exec_but_not_children)
{
	const char *plugin = build_library("collector/plugin.c", BUILD(.without_pg = true));
	const char *next = build_static_worker();
	struct process *process = start_and_attach(build_worker());

	send_request(process, format_string("plugin=%s", plugin));
	send_request(process, "fork=0.2");
	send_request(process, format_string("exec=%s", next));
	send_request(process, "first=0.3");

	const json_t *report = report_after_off(process);

	ASSERT_SECONDS(get_total_seconds(report, "plugin_work"), 0.3);
	ASSERT_SECONDS(get_total_seconds(report, "first"), 0.3);
	ASSERT_SECONDS(get_total_seconds(report, "main"), 0.6);
	ck_assert_ptr_null(find_function(report, "second"));
}

TEST(off_stops_collector_and_on_resumes_profile)
{
	struct process *process = start_and_attach(build_worker());
	const pid_t collector = get_collector_pid(process);

	OK(KGMONCTL("on", format_pid(process)));
	ck_assert_int_eq(get_collector_pid(process), collector);
	send_request(process, "first=0.2");
	OK(KGMONCTL("off", format_pid(process)));
	WAIT_UNTIL(!is_running(collector));
	send_request(process, "second=0.2");
	OK(KGMONCTL("on", format_pid(process)));
	send_request(process, "first=0.2");

	const json_t *report = report_after_off(process);

	ASSERT_SECONDS(get_total_seconds(report, "first"), 0.4);
	ASSERT_SECONDS(get_number(report, "seconds"), 0.4);
	ck_assert_uint_eq(count_segments(), 1);
}

TEST(reset_starts_a_new_window)
{
	struct process *process = start_and_attach(build_worker());

	send_request(process, "first=0.2");
	OK(KGMONCTL("reset", format_pid(process)));
	send_request(process, "second=0.2");

	const json_t *report = report_after_off(process);

	ck_assert(get_total_seconds(report, "first") < 0.03);
	ASSERT_SECONDS(get_total_seconds(report, "second"), 0.2);
}

TEST(on_changes_event)
{
	struct process *process = start_and_attach(build_worker());

	OK(KGMONCTL("on", "--event", "page-faults", "--period", "100", format_pid(process)));
	send_request(process, "pages=10000");
	ASSERT_NEAR(sum_function_field(report_after_off(process), "touch_pages", "self_events"),
		    10000, 500);
}

TEST(collector_exits_with_target)
{
	struct process *process = start_and_attach(build_worker());
	const pid_t collector = get_collector_pid(process);

	send_request(process, "first=0.2");
	finish_with_signal(process, SIGKILL);
	WAIT_UNTIL(!is_running(collector));
	ASSERT_SECONDS(get_total_seconds(REPORT(format_pid(process)), "first"), 0.2);
}

TEST(profile_survives_collector_sigkill)
{
	struct process *process = start_and_attach(build_worker());
	const pid_t collector = get_collector_pid(process);

	send_request(process, "first=0.2");
	OK(KGMONCTL("on", format_pid(process)));
	kill(collector, SIGKILL);
	WAIT_UNTIL(strstr(OK(KGMONCTL("status", format_pid(process))).out, "stopped"));
	ASSERT_SECONDS(get_total_seconds(REPORT(format_pid(process)), "first"), 0.2);
	OK(KGMONCTL("on", format_pid(process)));
	send_request(process, "first=0.2");
	ASSERT_SECONDS(get_total_seconds(report_after_off(process), "first"), 0.4);
}

TEST(ring_buffer_overflow_counts_lost_samples)
{
	struct process *process = start_and_attach(build_worker());
	const pid_t collector = get_collector_pid(process);
	cpu_set_t one_cpu;

	/* The kernel emits PERF_RECORD_LOST only with the next sample on that CPU. */
	CPU_ZERO(&one_cpu);
	CPU_SET((size_t)sched_getcpu(), &one_cpu);
	ck_assert_int_eq(sched_setaffinity(get_pid(process), sizeof one_cpu, &one_cpu), 0);
	kill(collector, SIGSTOP);
	send_request(process, "first=1");
	kill(collector, SIGCONT);
	OK(KGMONCTL("on", format_pid(process)));
	send_request(process, "second=0.2");

	const json_t *report = report_after_off(process);

	ck_assert(get_number(report, "lost.samples") > 0);
	ASSERT_NEAR(get_number(report, "seconds"), 1.2, 0.06);
}

TEST(symbolizes_deleted_executable)
{
	const char *original = build_worker();

	copy_file(original, "deleted");
	chmod("deleted", 0755);
	require_perf();

	struct process *process = START("./deleted");

	send_request(process, "cpu");
	unlink("deleted");
	OK(KGMONCTL("on", format_pid(process)));
	send_request(process, "first=0.2");
	ASSERT_SECONDS(get_total_seconds(report_after_off(process), "main"), 0.2);
}

TEST(attaches_across_pid_namespaces)
{
	const char *path = build_worker();

	require_root();
	require_perf();
	require_tool("unshare");
	if (RUN("unshare", "--pid", "--fork", "--mount-proc", "true").status != 0)
		skip("namespaces are not allowed");

	struct process *outer = START("unshare", "--pid", "--kill-child", "--mount-proc", path);

	send_request(outer, "cpu");

	char *pid = OK(RUN("cat", format_string("/proc/%d/task/%d/children", get_pid(outer),
						get_pid(outer))))
			    .out;

	pid[strcspn(pid, " ")] = '\0';
	OK(KGMONCTL("on", pid));
	send_request(outer, "first=0.2");
	OK(KGMONCTL("off", pid));
	ASSERT_SECONDS(get_total_seconds(REPORT(pid), "first"), 0.2);
}

TEST(perf_denial_reports_setting_and_fix)
{
	struct process *process = START(build_worker());
	const struct result result = run_command((struct command){
		.argv = LIST(kgmonctl_path(), "on", format_pid(process)), .prepare = deny_perf });

	EXPECT_STATUS(result, 1);
	ASSERT_CONTAINS(result.err, "Seccomp_filters is ");
	ASSERT_CONTAINS(result.err, "perf_event_open");
	ck_assert_uint_eq(count_segments(), 0);
}

TEST_EACH(run_samples_static_process_tree_without_double_counting, ordinary_user_cases)
{
	use_unprivileged_user(ordinary_user_cases[_i]);

	const char *dynamic = build_worker();
	const char *path = build_static_worker();

	require_perf_for(ordinary_user_cases[_i]);
	OK(KGMONCTL("run", "--", path, "first=0.3", "fork=0.3", format_string("spawn=%s", dynamic),
		    format_string("spawn=%s", path)));

	const json_t *report = REPORT("gmon.kprof");

	ASSERT_SECONDS(get_total_seconds(report, "first"), 0.3);
	ASSERT_SECONDS(get_total_seconds(report, "second"), 0.9);
	ASSERT_NEAR(get_number(report, "seconds"), 1.2, 0.08);
	ASSERT_NEAR(get_self_seconds(read_gprof(path, "gmon.out"), "second"), 0.55, 0.15);
	ck_assert_uint_eq(count_segments(), 0);
}

TEST(run_finds_a_static_descendant_of_a_shell)
{
	const char *path = build_static_worker();

	require_perf();
	OK(KGMONCTL("run", "--", "sh", "-c", "\"$0\" first=0.8; true", path));

	const json_t *report = REPORT("gmon.kprof");

	ck_assert(get_total_seconds(report, "first") > 0.5);
	ASSERT_NEAR(get_number(report, "seconds"), 0.8, 0.06);
}

TEST(run_keeps_glibc_call_counts_of_static_program)
{
	require_perf();
	require_tool("gprof");
	write_text("app.c", "void counted(void) {}\nint main(void) { counted(); counted(); }\n");
	/* glibc rounds a return address down to 16 bytes, which must not reach `counted`. */
	OK(SHELL("cc -pg -static -falign-functions=64 -o app app.c"));
	ASSERT_CONTAINS(OK(KGMONCTL("run", "--", "./app")).err, "-lkernelprof");
	ck_assert_int_eq(get_calls(read_gprof("app", "gmon.out"), "counted"), 2);
}

TEST(run_does_not_attach_to_static_program_with_runtime)
{
	const char *path = build_program(
		"collector/worker.c", BUILD(.injection_mode = INJECT_STATIC, .flags = "-DSTATIC"));
	const struct result result = OK(run_command(
		(struct command){ .argv = LIST(kgmonctl_path(), "run", "--", path, "first=0.3"),
				  .prepare = deny_perf }));

	ASSERT_NOT_CONTAINS(result.err, "statically");
	ASSERT_SECONDS(get_total_seconds(REPORT("gmon.kprof"), "first"), 0.3);
}

SLOW_TEST(run_samples_a_go_program, 300)
{
	require_perf();
	require_tool("go");
	OK(run_command((struct command){
		.argv = LIST("go", "build", "-o", "spin",
			     source_path("tests/programs/collector/spin.go")),
		.env = LIST("GOPROXY=off", "GOTOOLCHAIN=local",
			    format_string("GOCACHE=%s", build_path("tests/go-cache"))) }));
	OK(KGMONCTL("run", "--", "./spin"));

	const json_t *report = REPORT("gmon.kprof");

	ASSERT_SECONDS(get_self_seconds(report, "main.spin"), 0.48);
	ASSERT_SECONDS(get_total_seconds(report, "runtime.main"), 0.48);
}
