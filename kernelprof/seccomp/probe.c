#include "kernelprof/seccomp/probe.h"

#include <linux/perf_event.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "kernelprof/support/helper_task.h"
#include "kernelprof/support/real_functions.h"
#include "lib/base/syscall.h"

/* How many probes disable core dumps, and how many it takes to know how to reap a child. */
#define CORE_PROBE_COUNT 2
#define REAP_PROBE_COUNT 4

#define READ_WRITE (PROT_READ | PROT_WRITE)
#define CLOCK_THREAD_TICKS (-4)
#define MADVISE_POPULATE_WRITE 23
#define MADVISE_GUARD_INSTALL 102
/* The kernel rejects this pair, so no thread starts. */
#define INVALID_CLONE_FLAGS (CLONE_PIDFD | CLONE_DETACHED)

/*
 * Each call has no effect outside the child: its descriptor is -1, its path nullptr or its length
 * 0. The arguments that filters commonly test are those that the runtime passes.
 */
static const struct probe {
	int number;
	int arguments[6];
	int selector; /* index of the argument that distinguishes a call's variants, or 0 */
} probes[] = {
	/* Each child first disables core dumps, by limit and by flag, since either may be fatal. */
	{ .number = SYS_prlimit64 },
	{ .number = SYS_prctl, { PR_SET_DUMPABLE, 0 } },
	/* The probe itself uses these. */
	{ .number = SYS_wait4, { -1, 0, WNOHANG } },
	{ .number = SYS_waitid, { P_ALL, 0, 0, WNOHANG | WEXITED } },
	{ .number = SYS_rt_sigprocmask, { SIG_BLOCK, 0, 0, 8 } },
	{ .number = SYS_getpid },
	{ .number = SYS_tgkill },
	{ .number = SYS_rt_sigaction, { SIGURG, 0, 0, 8 } },
	{ .number = SYS_rt_sigreturn },

	{ .number = SYS_clock_getres, { CLOCK_MONOTONIC_COARSE } },
	{ .number = SYS_clock_gettime, { CLOCK_THREAD_CPUTIME_ID } },
	{ .number = SYS_clock_gettime, { CLOCK_MONOTONIC } },
	{ .number = SYS_clock_gettime, { CLOCK_BOOTTIME } },
	{ .number = SYS_clone, { KP_HELPER_CLONE_FLAGS | INVALID_CLONE_FLAGS } },
	{ .number = SYS_close, { -1 } },
	{ .number = SYS_close_range, { 1, 0 } },
	{ .number = SYS_faccessat, { AT_FDCWD } },
	{ .number = SYS_fchmod, { -1 } },
	{ .number = SYS_fcntl, { -1, F_DUPFD_CLOEXEC }, 1 },
	{ .number = SYS_fcntl, { -1, F_OFD_GETLK }, 1 },
	{ .number = SYS_fcntl, { -1, F_OFD_SETLK }, 1 },
	{ .number = SYS_fcntl, { -1, F_SETFL }, 1 },
	{ .number = SYS_fcntl, { -1, F_SETOWN_EX }, 1 },
	{ .number = SYS_fcntl, { -1, F_SETSIG }, 1 },
	{ .number = SYS_fdatasync, { -1 } },
	{ .number = SYS_fstat, { -1 } },
	{ .number = SYS_fsync, { -1 } },
	{ .number = SYS_ftruncate, { -1 } },
	{ .number = SYS_futex, { 0, FUTEX_WAKE_OP_PRIVATE } },
	{ .number = SYS_getcpu },
	{ .number = SYS_getcwd },
	{ .number = SYS_getdents64, { -1 } },
	{ .number = SYS_geteuid },
	{ .number = SYS_getppid },
	{ .number = SYS_gettid },
	{ .number = SYS_ioctl, { -1, PERF_EVENT_IOC_ENABLE } },
	{ .number = SYS_kill },
	{ .number = SYS_linkat, { AT_FDCWD, 0, AT_FDCWD } },
	{ .number = SYS_madvise, { 0, 0, MADV_REMOVE }, 2 },
	{ .number = SYS_madvise, { 0, 0, MADV_WIPEONFORK }, 2 },
	{ .number = SYS_madvise, { 0, 0, MADVISE_GUARD_INSTALL }, 2 },
	{ .number = SYS_madvise, { 0, 0, MADVISE_POPULATE_WRITE }, 2 },
	{ .number = SYS_mkdirat, { AT_FDCWD } },
	{ .number = SYS_mlock2 },
	{ .number = SYS_mlockall },
	{ .number = SYS_mmap, { 0, 0, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1 }, 3 },
	{ .number = SYS_mmap, { 0, 0, READ_WRITE, MAP_SHARED, -1 }, 3 },
	{ .number = SYS_mprotect, { 0, 0, PROT_NONE }, 2 },
	{ .number = SYS_mprotect, { 0, 0, PROT_READ | PROT_EXEC }, 2 },
	{ .number = SYS_mprotect, { 0, 0, READ_WRITE | PROT_EXEC }, 2 },
	{ .number = SYS_mremap, { 0, 0, 0, MREMAP_MAYMOVE } },
	{ .number = SYS_munlock },
	{ .number = SYS_munmap },
	{ .number = SYS_nanosleep },
	{ .number = SYS_newfstatat, { AT_FDCWD } },
	{ .number = SYS_openat, { AT_FDCWD, 0, O_RDONLY | O_CLOEXEC | O_NOCTTY }, 2 },
	{ .number = SYS_openat, { AT_FDCWD, 0, O_RDWR | O_CREAT | O_CLOEXEC }, 2 },
	{ .number = SYS_perf_event_open, { 0, 0, -1, -1, PERF_FLAG_FD_CLOEXEC } },
	{ .number = SYS_ppoll, { 0, 1 } },
	{ .number = SYS_prctl, { PR_GET_NAME } },
	{ .number = SYS_prctl, { PR_GET_SECCOMP } },
	{ .number = SYS_pread64, { -1 } },
	{ .number = SYS_read, { -1 } },
	{ .number = SYS_readlinkat, { AT_FDCWD } },
	{ .number = SYS_renameat, { AT_FDCWD, 0, AT_FDCWD } },
	{ .number = SYS_renameat2, { AT_FDCWD, 0, AT_FDCWD } },
	{ .number = SYS_rt_sigprocmask, { -1, 0, 0, 8 } },
	{ .number = SYS_rt_sigqueueinfo },
	{ .number = SYS_rt_sigtimedwait },
	{ .number = SYS_rt_tgsigqueueinfo },
	{ .number = SYS_sendfile, { -1, -1 } },
	{ .number = SYS_sigaltstack },
	{ .number = SYS_statfs },
	{ .number = SYS_timer_create, { CLOCK_THREAD_TICKS } },
	{ .number = SYS_timer_delete, { -1 } },
	{ .number = SYS_timer_settime, { -1 } },
	{ .number = SYS_uname },
	{ .number = SYS_unlinkat, { AT_FDCWD } },
	{ .number = SYS_write, { -1 } },
	/* Last, as it ends the child. */
	{ .number = SYS_exit },
};

