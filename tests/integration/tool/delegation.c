/* Root's `run` takes the samples with its collector, and writes them into the runtime's segments.
 */
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>

#include "lib/shm/sampling_control.h"
#include "tests/support/scenario.h"

/* For 100 ms of work at 1 kHz. */
static constexpr double TOLERANCE_SECONDS = 0.015;

static const struct build builds[] = {
	{ .injection_mode = INJECT_SHARED },
	{ .injection_mode = INJECT_SHARED, .without_pg = true },
	{ .injection_mode = INJECT_STATIC },
};

static void require_delegation(void)
{
	require_root();
	require_perf();
}

static const char *run_workload(struct build build, const char *name)
{
	require_delegation();
	return OK(KGMONCTL("run", "-q", build_program("delegated.c", build), name)).out;
}

static struct process *start_delegating_server(const char *const *env)
{
	require_delegation();
	return start_server(BUILD(.without_pg = true), env);
}

static struct kp_segment *map_sole_segment(void)
{
	ck_assert_uint_eq(count_segments(), 1);

	void *segment = mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_SHARED,
			     open(list_segment_files()[0], O_RDWR), 0);

	ck_assert_ptr_ne(segment, MAP_FAILED);
	return segment;
}

/* The number of samples in 400 ms of the server's CPU time. Its weight must not depend on that. */
static double count_samples(struct process *server)
{
	const json_t *before = REPORT("server");

	send_request(server, "compute 400");

	const json_t *after = REPORT("server");

	ASSERT_NEAR(get_total_seconds(after, "compute") - get_total_seconds(before, "compute"), 0.4,
		    0.06);
	return get_number(after, "samples") - get_number(before, "samples");
}

TEST(program_without_pg_gets_no_signal_handler_or_timer)
{
	require_delegation();

	const char *const *command = LIST("grep", "-h", "SigCgt\\|SigBlk\\|signal",
					  "/proc/self/status", "/proc/self/timers");
	const struct result plain = run_command((struct command){ .argv = command });

	ck_assert_str_eq(
		run_command(add_profiler(INJECT_RUN, (struct command){ .argv = command })).out,
		plain.out);
}

TEST(in_process_option_keeps_the_runtimes_sampler)
{
	struct process *server = start_delegating_server(LIST("KERNELPROF_IN_PROCESS=1"));

	ck_assert(!kp_is_delegated(map_sole_segment()));
	ASSERT_NEAR(count_samples(server), 400, 100);
}

TEST_EACH(api_sees_the_samples_up_to_each_call, builds)
{
	const double stats_seconds = strtod(run_workload(builds[_i], "api"), nullptr);
	const json_t *window = REPORT("window.kprof");

	ck_assert_ptr_null(find_function(window, "run_before_reset"));
	ASSERT_NEAR(get_total_seconds(window, "run_after_reset"), 0.1, TOLERANCE_SECONDS);
	ASSERT_NEAR(stats_seconds, 0.2, 2 * TOLERANCE_SECONDS);
}

TEST_EACH(daemon_and_its_children_are_sampled_after_run_exits, builds)
{
	const char *daemon_file =
		format_string("gmon.kprof.%s", run_workload(builds[_i], "daemon"));

	write_text("resume", "");
	WAIT_UNTIL(file_exists(daemon_file));
	ASSERT_NEAR(get_total_seconds(REPORT(daemon_file), "run_before_reset"), 0.1,
		    TOLERANCE_SECONDS);
	WAIT_UNTIL(count_segments() == 0);
	ASSERT_NEAR(get_total_seconds(collect_reports(), "run_after_reset"), 0.1,
		    TOLERANCE_SECONDS);
}

TEST_EACH(samples_in_trampolines_keep_their_callers, main_builds)
{
	struct build build = main_builds[_i];

	build.injection_mode =
		build.injection_mode == INJECT_STATIC ? INJECT_STATIC : INJECT_SHARED;
	run_workload(build, "calls");

	const json_t *report = REPORT("gmon.kprof");

	ck_assert_double_gt(get_self_seconds(report, "[profiler]"), 0);
	ck_assert_ptr_null(find_function(report, "[unknown]"));
	ASSERT_NEAR(get_total_seconds(report, "make_calls"), 0.4, 0.05);
}

