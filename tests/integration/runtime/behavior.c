/* Neither a sampler nor a killed controller changes what the profiled program observes. */
#include <linux/io_uring.h>
#include <signal.h>
#include <sys/syscall.h>

#include "tests/support/setups.h"

/* Runs tests/programs/`source`, which must succeed, and returns its output. */
static const char *run_in_setup(const struct setup *setup, const char *source, const char *variable)
{
	enter_setup(setup);

	const char *program = build_program(source, DEFAULT_BUILD);

	return OK(run_command(make_setup_command(setup, LIST(program), variable))).out;
}

static void require_io_uring(void)
{
	struct io_uring_params parameters = { 0 };
	const int fd = (int)syscall(SYS_io_uring_setup, 1, &parameters);

	if (fd < 0)
		skip("io_uring_setup failed: %m");
	close(fd);
}

static void check_io_uring_waits(const struct setup *setup, const char *start_variable)
{
	require_io_uring();

	const char *counts = run_in_setup(setup, "io_uring_waits.c", start_variable);

	ck_assert_str_eq(counts, "eintr_count=0 early_return_count=0\n");
}

TEST_EACH(io_uring_waits_are_not_interrupted_while_on, perf_setups)
{
	check_io_uring_waits(&perf_setups[_i], "KERNELPROF_START=on");
}

TEST_EACH(io_uring_waits_are_not_interrupted_while_off, perf_setups)
{
	check_io_uring_waits(&perf_setups[_i], "KERNELPROF_START=off");
}

TEST_EACH(io_uring_waits_are_not_interrupted_while_parked, perf_setups)
{
	check_io_uring_waits(&perf_setups[_i], "KERNELPROF_START=parked");
}

TEST_EACH(threads_start_after_mlockall, perf_setups)
{
	struct rlimit limit;

	ck_assert_int_eq(getrlimit(RLIMIT_MEMLOCK, &limit), 0);
	if (limit.rlim_max < 8 << 20)
		skip("the hard RLIMIT_MEMLOCK is below 8 MiB");
	run_in_setup(&perf_setups[_i], "locked_threads.c", nullptr);
}

/* Another process's per-task perf event hides the fault, but cannot cause a failure. */
TEST_EACH(new_threads_are_not_blocked, perf_setups)
{
	if (!file_exists("/proc/thread-self/schedstat"))
		skip("the kernel lacks CONFIG_SCHED_INFO");

	const long blocked_count =
		strtol(run_in_setup(&perf_setups[_i], "sparse_requests.c", nullptr), nullptr, 10);

	/* One request of the three may wait for a kernel lock whose owner was preempted. */
	ck_assert_int_le(blocked_count, 1);
}

/* Sends a request first, so that the server has run since the last change of state. */
static bool is_in_state(struct process *server, const char *expected_state)
{
	const char *pid = send_request(server, "");
	const json_t *status = parse_json(OK(KGMONCTL("status", "--json", pid)).out);
	const char *state = json_string_value(json_object_get(status, "state"));

	ck_assert_ptr_nonnull(state);
	return strcmp(state, expected_state) == 0;
}

static void check_killed_reader(const struct setup *setup, const char *initial_state)
{
	enter_setup(setup);

	const char *program = build_program("line_server.c", DEFAULT_BUILD);
	struct process *server = start_command(make_setup_command(
		setup, LIST(program), format_string("KERNELPROF_START=%s", initial_state)));
	const char *pid = send_request(server, "");
	struct process *reader = START(kgmonctl_path(), "report", "--for",
				       format_string("%.0fms", scale_timeout(1500)), pid);

	WAIT_UNTIL(is_in_state(server, "on"));
	ck_assert_int_eq(finish_with_signal(reader, SIGKILL).signal, SIGKILL);
	WAIT_UNTIL(usleep(100'000) == 0 && is_in_state(server, initial_state));

	const int64_t call_count = get_calls(REPORT(pid), "handle_line");

	send_request(server, "");
	ck_assert_int_eq(get_calls(REPORT(pid), "handle_line"), call_count);
	OK(finish_process(server));
}

TEST_EACH(killed_window_reader_leaves_its_target_off, perf_setups)
{
	check_killed_reader(&perf_setups[_i], "off");
}

TEST_EACH(killed_window_reader_leaves_its_target_parked, perf_setups)
{
	check_killed_reader(&perf_setups[_i], "parked");
}
