/* Only the owner and root can read or control a process; root does not trust other users' files. */
#include <fcntl.h>
#include <signal.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "tests/support/scenario.h"

#define SCENARIO_FILE "termination.c"

static const struct build preloaded = { .injection_mode = INJECT_PRELOAD };

TEST(segment_mode_is_0600_regardless_of_umask)
{
	struct stat status;

	umask(0);
	start_server(preloaded, nullptr);
	ck_assert_int_eq(stat(list_segment_files()[0], &status), 0);
	ck_assert_uint_eq(status.st_mode & 0777, 0600);
}

TEST(another_user_can_neither_read_nor_control)
{
	require_root();

	struct process *server = start_server(preloaded, nullptr);

	use_unprivileged_user(true);
	for (const char *const *command = LIST("off", "reset", "dump", "report", "stats"); *command;
	     command++) {
		const struct result result =
			EXPECT_STATUS(KGMONCTL(*command, format_pid(server)), 1);

		ck_assert_str_eq(result.out, "");
		ck_assert_uint_eq(count_lines(result.err), 1);
	}
	use_unprivileged_user(false);
	send_request(server, "call 3");
	ck_assert_int_eq(get_calls(REPORT(format_pid(server)), "serve"), 3);
}

TEST(owner_and_root_both_control)
{
	require_root();
	use_unprivileged_user(true);

	struct process *server = start_server(preloaded, nullptr);

	send_request(server, "call 100");
	OK(KGMONCTL("reset", format_pid(server)));
	send_request(server, "call 3");
	use_unprivileged_user(false);
	OK(KGMONCTL("off", format_pid(server)));
	send_request(server, "call 100");
	ck_assert_int_eq(get_calls(REPORT(format_pid(server)), "serve"), 3);
}

static const enum injection_mode linked_injection_modes[] = { INJECT_ARCHIVE, INJECT_STATIC };

TEST_EACH(set_uid_program_ignores_the_environment, linked_injection_modes)
{
	struct statvfs filesystem;

	require_root();
	copy_file(build_scenario_program(SCENARIO_FILE,
					 BUILD(.injection_mode = linked_injection_modes[_i])),
		  "privileged");
	if (statvfs(".", &filesystem) != 0 || filesystem.f_flag & ST_NOSUID)
		skip("the scratch directory is mounted nosuid");
	ck_assert(chmod("privileged", 04755) == 0 && mkdir("protected", 0700) == 0);
	ck_assert_int_eq(utimensat(AT_FDCWD, "protected", (struct timespec[2]){ 0 }, 0), 0);
	use_unprivileged_user(true);

	const char *protected_directory = format_string("%s/protected", scratch_directory());
	const struct result result = OK(run_command((struct command){
		.argv = LIST("./privileged", "returns"),
		.env = LIST(format_string("KERNELPROF_OUTPUT=%s", protected_directory),
			    format_string("KERNELPROF_DIR=%s", protected_directory),
			    format_string("GMON_OUT_PREFIX=%s/prefix", protected_directory),
			    "KERNELPROF_TRACE=1", "KERNELPROF_TRACE_AT_EXIT=9") }));
	struct stat status;

	ASSERT_NOT_CONTAINS(result.err, "step");
	ck_assert_msg(stat("protected", &status) == 0 && status.st_mtime == 0,
		      "the set-UID program modified the protected directory");
}

TEST_EACH(symlink_named_gmon_out_is_not_followed, main_builds)
{
	write_text("link_target", "kept");
	ck_assert(symlink("link_target", "gmon.out") == 0 &&
		  symlink("link_target", "gmon.kprof") == 0);
	execute_scenario(SCENARIO_RUN("returns", .build = main_builds[_i]));
	ck_assert_str_eq(read_file("link_target", nullptr), "kept");
}

/* Returns the killed process's PID. If the test runs as root, UNPRIVILEGED_UID owns the segment. */
static const char *create_stale_segment(void)
{
	use_unprivileged_user(true);

	const pid_t pid = execute_scenario(SCENARIO_RUN("is_killed", .build = preloaded,
							.status = 128 + SIGKILL))
				  .pid;

	use_unprivileged_user(false);
	return format_string("%d", pid);
}

static void run_all_commands(const char *pid)
{
	for (const char *const *command = LIST("status", "stats", "report", "dump", "off", "reset");
	     *command; command++) {
		const struct result result = KGMONCTL(*command, pid);

		ck_assert_msg(result.status <= 1, "%s exited with status %d: %s", *command,
			      result.status, result.err);
	}
	ck_assert_int_le(KGMONCTL("list").status, 1);
}

