#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "tests/support/harness.h"

/* The output read from a pipe so far. */
struct capture {
	int fd;
	FILE *stream;
	char *bytes;
	size_t size;
};

struct process {
	const char *command_line;
	pid_t pid;
	int input;
	int pidfd; /* readable once the process has exited */
	struct capture out;
	struct capture err;
	size_t read_offset; /* bytes of `out` consumed by read_line() */
	double start_seconds;
};

static void apply_environment(const char *const *changes)
{
	for (; changes && *changes; changes++)
		putenv(strdup(*changes));
}

static bool drop_privileges(void)
{
	return setgroups(0, nullptr) == 0 && setgid(UNPRIVILEGED_UID) == 0 &&
	       setuid(UNPRIVILEGED_UID) == 0;
}

[[noreturn]] static void exec_command(const struct command *command, const int streams[3],
				      bool as_user)
{
	for (int fd = 0; fd < 3; fd++)
		dup2(streams[fd], fd);
	/* A shell starts background jobs with some of these ignored, and that is inherited. */
	for (int number = 1; number < SIGRTMIN; number++)
		signal(number, SIG_DFL);
	apply_environment(command->env);
	if ((!command->directory || chdir(command->directory) == 0) &&
	    (!as_user || drop_privileges())) {
		if (command->prepare)
			command->prepare();
		closefrom(3);
		execvp(command->argv[0], (char *const *)command->argv);
	}
	perror(command->argv[0]);
	_exit(127);
}

static void open_capture(struct capture *capture, int fd)
{
	capture->fd = fd;
	capture->stream = open_memstream(&capture->bytes, &capture->size);
	ck_assert(capture->stream && fflush(capture->stream) == 0);
	fcntl(fd, F_SETFL, O_NONBLOCK);
}

static void drain_capture(struct capture *capture)
{
	char block[1 << 16];
	ssize_t count = -1;

	while (capture->fd >= 0 && (count = read(capture->fd, block, sizeof block)) > 0)
		fwrite(block, 1, (size_t)count, capture->stream);
	fflush(capture->stream);
	if (count == 0) {
		close(capture->fd);
		capture->fd = -1;
	}
}

/* Polls for output, for `write_fd` to be writable, or for exit. Returns false after exit. */
static bool poll_process(struct process *process, int write_fd)
{
	struct pollfd poll_fds[] = { { process->pidfd, POLLIN, 0 },
				     { process->out.fd, POLLIN, 0 },
				     { process->err.fd, POLLIN, 0 },
				     { write_fd, POLLOUT, 0 } };

	poll(poll_fds, KP_COUNT_OF(poll_fds), -1);
	drain_capture(&process->out);
	drain_capture(&process->err);
	return !poll_fds[0].revents;
}

static void send_text(struct process *process, const char *text)
{
	for (size_t remaining = strlen(text);
	     remaining > 0 && poll_process(process, process->input);) {
		const ssize_t count = write(process->input, text, remaining);

		if (count > 0) {
			text += count;
			remaining -= (size_t)count;
		}
	}
}

static const char *join_argv(const char *const *argv)
{
	const char *line = argv[0];

	while (*++argv)
		line = format_string("%s %s", line, *argv);
	return line;
}

static struct process *spawn_process(const struct command *command, bool as_user)
{
	struct process *process = calloc(1, sizeof *process);
	int in[2], out[2], err[2];

	ck_assert(process && !pipe2(in, O_CLOEXEC) && !pipe2(out, O_CLOEXEC) &&
		  !pipe2(err, O_CLOEXEC));
	process->command_line = join_argv(command->argv);
	process->start_seconds = read_monotonic_seconds();
	process->pid = fork();
	if (process->pid == 0)
		exec_command(command, (const int[]){ in[0], out[1], err[1] }, as_user);
	process->pidfd = (int)syscall(SYS_pidfd_open, process->pid, 0);
	ck_assert_msg(process->pidfd >= 0, "cannot start %s: %m", process->command_line);
	close(in[0]);
	close(out[1]);
	close(err[1]);
	process->input = in[1];
	fcntl(process->input, F_SETFL, O_NONBLOCK);
	open_capture(&process->out, out[0]);
	open_capture(&process->err, err[0]);
	if (command->input)
		send_text(process, command->input);
	return process;
}

struct process *start_command(struct command command)
{
	if (getenv("KP_TEST_COLLECT"))
		skip("only collecting programs");
	return spawn_process(&command, is_using_unprivileged_user());
}

struct result run_command(struct command command)
{
	return finish_process(start_command(command));
}

struct result run_build_step(const char *shell_line)
{
	return finish_process(
		spawn_process(&(struct command){ .argv = LIST("sh", "-c", shell_line) }, false));
}

pid_t get_pid(const struct process *process)
{
	return process->pid;
}

const char *format_pid(const struct process *process)
{
	return format_string("%d", process->pid);
}

void send_line(struct process *process, const char *line)
{
	send_text(process, format_string("%s\n", line));
}

char *read_line(struct process *process)
{
	for (bool running = true;; running = poll_process(process, -1)) {
		const char *start = process->out.bytes + process->read_offset;
		const char *end = memchr(start, '\n', process->out.size - process->read_offset);

		if (end) {
			process->read_offset += (size_t)(end - start) + 1;
			return strndup(start, (size_t)(end - start));
		}
		if (!running)
			ck_abort_msg("`%s` exited with status %d before its next line:\n%.3000s",
				     process->command_line, finish_process(process).status,
				     process->err.bytes);
	}
}

char *send_request(struct process *process, const char *line)
{
	send_line(process, line);
	return read_line(process);
}

const char *read_stderr(struct process *process)
{
	drain_capture(&process->err);
	return strdup(process->err.bytes);
}

static double timeval_to_seconds(struct timeval time)
{
	return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

static struct result wait_for_exit(struct process *process)
{
	struct result result = { .command_line = process->command_line, .pid = process->pid };
	int status;

	while (poll_process(process, -1))
		continue;
	ck_assert(wait4(process->pid, &status, 0, &result.usage) == process->pid);
	close(process->pidfd);
	close(process->out.fd);
	close(process->err.fd);
	result.wall_seconds = read_monotonic_seconds() - process->start_seconds;
	result.cpu_seconds = timeval_to_seconds(result.usage.ru_utime) +
			     timeval_to_seconds(result.usage.ru_stime);
	result.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
	result.status = result.signal ? 128 + result.signal : WEXITSTATUS(status);
	result.out = process->out.bytes + process->read_offset;
	result.out_size = process->out.size - process->read_offset;
	result.err = process->err.bytes;
	return result;
}

struct result finish_process(struct process *process)
{
	close(process->input);
	return wait_for_exit(process);
}

struct result finish_with_signal(struct process *process, int signal)
{
	ck_assert(kill(process->pid, signal) == 0);

	const struct result result = wait_for_exit(process);

	close(process->input);
	return result;
}

struct result check_status(struct result result, int status, const char *file, int line)
{
	if (result.status != status)
		_ck_assert_failed(file, line, "",
				  "`%.1000s` exited with status %d, expected %d\n%.1000s%.3000s",
				  result.command_line, result.status, status, result.out,
				  result.err);
	return result;
}
