#include "ctl/proc/worker.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/audit.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pwd.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#if defined(__x86_64__)
#define NATIVE_AUDIT_ARCH AUDIT_ARCH_X86_64
#elif defined(__aarch64__)
#define NATIVE_AUDIT_ARCH AUDIT_ARCH_AARCH64
#endif

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define RETURN_ALLOW BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
#define RETURN_DENY BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM)
#define ALLOW(name) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 1), RETURN_ALLOW

static constexpr int OUTPUT_FD = STDERR_FILENO + 1;
static constexpr off_t MAX_OUTPUT_BYTES = 1 << 30;

static bool install_read_only_filter(void)
{
	/* clang-format off */
	static struct sock_filter instructions[] = {
		LOAD(arch),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, NATIVE_AUDIT_ARCH, 1, 0),
		RETURN_DENY,
		LOAD(nr),
		ALLOW(read), ALLOW(pread64), ALLOW(write), ALLOW(lseek), ALLOW(close),
		ALLOW(fstat), ALLOW(newfstatat), ALLOW(statx), ALLOW(getdents64), ALLOW(getcwd),
		ALLOW(readlinkat), ALLOW(faccessat), ALLOW(brk), ALLOW(mmap), ALLOW(mremap),
		ALLOW(munmap), ALLOW(mprotect), ALLOW(madvise), ALLOW(futex), ALLOW(getpid),
		ALLOW(clock_gettime), ALLOW(rt_sigreturn), ALLOW(sigaltstack), ALLOW(exit_group),
#ifdef SYS_readlink
		ALLOW(readlink), ALLOW(access),
#endif
		/* Not F_SETOWN, which would let it signal other processes. */
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_fcntl, 0, 5),
		LOAD(args[1]),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, F_DUPFD_CLOEXEC, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, F_GETFL, 0, 1),
		RETURN_DENY,
		RETURN_ALLOW,
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_openat, 0, 3),
		LOAD(args[2]),
		BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, O_ACCMODE | O_CREAT | O_TRUNC, 1, 0),
		RETURN_ALLOW,
		RETURN_DENY,
	};
	/* clang-format on */
	const struct sock_fprog program = { KP_COUNT_OF(instructions), instructions };

	return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

/* Returns whether the UID changed. */
static bool switch_user(struct kp_credentials credentials)
{
	const struct passwd *user = getpwuid(credentials.uid);
	const gid_t gid = credentials.gid;

	return (user ? initgroups(user->pw_name, gid) : setgroups(0, nullptr)) == 0 &&
	       setresgid(gid, gid, gid) == 0 &&
	       setresuid(credentials.uid, credentials.uid, credentials.uid) == 0;
}

static bool drop_privileges(struct kp_credentials credentials)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct no_capabilities[_LINUX_CAPABILITY_U32S_3] = {};
	const bool has_switched = switch_user(credentials);

	/* Non-dumpable, because the user must not read this copy of the parent's memory. */
	if (syscall(SYS_capset, &header, no_capabilities) != 0 || prctl(PR_SET_DUMPABLE, 0) != 0 ||
	    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0)
		return false;
	return install_read_only_filter() || has_switched;
}

static bool isolate_descriptors(int output_fd)
{
	if (dup2(output_fd, OUTPUT_FD) < 0)
		return false;
	closefrom(OUTPUT_FD + 1);

	const int null_fd = open("/dev/null", O_RDWR);

	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (dup2(null_fd, fd) < 0)
			close(fd);
	close(null_fd);
	return true;
}

static bool run_job(const struct kp_worker_job *job, int output_fd)
{
	struct kp_buffer output = {};

	if (!isolate_descriptors(output_fd))
		return false;
	job->open_files(job->context);
	return drop_privileges(job->credentials) && job->run(job->context, &output) &&
	       !output.out_of_memory &&
	       write(OUTPUT_FD, output.bytes, output.size) == (ssize_t)output.size;
}

/* The user can send the child SIGSTOP, which must not block the parent. */
static bool wait_for_success(pid_t pid)
{
	int status;

	if (TEMP_FAILURE_RETRY(waitpid(pid, &status, WUNTRACED)) != pid)
		return false;
	if (WIFSTOPPED(status)) {
		kill(pid, SIGKILL);
		TEMP_FAILURE_RETRY(waitpid(pid, nullptr, 0));
	}
	return WIFEXITED(status) && WEXITSTATUS(status) == EXIT_SUCCESS;
}

static bool read_output(int fd, struct kp_buffer *output)
{
	struct stat status;

	if (fstat(fd, &status) != 0 || status.st_size > MAX_OUTPUT_BYTES)
		return false;

	const size_t size = (size_t)status.st_size;
	uint8_t *bytes = kp_buffer_reserve(output, size + 1);

	if (!bytes || pread(fd, bytes, size, 0) != status.st_size)
		return false;
	output->size = size;
	return true;
}

/* Registered last, so that exit() in the child runs none of the parent's exit handlers. */
static void exit_immediately(void)
{
	_exit(EXIT_FAILURE);
}

bool kp_run_worker(const struct kp_worker_job *job, struct kp_buffer *output)
{
	const int output_fd = memfd_create("kernelprof-worker", MFD_CLOEXEC);
	struct sigaction saved_action;

	if (output_fd < 0)
		return false;
	/* With SIG_IGN the kernel would discard the exit status. */
	sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = SIG_DFL }, &saved_action);

	const pid_t pid = fork();

	if (pid == 0)
		_exit(atexit(exit_immediately) == 0 && run_job(job, output_fd) ? EXIT_SUCCESS
									       : EXIT_FAILURE);

	const bool has_succeeded =
		pid > 0 && wait_for_success(pid) && read_output(output_fd, output);

	sigaction(SIGCHLD, &saved_action, nullptr);
	close(output_fd);
	return has_succeeded;
}
