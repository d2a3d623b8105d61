/* status, stats, dump, debug, kgmon and --for, on a server that the test drives through stdin. */
#include <signal.h>
#include <sys/stat.h>

#include "tests/support/scenario.h"

#define PRELOADED BUILD(.injection_mode = INJECT_PRELOAD)
#define KGMONCTL_JSON(...) parse_json(OK(KGMONCTL(__VA_ARGS__, "--json")).out)
#define KGMON(...) OK(RUN(build_path("bin/kgmon"), __VA_ARGS__))

static const char *get_status_field(const char *key)
{
	return json_string_value(json_object_get(KGMONCTL_JSON("status"), key));
}

static int64_t get_gprof_serve_calls(const char *file)
{
	return get_calls(read_gprof(build_scenario_program("server.c", PRELOADED), file), "serve");
}

TEST(status_reports_each_state_change)
{
	struct process *server = start_server(PRELOADED, nullptr);

	ck_assert_str_eq(get_status_field("state"), "on");
	OK(KGMONCTL("OFF"));
	ck_assert_str_eq(get_status_field("state"), "off");
	OK(KGMONCTL("park"));
	ck_assert_str_eq(get_status_field("state"), "parked");
	OK(KGMONCTL("on", "--event", "timer", "--rate", "0.1k"));
	send_request(server, "compute 50");
	ck_assert_str_eq(get_status_field("state"), "on");
	ck_assert_str_eq(get_status_field("source"), "timer");
	OK(KGMONCTL("debug", "ON"));
	ck_assert(json_is_true(json_object_get(KGMONCTL_JSON("status"), "debug")));
	ASSERT_CONTAINS(OK(KGMONCTL("status")).out, "/server\n");
	finish_with_signal(server, SIGKILL);
	ck_assert_str_eq(get_status_field("state"), "dead");
}

TEST(unknown_event_error_lists_available_events)
{
	start_server(PRELOADED, nullptr);

	const struct result result = KGMONCTL("on", "--event", "no-such-event");

	ck_assert_int_ne(result.status, 0);
	ASSERT_CONTAINS(result.err, "cpu, timer, wall");
	ck_assert_str_eq(get_status_field("event"), "cpu");
}

TEST(libpfm_event_is_sampled)
{
	require_perf();

	struct process *server = start_server(PRELOADED, nullptr);

	OK(KGMONCTL("on", "--event", "PERF_COUNT_SW_PAGE_FAULTS", "--period", "10"));
	send_request(server, "compute 30");
	send_request(server, "fault 5000");
	ASSERT_NEAR(get_number(KGMONCTL_JSON("stats"), "events"), 5000, 250);
}

TEST(per_cpu_stats_sum_to_total)
{
	struct process *server = start_server(PRELOADED, nullptr);
	double samples = 0;

	ck_assert(json_is_true(json_object_get(KGMONCTL_JSON("stats"), "too_few_samples")));
	OK(KGMONCTL("reset"));
	send_request(server, "call 1000");
	send_request(server, "compute 200");
	OK(KGMONCTL("off"));

	const json_t *stats = KGMONCTL_JSON("get-stats");
	const json_t *cpus = json_object_get(stats, "cpus");

	ck_assert_double_eq(get_number(stats, "calls"), 1002);
	ASSERT_NEAR(get_number(stats, "seconds"), 0.2, scale_timeout(0.03));
	for (size_t i = 0; i < json_array_size(cpus); i++) {
		const json_t *cpu = json_object_get(json_array_get(cpus, i), "cpu");

		if (json_is_integer(cpu))
			samples += get_number(
				KGMONCTL_JSON("stats", "--cpu",
					      format_string("%lld", json_integer_value(cpu))),
				"samples");
	}
	ck_assert_double_gt(samples, 10);
	ck_assert_double_eq(samples, get_number(stats, "samples"));
	ck_assert(json_is_null(
		json_object_get(KGMONCTL_JSON("stats", "--thread", "server"), "calls")));
}

static struct process *start_window(const char *duration)
{
	struct process *reader = START(kgmonctl_path(), "report", "--json", "--for", duration);

	WAIT_UNTIL(strstr(read_file(format_string("/proc/%s/wchan", format_pid(reader)), nullptr),
			  "sigtimed"));
	return reader;
}

static int64_t wait_for_serve_calls(struct process *reader)
{
	return get_calls(parse_json(OK(finish_process(reader)).out), "serve");
}

