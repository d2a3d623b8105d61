#include "ctl/run/child.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ctl/base/clock.h"

static constexpr int STATUS_CANNOT_EXECUTE = 126;
static constexpr int STATUS_NOT_FOUND = 127;
static constexpr int STATUS_SIGNAL_BASE = 128;

static sigset_t get_forwarded_signals(void)
{
	/* Job control signals the whole group. The rest are this process's faults and samples. */
	static const int excluded[] = {
		SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT, SIGBUS, SIGSEGV, SIGURG
	};
	sigset_t set;

	sigfillset(&set);
	for (size_t i = 0; i < KP_COUNT_OF(excluded); i++)
		sigdelset(&set, excluded[i]);
	return set;
}

[[noreturn]] static void exec_command(char *const *argv, int sync_fd)
{
	char byte;

	if (read(sync_fd, &byte, 1) != 1)
		_exit(STATUS_CANNOT_EXECUTE);
	execvp(argv[0], argv);

	const int error = errno;

	send(sync_fd, &error, sizeof(error), MSG_NOSIGNAL);
	_exit(error == ENOENT || error == ENOTDIR ? STATUS_NOT_FOUND : STATUS_CANNOT_EXECUTE);
}

bool kp_child_fork(struct kp_child *child, char *const *argv, struct kp_error *error)
{
	struct sigaction old_action;
	sigset_t old_mask;
	int sync_fd[2];

	*child = (struct kp_child){ .blocked_signals = get_forwarded_signals() };
	sigprocmask(SIG_BLOCK, &child->blocked_signals, &old_mask);
	/* If SIGCHLD is ignored, the kernel discards the child's exit status. */
	sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = SIG_DFL }, &old_action);
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sync_fd) != 0)
		return kp_error_set(error, "cannot start %s: %m", argv[0]);
	child->pid = fork();
	if (child->pid == 0) {
		close(sync_fd[0]);
		sigaction(SIGCHLD, &old_action, nullptr);
		sigprocmask(SIG_SETMASK, &old_mask, nullptr);
		exec_command(argv, sync_fd[1]);
	}
	close(sync_fd[1]);
	child->sync_fd = sync_fd[0];
	if (child->pid < 0)
		close(sync_fd[0]);
	return child->pid > 0 || kp_error_set(error, "cannot start %s: %m", argv[0]);
}

static void redirect_streams_to_null(void)
{
	const int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);

	if (null_fd < 0)
		return;
	dup2(null_fd, STDIN_FILENO);
	dup2(null_fd, STDOUT_FILENO);
	close(null_fd);
}

static uint64_t timeval_to_ns(struct timeval time)
{
	return (uint64_t)time.tv_sec * KP_NS_PER_SECOND + (uint64_t)time.tv_usec * 1000;
}

static bool reap_child(struct kp_child *child, int flags)
{
	struct rusage usage;
	int status;

	if (wait4(child->pid, &status, flags, &usage) != child->pid)
		return false;
	child->signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
	child->status = child->signal ? STATUS_SIGNAL_BASE + child->signal : WEXITSTATUS(status);
	child->cpu_ns = timeval_to_ns(usage.ru_utime) + timeval_to_ns(usage.ru_stime);
	return true;
}

int kp_child_exec(struct kp_child *child)
{
	int error = 0;

	send(child->sync_fd, "", 1, MSG_NOSIGNAL);
	redirect_streams_to_null();
	if (recv(child->sync_fd, &error, sizeof(error), MSG_WAITALL) == sizeof(error))
		reap_child(child, 0);
	close(child->sync_fd);
	return error;
}

static bool should_forward(const struct kp_child *child, const siginfo_t *signal)
{
	if (signal->si_code != SI_KERNEL)
		return signal->si_pid != child->pid && signal->si_pid != getpid();
	/* A terminal signals the whole foreground group, but sends SIGHUP only to the leader. */
	if (signal->si_signo == SIGHUP)
		return getsid(0) == getpid();
	return signal->si_signo != SIGINT && signal->si_signo != SIGQUIT &&
	       signal->si_signo != SIGWINCH;
}

static bool is_terminal_sigint(const siginfo_t *signal)
{
	return signal->si_signo == SIGINT && signal->si_code == SI_KERNEL;
}

bool kp_child_wait(struct kp_child *child, uint64_t timeout_ns)
{
	const struct timespec timeout = kp_ns_to_timespec(timeout_ns);
	siginfo_t signal = { 0 };

	if (sigtimedwait(&child->blocked_signals, &signal, &timeout) > 0 &&
	    signal.si_signo != SIGCHLD && should_forward(child, &signal)) {
		if (signal.si_code == SI_QUEUE)
			sigqueue(child->pid, signal.si_signo, signal.si_value);
		else
			kill(child->pid, signal.si_signo);
	}
	child->got_terminal_sigint |= is_terminal_sigint(&signal);
	return reap_child(child, WNOHANG);
}

void kp_child_propagate_sigint(const struct kp_child *child)
{
	siginfo_t pending = { 0 };
	sigset_t interrupt;

	sigemptyset(&interrupt);
	sigaddset(&interrupt, SIGINT);
	sigtimedwait(&interrupt, &pending, &(struct timespec){ 0 });
	if (child->signal != SIGINT ||
	    !(child->got_terminal_sigint || is_terminal_sigint(&pending)))
		return;
	raise(SIGINT);
	sigprocmask(SIG_UNBLOCK, &interrupt, nullptr);
}