TEST(short_processes_are_sampled_from_exec_to_exit)
{
	require_delegation();
	OK(KGMONCTL("run", "-q", "sh", "-c", "for i in $(seq 300); do /bin/true; done"));

	const json_t *report = REPORT("gmon.kprof");
	const json_t *stats = parse_json(OK(KGMONCTL("stats", "--json", "gmon.kprof")).out);
	double short_stack_count = 0;
	const json_t *cpu;
	size_t index;

	json_array_foreach(json_object_get(stats, "cpus"), index, cpu) short_stack_count +=
		get_number(cpu, "short_stacks");

	ck_assert_double_lt(get_self_seconds(report, "[unsampled]"),
			    0.3 * get_number(report, "seconds"));
	ck_assert_double_lt(short_stack_count, 0.05 * get_number(report, "samples"));
}

TEST(default_rate_decays_and_returns_for_a_new_window)
{
	struct process *server = start_delegating_server(nullptr);
	struct kp_segment *segment = map_sole_segment();

	ck_assert(kp_is_delegated(segment));
	ASSERT_NEAR(count_samples(server), 400, 60);
	for (const char *const *command = LIST("on", "reset"); *command; command++) {
		kp_get_sampling_record(segment)->full_rate_until_ns = 0;
		ASSERT_NEAR(count_samples(server), 25, 10);
		OK(KGMONCTL(*command, "server"));
		ASSERT_NEAR(count_samples(server), 400, 60);
	}
}

TEST(explicit_rate_does_not_decay)
{
	struct process *server = start_delegating_server(LIST("KERNELPROF_RATE=1000"));

	OK(KGMONCTL("report", "server"));
	kp_get_sampling_record(map_sole_segment())->full_rate_until_ns = 0;
	ASSERT_NEAR(count_samples(server), 400, 60);
}

TEST(time_while_off_is_neither_sampled_nor_unsampled)
{
	struct process *server = start_delegating_server(nullptr);

	OK(KGMONCTL("off", "server"));
	OK(KGMONCTL("reset", "server"));
	send_request(server, "compute 100");
	ck_assert_double_eq(get_number(REPORT("server"), "seconds"), 0);
	OK(KGMONCTL("on", "server"));
	send_request(server, "compute 100");
	ASSERT_NEAR(get_number(REPORT("server"), "seconds"), 0.1, TOLERANCE_SECONDS);
}

TEST(event_changes_through_the_collector)
{
	struct process *server = start_delegating_server(nullptr);

	OK(KGMONCTL("on", "--event", "page-faults", "--period", "10", "server"));
	send_request(server, "fault 2000");
	ASSERT_NEAR(sum_function_field(REPORT("server"), "touch_pages", "self_events"), 2000, 100);
	OK(KGMONCTL("on", "--event", "cpu", "server"));
	ASSERT_NEAR(count_samples(server), 400, 60);
}

TEST(on_replaces_a_collector_that_was_killed)
{
	const char *program = build_scenario_program("server.c", BUILD(.without_pg = true));

	require_delegation();

	/* The shell outlives `run`, so that requests still reach the server. */
	struct process *server =
		START("sh", "-c", "\"$0\" run \"$1\"; sleep 60", kgmonctl_path(), program);

	send_request(server, "compute 100");
	OK(KGMONCTL("report", "server"));

	struct kp_segment *segment = map_sole_segment();

	ck_assert_int_eq(kill((pid_t)segment->writer_pid, SIGKILL), 0);
	WAIT_UNTIL(!kp_is_collector_responsive(kp_get_sampling_record(segment)));
	ASSERT_CONTAINS(OK(KGMONCTL("status", "server")).out, "collector was killed");
	OK(KGMONCTL("on", "server"));
	send_request(server, "compute 100");
	ASSERT_NEAR(get_total_seconds(REPORT("server"), "compute"), 0.2, 2 * TOLERANCE_SECONDS);
}

TEST(nested_runs_sample_each_process_once)
{
	const char *program = build_program("delegated.c", builds[1]);

	require_delegation();
	OK(KGMONCTL("run", "-q", "-o", "outer", kgmonctl_path(), "run", "-q", "-o", "inner",
		    program, "calls"));
	ASSERT_NEAR(get_total_seconds(REPORT("inner"), "make_calls"), 0.4, 0.05);
	ck_assert_ptr_null(find_function(REPORT("outer"), "make_calls"));
}

TEST(truncated_segment_does_not_stop_the_collector)
{
	struct process *server = start_delegating_server(nullptr);

	send_request(server, "compute 20");
	OK(KGMONCTL("report", "server"));
	ck_assert_int_eq(truncate(list_segment_files()[0], 4096), 0);
	send_request(server, "compute 100");
	ck_assert_int_eq(finish_process(server).signal, 0);
}