static bool is_fatal[KP_COUNT_OF(probes)];
static bool has_fatal_calls;

bool kp_has_fatal_calls(void)
{
	return has_fatal_calls;
}

bool kp_is_probed_call(long number)
{
	for (size_t i = 0; i < KP_COUNT_OF(probes); i++)
		if (probes[i].number == number)
			return true;
	return false;
}

bool kp_is_fatal_call(long number, const long arguments[6])
{
	bool has_fatal_variant = false;

	if (!has_fatal_calls)
		return false;
	for (size_t i = 0; i < KP_COUNT_OF(probes); i++) {
		const int selector = probes[i].selector;

		if (probes[i].number != number)
			continue;
		if (selector && probes[i].arguments[selector] == (int)arguments[selector])
			return is_fatal[i];
		has_fatal_variant |= is_fatal[i];
	}
	return has_fatal_variant || !kp_is_probed_call(number);
}

static bool is_fatal_number(long number)
{
	return kp_is_fatal_call(number, (const long[6]){});
}

static void ignore_signal(int)
{
}

/* rt_sigreturn needs a signal frame, so the child sends itself a signal. */
static void return_from_signal_handler(void)
{
	const uint64_t others = ~(1ULL << (SIGURG - 1));

	if (is_fatal_number(SYS_rt_sigaction) || is_fatal_number(SYS_rt_sigprocmask) ||
	    is_fatal_number(SYS_getpid) || is_fatal_number(SYS_tgkill))
		return;
	const long pid = kp_syscall(getpid);

	__sigaction(SIGURG, &(struct sigaction){ .sa_handler = ignore_signal }, nullptr);
	kp_syscall(rt_sigprocmask, SIG_SETMASK, &others, 0, sizeof others);
	kp_syscall(tgkill, pid, pid, SIGURG);
}