static const char *format_scaled_duration(double seconds)
{
	return format_string("%.0fms", 1000 * scale_timeout(seconds));
}

TEST(window_and_reset_are_independent)
{
	struct process *server = start_server(PRELOADED, nullptr);

	send_request(server, "call 1000");

	struct process *reader = start_window(format_scaled_duration(1));

	send_request(server, "call 20");
	OK(KGMONCTL("reset"));
	send_request(server, "call 3");
	ck_assert_int_eq(wait_for_serve_calls(reader), 23);
	ck_assert_int_eq(get_calls(REPORT(format_pid(server)), "serve"), 3);
}

TEST(overlapping_windows_switch_off_when_the_last_ends)
{
	struct process *server = start_server(PRELOADED, LIST("KERNELPROF_START=off"));
	struct process *first = start_window("1m");
	struct process *second = start_window(format_scaled_duration(1));

	send_request(server, "call 20");
	ck_assert_int_eq(finish_with_signal(first, SIGINT).signal, SIGINT);
	send_request(server, "call 3");
	ck_assert_int_eq(wait_for_serve_calls(second), 23);
	ck_assert_str_eq(get_status_field("state"), "off");
}

TEST(window_restores_mode_unless_changed)
{
	start_server(PRELOADED, LIST("KERNELPROF_START=parked"));
	finish_with_signal(start_window("1m"), SIGTERM);
	ck_assert_str_eq(get_status_field("state"), "parked");

	struct process *reader = start_window("1m");

	OK(KGMONCTL("on"));
	finish_with_signal(reader, SIGINT);
	ck_assert_int_eq(read_sole_segment_header()->state.mode, KP_MODE_ON);
}

TEST(child_forked_during_window_is_switched_off)
{
	struct process *server = start_server(PRELOADED, LIST("KERNELPROF_START=off"));
	struct process *reader = start_window("1m");

	send_request(server, "fork 5");
	finish_with_signal(reader, SIGTERM);
	ck_assert_uint_eq(count_files(format_string("%s/kernelprof.*", segment_directory())), 2);
	for (char **file = list_segment_files(); *file; file++)
		ck_assert_int_eq(read_segment_header(*file)->state.mode, KP_MODE_OFF);
}

TEST(window_continues_across_exec)
{
	struct process *server = start_server(PRELOADED, LIST("KERNELPROF_START=off"));
	struct process *reader = start_window(format_scaled_duration(2));

	send_request(server, "call 20");
	send_request(server, "exec 0");
	WAIT_UNTIL(strcmp(get_status_field("state"), "on") == 0);
	send_request(server, "call 3");
	ck_assert_int_eq(wait_for_serve_calls(reader), 23);
	ck_assert_str_eq(get_status_field("state"), "off");
}

TEST(window_ends_on_process_exit)
{
	struct process *server = start_server(PRELOADED, nullptr);
	struct process *reader = start_window("1h");

	send_request(server, "call 9");
	OK(finish_process(server));
	ck_assert_int_eq(wait_for_serve_calls(reader), 9);
}

TEST(counters_include_exited_threads)
{
	struct process *server = start_server(PRELOADED, nullptr);

	send_request(server, "fault 3000");

	const json_t *totals = KGMONCTL_JSON("stats", "--counters");
	struct process *reader = START(kgmonctl_path(), "stats", "--counters", "--json", "--for",
				       format_scaled_duration(1));

	ASSERT_NEAR(get_number(totals, "page_faults"), 3300, 300);
	ck_assert_ptr_nonnull(json_object_get(totals, "cycles"));
	WAIT_UNTIL(strstr(read_file(format_string("/proc/%s/wchan", format_pid(reader)), nullptr),
			  "sigtimed"));
	send_request(server, "fault 1000");
	send_request(server, "thread 1");

	const json_t *window = parse_json(OK(finish_process(reader)).out);

	ASSERT_NEAR(get_number(window, "page_faults"), 1050, 50);
	ck_assert_double_ge(get_number(window, "context_switches"), 2);
}

TEST(counters_need_neither_perf_nor_a_profile)
{
	const struct command stats = {
		.argv = LIST(kgmonctl_path(), "stats", "--counters", format_string("%d", getpid())),
		.prepare = kill_on_perf,
	};
	const char *text = OK(run_command(stats)).out;

	ASSERT_CONTAINS(text, "page faults");
	ASSERT_CONTAINS(text, "perf events are denied");
}

