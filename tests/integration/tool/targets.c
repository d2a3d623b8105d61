/* Target resolution: which process or file an argument selects, and the errors if none matches. */
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>

#include "tests/support/scenario.h"

#define PRELOADED BUILD(.injection_mode = INJECT_PRELOAD)

static const char *build_server(void)
{
	return build_scenario_program("server.c", PRELOADED);
}

/* Starts a copy of the server whose executable is named `name`. */
static struct process *start_named_server(const char *name, const char *const *env)
{
	const char *path = format_string("./%s", name);

	if (!file_exists(path))
		OK(RUN("cp", build_server(), path));

	struct process *server = start_command(
		add_profiler(INJECT_PRELOAD, (struct command){ .argv = LIST(path), .env = env }));

	send_request(server, "call 5");
	return server;
}

static const char *get_unique_name(void)
{
	return format_string("srv%d", getpid());
}

static void expect_error(struct result result, int status, const char *cause, const char *hint)
{
	EXPECT_STATUS(result, status);
	ck_assert_str_eq(result.out, "");
	ck_assert_uint_eq(count_lines(result.err), 1);
	ASSERT_CONTAINS(result.err, cause);
	ASSERT_CONTAINS(result.err, hint);
}

static int64_t get_serve_calls(const char *source)
{
	return get_calls(source ? REPORT(source) : read_report(LIST(nullptr)), "serve");
}

TEST(pid_name_and_default_resolve_to_sole_process)
{
	const char *name = format_string("%s-with-a-name-longer-than-comm", get_unique_name());
	struct process *server = start_named_server(name, nullptr);

	ck_assert_int_eq(get_serve_calls(format_pid(server)), 5);
	ck_assert_int_eq(get_serve_calls(name), 5);
	ck_assert_int_eq(get_serve_calls(format_string("./%s", name)), 5);
	ck_assert_int_eq(get_serve_calls(nullptr), 5);
}

TEST(each_error_has_cause_and_hint)
{
	build_server();
	expect_error(KGMONCTL("off"), 1, "no profiled process", "kgmonctl run");
	expect_error(KGMONCTL("stats"), 1, "no ./gmon.kprof", "kgmonctl run");
	expect_error(KGMONCTL("off", "2147483646"), 1, "no such process", "kgmonctl list");
	expect_error(KGMONCTL("off", "99999999999999999999"), 1, "no such process",
		     "kgmonctl list");
	expect_error(KGMONCTL("off", get_unique_name()), 1, "no such process", "kgmonctl list");
	expect_error(KGMONCTL("dump", "lost.kprof"), 1, "lost.kprof", "No such file");
	expect_error(KGMONCTL("reset", format_string("%d", getpid())), 1, "not profiled",
		     format_string("kgmonctl on %d", getpid()));

	struct process *server = start_server(PRELOADED, nullptr);

	expect_error(KGMONCTL("stats", "--cpu", "60000"), 1, "no such CPU", "from 0 to");
	expect_error(KGMONCTL("stats", "--thread", "nobody"), 1, "no such thread", "--by thread");
	expect_error(KGMONCTL("stats", "--pid", "1"), 1, "no such process", "--by process");
	finish_with_signal(server, SIGKILL);
	expect_error(KGMONCTL("on", format_pid(server)), 1, "has exited", "kgmonctl dump");
}

TEST(several_candidates_are_listed)
{
	struct process *first = start_named_server(get_unique_name(), nullptr);
	struct process *second = start_named_server(get_unique_name(), nullptr);

	expect_error(KGMONCTL("off"), 2, format_pid(first), format_pid(second));
	expect_error(KGMONCTL("dump", get_unique_name()), 2, format_pid(first), format_pid(second));
	send_request(second, "call 1");
	finish_with_signal(first, SIGKILL);
	ck_assert_int_eq(get_serve_calls(get_unique_name()), 6);
	ck_assert_int_eq(get_serve_calls(format_pid(first)), 5);
	expect_error(KGMONCTL("clean", format_pid(second)), 1, "still being profiled", "reset");
	OK(KGMONCTL("clean", format_pid(first)));
	ck_assert_uint_eq(count_segments(), 1);
}

TEST(default_target_order_is_running_process_file_exited_process)
{
	struct process *server = start_named_server(get_unique_name(), nullptr);

	OK(KGMONCTL("dump", "--format", "kprof"));
	send_request(server, "call 1");
	ck_assert_int_eq(get_serve_calls(nullptr), 6);
	finish_with_signal(server, SIGKILL);
	ck_assert_int_eq(get_serve_calls(nullptr), 5);
	ck_assert_int_eq(get_serve_calls("."), 5);
	ck_assert_int_eq(unlink("gmon.kprof"), 0);
	ck_assert_int_eq(get_serve_calls(nullptr), 6);
}

TEST(gmon_out_needs_its_executable)
{
	OK(finish_process(start_named_server("app", nullptr)));
	expect_error(KGMONCTL("off", "gmon.out"), 2, "is a file", "needs a process");
	expect_error(KGMONCTL("stats", "gmon.out"), 1, "has no symbols", "--exe");
	ck_assert_int_eq(get_calls(REPORT("--exe", "app", "gmon.out"), "serve"), 5);
}

TEST(exec_history_is_one_target)
{
	const char *executable = build_server();
	struct process *server = START_PROFILED(INJECT_PRELOAD, "env", "env", executable);

	send_request(server, "call 2");
	ck_assert_uint_eq(count_segments(), 3);
	ck_assert_uint_eq(json_array_size(parse_json(OK(KGMONCTL("list", "--json")).out)), 1);
	OK(KGMONCTL("clean"));
	ck_assert_uint_eq(count_segments(), 3);
	OK(KGMONCTL("dump"));
	ck_assert_int_eq(get_calls(read_gprof(executable, "gmon.out"), "serve"), 2);
}

