#include "ctl/collector/daemon.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ctl/proc/process.h"
#include "lib/shm/sampling_control.h"

#define STATUS_FD 3
#define MAX_LOCK_ATTEMPTS 3000
#define LOCK_RETRY_US 1000

/* An inherited stdout would keep the caller's pipeline from reaching EOF. */
static void close_inherited_descriptors(int status_fd)
{
	const int status = fcntl(status_fd, F_DUPFD, STATUS_FD);
	const int null_fd = open("/dev/null", O_RDWR);

	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		dup2(null_fd, fd);
	dup2(status, STATUS_FD);
	closefrom(STATUS_FD + 1);
}

static int create_signalfd(void)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGHUP);
	sigaddset(&signals, KP_COLLECTOR_WAKE_SIGNAL);
	sigprocmask(SIG_SETMASK, &signals, nullptr);
	signal(SIGPIPE, SIG_IGN);
	return signalfd(-1, &signals, SFD_CLOEXEC);
}

/* Any user can lock these files, so the wait has a timeout. */
static int lock_target(pid_t pid)
{
	const int fd = open(pid ? kp_make_proc_path(pid, 0, "").text : "/proc/kallsyms", O_RDONLY);

	for (int i = 0; fd >= 0 && i < MAX_LOCK_ATTEMPTS && flock(fd, LOCK_EX | LOCK_NB); i++)
		usleep(LOCK_RETRY_US);
	return fd;
}

[[noreturn]] static void run_daemon(const struct kp_daemon_ops *ops, pid_t pid,
				    struct kp_settings settings, int status_fd)
{
	struct kp_error error = {};

	settings.segment_directory =
		realpath(settings.segment_directory, nullptr) ?: settings.segment_directory;
	close_inherited_descriptors(status_fd);

	const int signal_fd = create_signalfd();
	const int lock_fd = lock_target(pid);
	void *state = ops->start(ops->context, pid, &settings, &error);

	if (lock_fd >= 0)
		close(lock_fd);
	/* Continue even if the parent has exited, and do not pin its working directory. */
	(void)!write(STATUS_FD, &error, sizeof error);
	(void)!chdir("/");
	close(STATUS_FD);
	if (state)
		ops->run(state, signal_fd);
	_exit(KP_EXIT_DONE);
}

[[nodiscard]] static bool read_start_status(int fd, struct kp_error *error)
{
	size_t size = 0;

	/* The structure exceeds PIPE_BUF, so it may arrive in parts. */
	for (ssize_t length = 1; length > 0 && size < sizeof *error;
	     size += (size_t)KP_MAX(length, 0))
		length = TEMP_FAILURE_RETRY(read(fd, (char *)error + size, sizeof *error - size));
	if (size != sizeof *error)
		return kp_error_set(
			error,
			"the collector exited during start-up; a seccomp filter may forbid perf_event_open (SystemCallFilter=@debug allows it)");
	return error->message[0] == '\0';
}

bool kp_start_daemon(const struct kp_daemon_ops *ops, pid_t pid, const struct kp_settings *settings,
		     struct kp_error *error)
{
	int status[2];

	if (pipe2(status, O_CLOEXEC) != 0)
		return kp_error_set(error, "cannot start a collector: %m");

	const pid_t intermediate_pid = fork();
	bool started = intermediate_pid >= 0 || kp_error_set(error, "cannot start a collector: %m");

	if (intermediate_pid == 0) {
		setsid();
		if (fork() == 0)
			run_daemon(ops, pid, *settings, status[1]);
		_exit(KP_EXIT_DONE);
	}
	close(status[1]);
	if (started) {
		TEMP_FAILURE_RETRY(waitpid(intermediate_pid, nullptr, 0));
		started = read_start_status(status[0], error);
	}
	close(status[0]);
	return started;
}
