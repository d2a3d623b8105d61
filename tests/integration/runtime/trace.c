/* The flight recorder. tests/programs/traced.c documents the traced functions' arguments. */
#include <signal.h>
#include <sys/stat.h>

#include "tests/support/test.h"

#define RING_SIZE 1024
#define CALLS_PER_REQUEST 25

#define TRACING "KERNELPROF_TRACE=1"

static struct command make_traced_command(enum injection_mode injection_mode,
					  const char *const *argv)
{
	static const char *const environment[] = { TRACING, nullptr };

	return add_profiler(injection_mode, (struct command){ .argv = argv, .env = environment });
}

static json_t *get_trace_threads(const char *source)
{
	return json_object_get(parse_json(OK(KGMONCTL("trace", "show", "--json", source)).out),
			       "threads");
}

static json_t *get_sole_thread_calls(const char *source)
{
	json_t *threads = get_trace_threads(source);

	ck_assert_uint_eq(json_array_size(threads), 1);
	return json_object_get(json_array_get(threads, 0), "calls");
}

static int64_t get_integer_field(const json_t *object, const char *key)
{
	return (int64_t)get_number(object, key);
}

static const char *get_string_field(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

static int64_t get_argument(const json_t *call, size_t index)
{
	return json_integer_value(json_array_get(json_object_get(call, "arguments"), index));
}

static const json_t *get_call_from_end(const json_t *calls, size_t offset)
{
	return json_array_get(calls, json_array_size(calls) - 1 - offset);
}

static size_t count_occurrences(const char *text, const char *substring)
{
	size_t count = 0;

	while ((text = strstr(text, substring))) {
		count++;
		text++;
	}
	return count;
}

static unsigned get_permissions(const char *path)
{
	struct stat file;

	ck_assert_int_eq(stat(path, &file), 0);
	return file.st_mode & 0777;
}

/* Checks that the entry is not torn: all of its fields belong to the same call. */
static void check_entry_is_consistent(const json_t *call)
{
	ck_assert_int_eq(get_argument(call, 1), get_integer_field(call, "number") + 1);
	ck_assert_int_eq(get_argument(call, 2), ~get_argument(call, 1));
}

static void check_calls(const json_t *calls)
{
	for (size_t i = 0; i < json_array_size(calls); i++) {
		const json_t *call = json_array_get(calls, i);

		check_entry_is_consistent(call);
		ck_assert_int_eq(get_integer_field(call, "missed"), 0);
		ck_assert_msg(get_integer_field(call, "depth") == get_argument(call, 0),
			      "wrong depth: %s", json_dumps(call, 0));
	}
}

static void check_trace_after_signal(struct build build, int signal)
{
	const char *path = build_program("traced.c", build);
	const struct result result = run_command(make_traced_command(
		build.injection_mode, LIST(path, "crash", format_string("%d", signal))));

	EXPECT_STATUS(result, 128 + signal);

	json_t *threads = get_trace_threads(build.injection_mode == INJECT_RUN
						    ? "gmon.kprof"
						    : format_string("%d", result.pid));
	size_t crashing_thread_count = 0;

	ck_assert_uint_eq(json_array_size(threads), 3);
	for (size_t i = 0; i < 3; i++) {
		const json_t *thread = json_array_get(threads, i);
		const json_t *calls = json_object_get(thread, "calls");
		const bool is_crashing_thread =
			strcmp(get_string_field(get_call_from_end(calls, 0), "function"), "die") ==
			0;

		ck_assert_uint_eq(json_array_size(calls), RING_SIZE);
		check_calls(calls);
		ck_assert_int_eq(get_argument(get_call_from_end(calls, 0), 1),
				 500 * CALLS_PER_REQUEST + (is_crashing_thread ? 2 : 0));
		ck_assert_str_eq(get_string_field(get_call_from_end(calls, 1), "function"),
				 is_crashing_thread ? "call_die" : "big_frame");
		ck_assert(json_is_true(json_object_get(thread, "crashed")) ==
			  (is_crashing_thread && signal != SIGKILL));
		crashing_thread_count += is_crashing_thread;
	}
	ck_assert_uint_eq(crashing_thread_count, 1);
}

TEST_EACH(the_last_calls_survive_a_segmentation_fault, all_builds)
{
	check_trace_after_signal(all_builds[_i], SIGSEGV);
}

TEST_EACH(the_last_calls_survive_an_abort, all_builds)
{
	check_trace_after_signal(all_builds[_i], SIGABRT);
}

TEST_EACH(the_last_calls_survive_sigkill, all_builds)
{
	check_trace_after_signal(all_builds[_i], SIGKILL);
}

TEST(depth_is_correct_wherever_the_ring_wraps)
{
	const char *path = build_program("traced.c", BUILD(.injection_mode = INJECT_PRELOAD));

	for (int size = 32; size <= 16384; size *= 2) {
		OK(run_command(add_profiler(
			INJECT_PRELOAD,
			(struct command){
				.argv = LIST(path, "serve", "1000"),
				.env = LIST(TRACING,
					    format_string("KERNELPROF_TRACE_SIZE=%d", size)) })));

		const json_t *calls = get_sole_thread_calls("gmon.kprof");

		ck_assert_int_eq((int)json_array_size(calls), size);
		check_calls(calls);
	}
}

static const struct build optimised_builds[] = {
	{ .injection_mode = INJECT_PRELOAD },
	{ .injection_mode = INJECT_PRELOAD, .compiler = CLANG },
	{ .injection_mode = INJECT_SHARED, .flags = "-mfentry" },
};

TEST_EACH(depth_is_correct_for_signal_stacks_callbacks_and_tail_calls, optimised_builds)
{
	const struct build build = optimised_builds[_i];

	OK(run_command(make_traced_command(build.injection_mode,
					   LIST(build_program("traced.c", build), "indirect"))));

	const json_t *calls = get_sole_thread_calls("gmon.kprof");
	size_t handler_count = 0;

	for (size_t i = 0; i < json_array_size(calls); i++) {
		const json_t *call = json_array_get(calls, i);
		const bool is_handler = strcmp(get_string_field(call, "function"), "handler") == 0;
		const bool is_callback = strcmp(get_string_field(call, "function"), "compare") == 0;

		ck_assert_msg(get_integer_field(call, "depth") ==
				      (is_handler || is_callback ? 2 : get_argument(call, 0)),
			      "wrong depth: %s", json_dumps(call, 0));
		handler_count += is_handler;
	}
	ck_assert_uint_eq(handler_count, 6);
}

TEST_EACH(timestamps_match_the_sleep_duration, main_builds)
{
	const struct build build = main_builds[_i];
	char *measured = OK(run_command(make_traced_command(
				    build.injection_mode,
				    LIST(build_program("traced.c", build), "sleep", "10"))))
				 .out;
	const double min_ns = strtod(measured, &measured);
	const double max_ns = strtod(measured, nullptr);
	const json_t *calls = get_sole_thread_calls("gmon.kprof");
	const double reported = get_number(get_call_from_end(calls, 0), "time_ns") -
				get_number(get_call_from_end(calls, 1), "time_ns");

	ck_assert_double_ge(min_ns, 10e6);
	ck_assert_double_ge(reported, min_ns * 0.99);
	ck_assert_double_le(reported, max_ns * 1.01);
}

TEST(timestamps_are_monotonic_across_signal_handlers)
{
	const char *path = build_program("traced.c", main_builds[0]);
	const char *const *environment = LIST(TRACING, "KERNELPROF_TRACE_SIZE=64k");

	OK(run_command(add_profiler(
		main_builds[0].injection_mode,
		(struct command){ .argv = LIST(path, "alarms", "50"), .env = environment })));

	const json_t *calls = get_sole_thread_calls("gmon.kprof");

	ck_assert_uint_gt(json_array_size(calls), RING_SIZE);
	for (size_t i = 1; i < json_array_size(calls); i++)
		ck_assert_int_ge(get_integer_field(json_array_get(calls, i), "time_ns"),
				 get_integer_field(json_array_get(calls, i - 1), "time_ns"));
}

TEST(a_busy_process_never_shows_a_torn_entry)
{
	const char *path = build_program("traced.c", BUILD(.injection_mode = INJECT_PRELOAD));
	struct process *process = start_command(add_profiler(
		INJECT_PRELOAD,
		(struct command){ .argv = LIST(path, "spin"),
				  .env = LIST(TRACING, "KERNELPROF_TRACE_SIZE=256") }));

	read_line(process);
	for (int iteration = 0; iteration < 50; iteration++) {
		const json_t *calls = get_sole_thread_calls(format_pid(process));

		ck_assert_uint_gt(json_array_size(calls), 0);
		for (size_t i = 0; i < json_array_size(calls); i++)
			check_entry_is_consistent(json_array_get(calls, i));
	}
}

TEST(tracing_is_off_by_default_and_counts_stay_exact)
{
	struct process *server = START_PROFILED(
		INJECT_PRELOAD, build_program("traced.c", BUILD(.injection_mode = INJECT_PRELOAD)),
		"server");
	const char *pid = format_pid(server);

	send_request(server, "100000");
	ASSERT_CONTAINS(EXPECT_STATUS(KGMONCTL("trace", "show", pid), 1).err, "kgmonctl trace on");
	OK(KGMONCTL("trace", "on", pid));
	send_request(server, "2");
	OK(KGMONCTL("trace", "OFF", pid));
	send_request(server, "3");
	ck_assert_uint_eq(json_array_size(get_sole_thread_calls(pid)), 2 * CALLS_PER_REQUEST);
	ck_assert_int_eq(get_calls(REPORT(pid), "serve"), 100005);
}

static struct process *start_server(void)
{
	struct process *server = start_command(make_traced_command(
		INJECT_PRELOAD,
		LIST(build_program("traced.c", BUILD(.injection_mode = INJECT_PRELOAD)),
		     "server")));

	send_request(server, "1");
	return server;
}

/* Reads through call number `last`, and returns the number of calls reported as missed. */
static int64_t read_calls_through(struct process *follower, int64_t *next, int64_t last)
{
	int64_t missed = 0;

	while (*next <= last) {
		const json_t *call = parse_json(read_line(follower));

		check_entry_is_consistent(call);
		ck_assert_int_eq(get_integer_field(call, "number"),
				 *next + get_integer_field(call, "missed"));
		missed += get_integer_field(call, "missed");
		*next = get_integer_field(call, "number") + 1;
	}
	return missed;
}

TEST(follow_accounts_for_every_call)
{
	struct process *server = start_server();
	struct process *follower =
		START(kgmonctl_path(), "trace", "show", "--follow", "--json", format_pid(server));
	int64_t next = 0;

	ck_assert_int_eq(read_calls_through(follower, &next, CALLS_PER_REQUEST - 1), 0);
	send_request(server, "9");
	ck_assert_int_eq(read_calls_through(follower, &next, 10 * CALLS_PER_REQUEST - 1), 0);
	/*
	 * The follower's output is not read during this request, which must not block the server.
	 */
	send_request(server, "99990");
	ck_assert_int_gt(read_calls_through(follower, &next, 100000 * CALLS_PER_REQUEST - 1), 0);
	OK(finish_process(server));
	ck_assert_str_eq(OK(finish_process(follower)).out, "");
}

TEST(follow_reports_the_missed_call_count)
{
	struct process *server = start_server();
	struct process *follower =
		START(kgmonctl_path(), "trace", "show", "-f", "-n", "1", format_pid(server));

	ASSERT_CONTAINS(read_line(follower), "since first");
	ASSERT_CONTAINS(read_line(follower), format_string("thread %s", format_pid(server)));
	ASSERT_CONTAINS(read_line(follower), "leaf (2, 25, -26)");
	kill(get_pid(follower), SIGSTOP);
	WAIT_UNTIL(
		strstr(read_file(format_string("/proc/%s/status", format_pid(follower)), nullptr),
		       "(stopped)"));
	send_request(server, "100");
	kill(get_pid(follower), SIGCONT);
	ASSERT_CONTAINS(read_line(follower),
			format_string("... %d calls missed", 100 * CALLS_PER_REQUEST - RING_SIZE));
}

TEST(run_prints_the_crashing_thread)
{
	const struct result result = KGMONCTL(
		"run", "--trace", "--", build_program("traced.c", DEFAULT_BUILD), "crash", "11");

	EXPECT_STATUS(result, 128 + SIGSEGV);
	ck_assert_uint_eq(count_occurrences(result.err, "which crashed"), 1);
	ASSERT_CONTAINS(result.err, "  call_die (0, 12501, -12502)\n");
	ASSERT_CONTAINS(result.err, "    die (1, 12502, -12503)\n");
	ck_assert_str_eq(result.out, "");

	const char *reported = OK(KGMONCTL("trace", "show", "-n", "2", "--thread", "crasher")).out;

	ck_assert_uint_eq(count_occurrences(reported, "\n"), 4);
	ASSERT_CONTAINS(reported, "         0.000          0.000  call_die (0, ");
}

static const struct build builds_with_api[] = {
	{ .injection_mode = INJECT_PRELOAD },
	{ .injection_mode = INJECT_STATIC },
};

TEST_EACH(a_crash_handler_prints_the_trace, builds_with_api)
{
	const struct build build = builds_with_api[_i];
	const struct result result =
		RUN_PROFILED(build.injection_mode, build_program("traced.c", build), "handler");

	EXPECT_STATUS(result, SIGSEGV);
	ck_assert_uint_eq(count_occurrences(result.out, "\n"), 4);
	ASSERT_CONTAINS(result.out, "0.000  call_die (0, 2501, -2502)\n");
	ASSERT_CONTAINS(result.out, "    die (1, 2502, -2503)\n");
}

TEST(the_trace_is_printed_at_exit_on_request)
{
	const char *path = build_program("traced.c", BUILD(.injection_mode = INJECT_PRELOAD));
	const struct result result = OK(run_command(add_profiler(
		INJECT_PRELOAD,
		(struct command){ .argv = LIST(path, "serve", "1"),
				  .env = LIST(TRACING, "KERNELPROF_TRACE_AT_EXIT=2") })));

	ASSERT_CONTAINS(result.err, "0.000  big_frame (1, 24, -25)\n");
	ASSERT_CONTAINS(result.err, "    leaf (2, 25, -26)\n");
}

TEST(trace_events_nest_as_the_calls_did)
{
	const char *pid = format_pid(start_server());
	const json_t *events = json_object_get(
		parse_json(OK(KGMONCTL("trace", "show", "--format", "chrome", pid)).out),
		"traceEvents");
	long depth = 0, begin_count = 0;
	double time = 0;

	for (size_t i = 0; i < json_array_size(events); i++) {
		const json_t *event = json_array_get(events, i);

		ck_assert_double_ge(get_number(event, "ts"), time);
		time = get_number(event, "ts");
		depth -= strcmp(get_string_field(event, "ph"), "E") == 0;
		if (strcmp(get_string_field(event, "ph"), "B") != 0)
			continue;
		ck_assert_str_eq(get_string_field(json_object_get(event, "args"), "arg1"),
				 format_string("%ld", depth++));
		begin_count++;
	}
	ck_assert_int_eq(begin_count, CALLS_PER_REQUEST);
	ck_assert_int_eq(depth, 0);
}

TEST(files_that_hold_a_trace_are_private)
{
	struct process *server = start_server();
	const char *pid = format_pid(server);

	umask(022);
	OK(KGMONCTL("trace", "show", "-o", "written", pid));
	OK(KGMONCTL("dump", "--format", "kprof", "-o", "dumped.kprof", pid));
	OK(SHELL(format_string("'%s' trace show %s >redirected", kgmonctl_path(), pid)));
	OK(finish_process(server));
	for (const char *const *path = LIST("written", "dumped.kprof", "redirected", "gmon.kprof");
	     *path; path++)
		ck_assert_msg(get_permissions(*path) == 0600, "%s is not private", *path);
}

TEST(usage_errors_print_a_diagnostic)
{
	OK(KGMONCTL("run", "--", build_program("traced.c", DEFAULT_BUILD), "serve", "1"));
	ASSERT_CONTAINS(EXPECT_STATUS(KGMONCTL("trace", "show"), 1).err, "run --trace");
	ASSERT_CONTAINS(EXPECT_STATUS(KGMONCTL("trace", "shew"), 2).err, "on, off or show");
	ASSERT_CONTAINS(EXPECT_STATUS(KGMONCTL("trace", "show", "-f"), 2).err, "is a file");
	ASSERT_CONTAINS(EXPECT_STATUS(KGMONCTL("trace", "show", "-n", "0"), 2).err, "at least 1");
}