TEST(reused_pid_is_separate_target)
{
	struct process *exited = start_named_server("app", nullptr);

	finish_with_signal(exited, SIGKILL);

	const char *segment = list_segment_files()[0];
	struct process *running = start_named_server("app", nullptr);

	ck_assert_int_eq(rename(segment, format_string("%s/kernelprof.%s.1.0.0",
						       segment_directory(), format_pid(running))),
			 0);
	ck_assert_int_eq(get_serve_calls(format_pid(running)), 5);
	ck_assert_uint_eq(json_array_size(parse_json(OK(KGMONCTL("list", "--json")).out)), 2);
	OK(KGMONCTL("clean"));
	ck_assert_uint_eq(count_segments(), 1);
}

TEST(process_with_another_segment_directory_is_found)
{
	build_server();
	ck_assert_int_eq(mkdir("else where", 0700), 0);

	struct process *server = start_named_server(
		get_unique_name(),
		LIST(format_string("KERNELPROF_DIR=%s/else where", scratch_directory())));
	const struct command list = { .argv = LIST(kgmonctl_path(), "list"),
				      .env = LIST("KERNELPROF_DIR") };

	OK(KGMONCTL("off", get_unique_name()));
	send_request(server, "call 100");
	ck_assert_int_eq(get_serve_calls(format_pid(server)), 5);
	ASSERT_CONTAINS(OK(run_command(list)).out, get_unique_name());
	ASSERT_NOT_CONTAINS(OK(KGMONCTL("list")).out, get_unique_name());
}

TEST(root_opens_unlinked_segment)
{
	require_root();

	struct process *server = start_named_server("app", nullptr);

	ck_assert_int_eq(unlink(list_segment_files()[0]), 0);
	ck_assert_int_eq(get_serve_calls(format_pid(server)), 5);
}

static const char *const container_setup_commands[] = { "true",
							"mount -t tmpfs none \"$KERNELPROF_DIR\"" };

TEST_EACH(container_process_is_identified_by_host_pid, container_setup_commands)
{
	const char *name = get_unique_name();

	require_root();
	require_tool("unshare");
	OK(RUN("cp", build_server(), name));
	if (RUN("unshare", "-pfm", "--mount-proc", "true").status != 0)
		skip("namespaces are not allowed here");

	struct process *container = START(
		"unshare", "-pfm", "--kill-child", "--mount-proc", "sh", "-c",
		format_string("%s && LD_PRELOAD=$0 exec ./%s", container_setup_commands[_i], name),
		runtime_path());

	send_request(container, "call 5");

	const json_t *status = parse_json(OK(KGMONCTL("status", "--json", name)).out);
	const char *pid = format_string("%.0f", get_number(status, "pid"));

	ASSERT_CONTAINS(read_file(format_string("/proc/%s/comm", pid), nullptr), name);
	OK(KGMONCTL("reset", pid));
	send_request(container, "call 7");
	ck_assert_int_eq(get_serve_calls(pid), 7);
}

TEST(other_users_process_is_denied)
{
	require_root();

	struct process *server = start_named_server(get_unique_name(), nullptr);

	use_unprivileged_user(true);
	expect_error(KGMONCTL("on", format_pid(server)), 1, "not yours", "sudo");
	expect_error(KGMONCTL("dump", get_unique_name()), 1, "not yours", "sudo");
	expect_error(KGMONCTL("off"), 1, "no profiled process", "kgmonctl run");
	ck_assert_str_eq(OK(KGMONCTL("list")).out, "");
	finish_with_signal(server, SIGKILL);
	expect_error(KGMONCTL("dump", format_pid(server)), 1, "not yours", "sudo");
	OK(KGMONCTL("clean"));
	ck_assert_uint_eq(count_segments(), 1);
}

TEST(segment_forged_by_other_user_is_ignored)
{
	require_root();

	struct process *server = start_named_server("app", nullptr);
	const char *real = list_segment_files()[0];
	const char *forged = format_string("%.*s.1.0", (int)(strlen(real) - strlen(".0.0")), real);

	OK(RUN("cp", "--sparse=auto", real, forged));
	ck_assert_int_eq(get_serve_calls(format_pid(server)), 10);
	ck_assert_int_eq(chown(forged, UNPRIVILEGED_UID, UNPRIVILEGED_UID), 0);
	ck_assert_int_eq(get_serve_calls(format_pid(server)), 5);
}

TEST(corrupt_segment_is_reported_and_others_remain_usable)
{
	struct process *exited = start_named_server("app", nullptr);

	finish_with_signal(exited, SIGKILL);

	const int fd = open(list_segment_files()[0], O_WRONLY);

	ck_assert_int_eq(write(fd, "not a segment", 13), 13);
	start_named_server("app", nullptr);
	expect_error(KGMONCTL("dump", format_pid(exited)), 1, "cannot use the profile",
		     "kgmonctl clean");
	ASSERT_CONTAINS(OK(KGMONCTL("list")).out, "damaged");
	ck_assert_int_eq(get_serve_calls(nullptr), 5);
	OK(KGMONCTL("clean"));
	ck_assert_uint_eq(count_segments(), 1);
}

TEST(unsafe_process_name_is_escaped)
{
	start_named_server("\033[2J\"\xff\n", nullptr);
	for (const char *const *command = LIST("list", "status", "stats"); *command; command++) {
		ASSERT_NOT_CONTAINS(OK(KGMONCTL(*command)).out, "\033");
		ck_assert_ptr_nonnull(parse_json(OK(KGMONCTL(*command, "--json")).out));
	}
}