static void run_probe(const struct probe *probe)
{
	const int *arguments = probe->arguments;

	if (probe->number == SYS_rt_sigreturn)
		return_from_signal_handler();
	else if (probe->number == SYS_prlimit64) /* The limit 1 also stops a dump to a pipe. */
		kp_syscall(prlimit64, 0, RLIMIT_CORE, (&(struct rlimit){ 1, 1 }), 0);
	else
		kp_raw_syscall(probe->number, arguments[0], arguments[1], arguments[2],
			       arguments[3], arguments[4], arguments[5]);
}

/* `next` is shared with the parent, and stays at the call that ends the child. */
[[noreturn]] static void run_child(volatile size_t *next)
{
	for (size_t i = 0; i < KP_MIN(*next, CORE_PROBE_COUNT); i++)
		if (!is_fatal[i])
			run_probe(&probes[i]);
	for (;; *next += 1)
		run_probe(&probes[*next]);
}

/* Returns false if the child was killed. If both calls are fatal it remains a zombie. */
static bool reap_child(long pid)
{
	siginfo_t info = { .si_code = CLD_EXITED };
	int status = 0;

	if (!is_fatal_number(SYS_wait4))
		while (kp_syscall(wait4, pid, &status, __WALL, 0) == -EINTR)
			continue;
	else if (!is_fatal_number(SYS_waitid))
		while (kp_syscall(waitid, P_PID, pid, &info, WEXITED | __WALL, 0) == -EINTR)
			continue;
	return status == 0 && info.si_code == CLD_EXITED;
}

/*
 * After unshare(CLONE_NEWPID) the first child is init, and its exit closes the namespace. Until
 * then older kernels give ENOENT for pid_for_children.
 */
static bool may_child_be_init(void)
{
	struct stat self = {}, children = {};

	if (kp_syscall(newfstatat, AT_FDCWD, "/proc/self/ns/pid", &self, 0) < 0)
		return false;
	kp_syscall(newfstatat, AT_FDCWD, "/proc/self/ns/pid_for_children", &children, 0);
	return children.st_ino != self.st_ino;
}

static int run_probes(volatile size_t *next)
{
	constexpr size_t last = KP_COUNT_OF(probes) - 1;
	/* Children that died before wait4 and waitid were both probed, and the latest. */
	long unreaped[REAP_PROBE_COUNT + 1];
	size_t unreaped_count = 0;

	for (; *next <= last; *next += 1) {
		const long pid = kp_syscall(clone, KP_PROBE_CLONE_FLAGS);

		if (pid == 0)
			run_child(next);
		if (pid < 0)
			return (int)pid;
		unreaped[unreaped_count++] = pid;
		if (*next < last)
			is_fatal[*next] = has_fatal_calls = true;
		if (*next < REAP_PROBE_COUNT)
			continue;
		if (!reap_child(unreaped[--unreaped_count]))
			is_fatal[*next] = has_fatal_calls = true;
		while (unreaped_count > 0)
			reap_child(unreaped[--unreaped_count]);
	}
	return 0;
}

int kp_probe_seccomp_filters(void)
{
	if (may_child_be_init())
		return -EBUSY;
	const long next =
		kp_syscall(mmap, 0, sizeof(size_t), READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (next < 0)
		return (int)next;
	const int error = run_probes((volatile size_t *)next);

	kp_syscall(munmap, next, sizeof(size_t));
	return error;
}
