/* `kgmonctl top`, driven in a private tmux server. */
#include "tests/support/export_profiles.h"
#include "tests/support/test.h"

#define TMUX(...) OK(RUN("tmux", "-u", "-f", "/dev/null", "-S", "tmux.socket", __VA_ARGS__))
#define SEND_KEYS(...) TMUX("send-keys", __VA_ARGS__)
#define FIRST_ROW 5

#define WAIT_FOR_SCREEN(condition)                                                               \
	for (const double deadline = read_monotonic_seconds() + scale_timeout(20); !(condition); \
	     usleep(20000))                                                                      \
	ck_assert_msg(read_monotonic_seconds() < deadline, "timed out waiting for %s:\n%s",      \
		      #condition, capture_screen())

static const char *capture_screen(void)
{
	return TMUX("capture-pane", "-p").out;
}

static bool screen_contains(const char *text)
{
	return strstr(capture_screen(), text) != nullptr;
}

static bool line_contains(int line, const char *text)
{
	const char *number = format_string("%d", line);

	return strstr(TMUX("capture-pane", "-p", "-S", number, "-E", number).out, text) != nullptr;
}

static struct process *start_server(void)
{
	const char *app = build_unsafe_name_program();

	require_tool("tmux");

	struct process *server = START_PROFILED(INJECT_PRELOAD, app, "serve");

	ck_assert_str_eq(read_line(server), "ready");
	return server;
}

/* After top exits, the pane shows its exit status and whether it restored the terminal settings. */
static void start_top(const char *environment, const struct process *server)
{
	const char *script =
		format_string("trap : INT; before=$(stty -g);"
			      "LC_ALL=C.UTF-8 %s \"$0\" top -d 200ms %s;"
			      "echo status $?; [ $(stty -g) = $before ] && echo restored; cat",
			      environment, format_pid(server));

	TMUX("new-session", "-d", "-x", "80", "-y", "24", "sh", "-c", script, kgmonctl_path());
}

static void expect_exit(int status)
{
	WAIT_FOR_SCREEN(screen_contains(format_string("status %d\nrestored", status)));
	TMUX("kill-server");
}

static int64_t get_request_calls(const struct process *server)
{
	return get_calls(REPORT(format_pid(server)), "request");
}

TEST(sorts_opens_callers_and_filters_at_80_by_24)
{
	start_top("", start_server());
	WAIT_FOR_SCREEN(line_contains(FIRST_ROW, "leaf") && line_contains(0, " on ") &&
			line_contains(23, "q quit"));
	SEND_KEYS("t");
	WAIT_FOR_SCREEN(screen_contains("main") && !line_contains(FIRST_ROW, "leaf"));
	SEND_KEYS("c");
	WAIT_FOR_SCREEN(line_contains(FIRST_ROW, "leaf"));
	SEND_KEYS("Enter");
	WAIT_FOR_SCREEN(line_contains(FIRST_ROW, "caller request") && !screen_contains("main"));
	SEND_KEYS("Up", "Enter");
	WAIT_FOR_SCREEN(screen_contains("caller main") && screen_contains("callee leaf"));
	SEND_KEYS("Left", "/", "R", "e", "q", "Enter");
	WAIT_FOR_SCREEN(line_contains(FIRST_ROW, "request") && !screen_contains("leaf"));
	SEND_KEYS("?");
	WAIT_FOR_SCREEN(screen_contains("Press any key"));
	SEND_KEYS("x", "q");
	expect_exit(0);
}

TEST(escapes_unsafe_name_across_resizes)
{
	start_top("", start_server());
	WAIT_FOR_SCREEN(screen_contains("leaf"));
	TMUX("resize-window", "-x", "3", "-y", "2");
	SEND_KEYS("NPage", "End", "Enter", "Left", "Home");
	TMUX("resize-window", "-x", "160", "-y", "30");
	WAIT_FOR_SCREEN(screen_contains(UNSAFE_NAME_ESCAPED) && line_contains(29, "q quit"));
	SEND_KEYS("C-c");
	expect_exit(0);
}

TEST(switches_state_and_resets_only_after_confirmation)
{
	const struct process *server = start_server();

	WAIT_UNTIL(get_request_calls(server) > 0);
	start_top("", server);
	WAIT_FOR_SCREEN(screen_contains("leaf"));
	SEND_KEYS("f");
	WAIT_FOR_SCREEN(line_contains(0, " off ") && !screen_contains("leaf"));

	const int64_t call_count = get_request_calls(server);

	ck_assert_int_gt(call_count, 0);
	SEND_KEYS("r", "n", "a");
	WAIT_FOR_SCREEN(screen_contains("leaf"));
	ck_assert_int_eq(get_request_calls(server), call_count);
	SEND_KEYS("r", "y");
	WAIT_FOR_SCREEN(!screen_contains("leaf"));
	ck_assert_int_eq(get_request_calls(server), 0);
	SEND_KEYS("o");
	WAIT_FOR_SCREEN(line_contains(0, " on ") && screen_contains("leaf"));
	SEND_KEYS("q");
	expect_exit(0);
}

TEST(shows_cumulative_profile_after_process_exit)
{
	struct process *server = start_server();

	start_top("", server);
	WAIT_FOR_SCREEN(screen_contains("leaf"));
	OK(finish_process(server));

	const int64_t call_count = get_calls(REPORT("gmon.kprof"), "request");

	WAIT_FOR_SCREEN(line_contains(0, " exited "));
	SEND_KEYS("/", "r", "e", "q", "Enter");
	WAIT_FOR_SCREEN(line_contains(FIRST_ROW, "request"));
	if (call_count < 1000)
		ck_assert(line_contains(FIRST_ROW, format_string(" %lld ", (long long)call_count)));
	SEND_KEYS("o");
	WAIT_FOR_SCREEN(screen_contains("has exited"));
	SEND_KEYS("q");
	expect_exit(0);
}

TEST(attaches_to_a_process_without_the_runtime)
{
	const char *app = build_program("exported.c",
					BUILD(.injection_mode = INJECT_NONE, .without_pg = true));

	require_tool("tmux");
	require_perf();

	struct process *server = START(app, "serve");

	ck_assert_str_eq(read_line(server), "ready");
	start_top("", server);
	WAIT_FOR_SCREEN(line_contains(0, " off ") && screen_contains("Press o"));
	ck_assert_uint_eq(count_segments(), 0);
	SEND_KEYS("o");
	WAIT_FOR_SCREEN(line_contains(0, " on ") && screen_contains("leaf"));
	SEND_KEYS("f");
	WAIT_FOR_SCREEN(line_contains(0, " off "));
	SEND_KEYS("q");
	expect_exit(0);
}

static const char *const colour_settings[] = { "NO_COLOR=", "NO_COLOR=1" };

TEST_EACH(uses_colour_unless_no_color_is_set, colour_settings)
{
	start_top(colour_settings[_i], start_server());
	WAIT_FOR_SCREEN(screen_contains("leaf"));
	ck_assert_int_eq(strstr(TMUX("capture-pane", "-p", "-e").out, "\033[32m") != nullptr,
			 _i == 0);
	SEND_KEYS("q");
	expect_exit(0);
}

TEST(exits_on_terminal_hangup)
{
	const struct process *server = start_server();

	start_top("sh -c 'trap \"\" HUP; echo $$ >top.pid; exec \"$@\"' -", server);
	WAIT_FOR_SCREEN(screen_contains("leaf"));

	const char *exe_link =
		format_string("/proc/%ld/exe", strtol(read_file("top.pid", nullptr), nullptr, 10));

	ck_assert(file_exists(exe_link));
	TMUX("kill-server");
	WAIT_UNTIL(!file_exists(exe_link));
}

TEST(rejects_dumb_terminal)
{
	start_top("TERM=dumb", start_server());
	WAIT_FOR_SCREEN(screen_contains("cannot draw with TERM=dumb"));
	expect_exit(1);
}

TEST(rejects_non_tty_output)
{
	const struct result top = EXPECT_STATUS(KGMONCTL("top", format_pid(start_server())), 2);

	ck_assert_str_eq(top.out, "");
	ASSERT_CONTAINS(top.err, "report --for");
}