TEST(dump_honours_output_path)
{
	struct process *server = start_server(PRELOADED, nullptr);

	send_request(server, "call 8");
	ck_assert_int_eq(mkdir("a directory", 0700), 0);
	ASSERT_CONTAINS(OK(KGMONCTL("dump", "-o", "a directory")).err, " 'a directory/gmon.out'\n");
	ck_assert_int_eq(get_gprof_serve_calls("a directory/gmon.out"), 8);

	const struct result piped = OK(KGMONCTL("dump", "-o", "-"));

	write_file("piped", piped.out, piped.out_size);
	ck_assert_int_eq(get_gprof_serve_calls("piped"), 8);
	OK(KGMONCTL("dump", "-o", "saved.kprof"));
	OK(KGMONCTL("dump", "--format", "gmon-all", "saved.kprof"));
	ck_assert_int_eq(get_calls(read_gprof("gmon-all.elf", "gmon-all.out"), "serve"), 8);
	OK(KGMONCTL("dump", "-o", "page.html", "saved.kprof"));
	ASSERT_CONTAINS(read_file("page.html", nullptr), "</html>");
	ck_assert_int_eq(KGMONCTL("dump", "-o", "flame.svg", "saved.kprof").status, 2);
	OK(KGMONCTL("dump", "-o", "cpu.pb.gz", "saved.kprof"));
	ck_assert_mem_eq(read_file("cpu.pb.gz", nullptr), "\x1f\x8b", 2);
}

static const char *const formats[] = { "gmon", "kprof", "pprof" };

TEST_EACH(failed_dump_does_not_reset, formats)
{
	struct process *server = start_server(PRELOADED, nullptr);

	send_request(server, "call 8");
	EXPECT_STATUS(KGMONCTL("dump", "--reset", "-f", formats[_i], "-o", "/dev/full"), 1);
	OK(KGMONCTL("dump", "--reset"));
	ck_assert_int_eq(get_gprof_serve_calls("gmon.out"), 8);
	ck_assert_double_eq(get_number(KGMONCTL_JSON("stats"), "calls"), 0);
}

TEST(kgmon_dumps_then_resets_then_switches)
{
	struct process *server = start_server(PRELOADED, nullptr);

	ck_assert_str_eq(KGMON(format_pid(server)).out, "kgmon: kernel profiling is running.\n");
	send_request(server, "call 8");
	ck_assert_str_eq(KGMON("-bhrp").out, "kgmon: kernel profiling is off.\n");
	ck_assert_int_eq(get_gprof_serve_calls("gmon.out"), 8);
	send_request(server, "call 100");
	ck_assert_str_eq(KGMON("-b").out, "kgmon: kernel profiling is running.\n");
	send_request(server, "call 2");
	KGMON("-p");
	ck_assert_int_eq(get_gprof_serve_calls("gmon.out"), 2);
	KGMON("-p", "-c", "0");
	ck_assert_int_eq(get_gprof_serve_calls("gmon-0.out"), 0);
}

TEST(kgmon_finds_segment_in_memory_dump)
{
	struct process *server = start_server(PRELOADED, nullptr);
	static char ram[1 << 20];
	char *segment = ram + 4096 + 8;
	const uint32_t writer = KP_WRITER_BARE_METAL;

	send_request(server, "call 8");
	finish_with_signal(server, SIGKILL);
	write_file("ram", ram, sizeof(ram));
	ASSERT_CONTAINS(EXPECT_STATUS(RUN(build_path("bin/kgmon"), "-M", "ram"), 1).err,
			"no profiling segment");

	const uint32_t used = read_sole_segment_header()->used;

	memcpy(segment,
	       OK(RUN("head", "-c", format_string("%u", used), list_segment_files()[0])).out, used);
	memcpy(segment + offsetof(struct kp_segment, process.writer), &writer, sizeof(writer));
	memcpy(segment + offsetof(struct kp_segment, limit), &used, sizeof(used));
	write_file("ram", ram, sizeof(ram));
	ASSERT_CONTAINS(KGMON("-M", "ram", "-hpr").out, "is off");
	ck_assert_int_eq(get_gprof_serve_calls("gmon.out"), 8);
	ASSERT_CONTAINS(KGMON("-M", "ram", "-p").out, "is off");
	ck_assert_int_eq(get_gprof_serve_calls("gmon.out"), 0);
}