TEST(segment_replaced_by_symlink_is_not_followed)
{
	const char *pid = create_stale_segment();
	const char *segment = list_segment_files()[0];

	OK(SHELL(format_string(
		"cp '%s' link_target && cp link_target before && ln -sf \"$PWD/link_target\" '%s'",
		segment, segment)));
	EXPECT_STATUS(KGMONCTL("report", pid), 1);
	run_all_commands(pid);
	KGMONCTL("clean");
	OK(RUN("cmp", "link_target", "before"));
}

TEST(segment_replaced_by_fifo_does_not_block)
{
	const char *pid = create_stale_segment();
	const char *segment = list_segment_files()[0];

	ck_assert(unlink(segment) == 0 && mkfifo(segment, 0600) == 0);
	EXPECT_STATUS(KGMONCTL("report", pid), 1);
	run_all_commands(pid);
	execute_scenario(SCENARIO_RUN("returns", .build = preloaded));
}

TEST(corrupt_segment_does_not_crash_commands)
{
	const char *pid = create_stale_segment();
	const size_t used = read_sole_segment_header()->used;
	const int fd = open(list_segment_files()[0], O_RDWR);
	char *original = malloc(used);
	unsigned seed = 1;

	ck_assert(pread(fd, original, used, 0) == (ssize_t)used);
	for (int iteration = 0; iteration < 20; iteration++) {
		ck_assert(pwrite(fd, original, used, 0) == (ssize_t)used);
		for (int i = 0; i < 1 + iteration * iteration; i++)
			ck_assert(pwrite(fd, &seed, 2, rand_r(&seed) % (off_t)used) == 2);
		run_all_commands(pid);
	}
	ck_assert_int_eq(ftruncate(fd, 100), 0);
	run_all_commands(pid);
	free(original);
}

TEST(run_ignores_other_users_segment_with_matching_run_id)
{
	require_root();
	create_stale_segment();

	const char *rename_command =
		format_string("mv '%s' \"$KERNELPROF_DIR/kernelprof.1.1.0.$KERNELPROF_RUN\"",
			      list_segment_files()[0]);
	const struct result result = OK(KGMONCTL("run", "--", "sh", "-c", rename_command));

	ck_assert_int_eq(get_calls(REPORT("./gmon.kprof"), "step"), 0);
	ASSERT_CONTAINS(result.err, "ignoring another user's segment");
	ck_assert_uint_eq(count_segments(), 1);
}

TEST(run_accepts_short_lived_process_that_changed_uid)
{
	require_root();
	use_unprivileged_user(true);

	const char *tool = kgmonctl_path();
	const char *server = build_scenario_program("server.c", preloaded);

	use_unprivileged_user(false);
	OK(run_command((struct command){ .argv = LIST(tool, "run", "--", "setpriv", "--reuid=65534",
						      "--regid=65534", "--clear-groups", server),
					 .input = "fork 7\n" }));
	ck_assert_int_eq(get_calls(REPORT("./gmon.kprof"), "serve"), 7);
	ck_assert_int_eq(get_calls(read_gprof(server, "gmon.out"), "serve"), 7);
}

/* Starts private/server as UNPRIVILEGED_UID, then revokes that user's access to the directory. */
static struct process *start_server_in_private_directory(void)
{
	require_root();
	use_unprivileged_user(true);
	ck_assert_int_eq(mkdir("private", 0755), 0);
	copy_file(build_scenario_program("server.c", preloaded), "private/server");

	struct process *server = start_command(
		add_profiler(INJECT_PRELOAD, (struct command){ .argv = LIST("private/server") }));

	send_request(server, "call 3");
	use_unprivileged_user(false);
	ck_assert_int_eq(chmod("private", 0700), 0);
	return server;
}

static const char *const read_commands[] = {
	"$0 report --lines $1",
	"$0 dump $1",
	"$0 dump -o out.html $1",
	"$0 dump -o saved.kprof $1 && $0 report --lines saved.kprof",
};

TEST_EACH(root_opens_no_path_that_the_segments_owner_cannot, read_commands)
{
	struct process *server = start_server_in_private_directory();
	const char *pid = format_pid(server);
	const int inotify_fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	char events[256];

	finish_with_signal(server, SIGKILL);
	ck_assert_int_ge(inotify_add_watch(inotify_fd, "private/server", IN_ACCESS), 0);
	OK(RUN("sh", "-c", read_commands[_i], kgmonctl_path(), pid));
	ck_assert_msg(read(inotify_fd, events, sizeof events) < 0, "root read private/server");
}

TEST(root_symbolizes_file_mapped_by_other_users_process)
{
	struct process *server = start_server_in_private_directory();

	ck_assert_int_eq(unlink("private/server"), 0);
	ck_assert_int_eq(get_calls(REPORT(format_pid(server)), "serve"), 3);
	ASSERT_CONTAINS(OK(KGMONCTL("dump", "-f", "callgrind", "-o", "-", format_pid(server))).out,
			"server.c");
}
