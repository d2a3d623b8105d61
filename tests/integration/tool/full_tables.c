/* Windows in a process whose sample tables have overflowed many times. */
#include "tests/support/scenario.h"

constexpr uint32_t LIMIT_BYTES = 1 << 20;

static struct process *start_program(enum injection_mode injection_mode)
{
	const char *program =
		build_scenario_program("full_tables.c", BUILD(.injection_mode = injection_mode));
	const struct command command = { .argv = LIST(program),
					 .env = LIST("KERNELPROF_MEMORY=1M") };
	struct process *process = start_command(add_profiler(injection_mode, command));

	send_request(process, "serve 0");
	return process;
}

static void check_window(const json_t *report, const char *reply)
{
	const double inner_seconds = get_self_seconds(report, "run_inner_loop");

	ck_assert_int_eq(get_calls(report, "handle_request"), strtol(reply, nullptr, 10));
	ck_assert_int_eq(get_calls(report, "visit_node"), 0);
	ck_assert_double_eq(get_number(report, "lost.stacks") + get_number(report, "lost.samples"),
			    0);
	ck_assert_double_gt(inner_seconds, 0.1);
	ck_assert_double_ge(get_total_seconds(report, "handle_request"), 0.99 * inner_seconds);
}

static void check_window_after_reset(struct process *process, const char *target)
{
	OK(KGMONCTL("reset", target));

	const char *reply = send_request(process, "serve 200");

	check_window(REPORT(target), reply);
}

static void check_private_window(struct process *process, const char *target)
{
	OK(KGMONCTL("off", target));

	struct process *reader = START(kgmonctl_path(), "report", "--json", "--for", "60s", target);

	while (!kp_is_recording(read_sole_segment_header()))
		usleep(1000);

	const char *reply = send_request(process, "serve 200");

	/* The window ends when its target exits. */
	OK(finish_process(process));
	check_window(parse_json(OK(finish_process(reader)).out), reply);
}

static const enum injection_mode injection_modes[] = { INJECT_PRELOAD, INJECT_RUN };

TEST_EACH(windows_are_as_complete_as_in_a_fresh_process, injection_modes)
{
	struct process *process = start_program(injection_modes[_i]);
	const char *target = format_string("%u", read_sole_segment_header()->process.pid);

	const int64_t call_count = strtol(send_request(process, "fill 600"), nullptr, 10);
	const json_t *cumulative = REPORT(target);

	ck_assert_int_eq(get_calls(cumulative, "visit_node"), 401 * call_count);
	ck_assert_double_gt(get_number(cumulative, "lost.stacks"), 0);
	check_window_after_reset(process, target);
	send_request(process, "fill 200");
	ck_assert_uint_le(read_sole_segment_header()->used, LIMIT_BYTES / 2);
	check_private_window(process, target);
}

TEST(windows_are_complete_in_a_fresh_process)
{
	struct process *process = start_program(INJECT_PRELOAD);

	check_window_after_reset(process, format_pid(process));
	check_private_window(process, format_pid(process));
}
