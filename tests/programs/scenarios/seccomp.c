/* Programs that run under a seccomp filter, install one, or pass invalid pointers to the kernel. */
#include "tests/programs/restrictions.h"
#include "tests/programs/scenario.h"

SCENARIO(runs_workload)
{
	work();
}

static void *call_and_spin(void *unused)
{
	call_leaf(10000);
	SPIN(3000000);
	return unused;
}

/* Makes few system calls of its own, and reaches start-up, sampling, patching, threads and exit. */
SCENARIO(calls_in_two_threads)
{
	call_and_spin(NULL);
	/* pthread_join would call futex in some runs only. */
	for (const pthread_t thread = start_thread(call_and_spin, NULL);
	     pthread_tryjoin_np(thread, NULL) != 0;)
		sched_yield();
}

/* Arguments: the system call number, and the next scenario. */
SCENARIO(makes_a_syscall_fatal_and_execs)
{
	filter_syscall((unsigned)atoi(arguments[0]), SECCOMP_RET_KILL_PROCESS);
	exec_scenario(arguments[1]);
}

/* The parent blocked SIGCHLD before exec. */
SCENARIO(finds_no_child)
{
	sigset_t pending;

	REQUIRE(sigpending(&pending) == 0 && !sigismember(&pending, SIGCHLD));
	REQUIRE(waitpid(-1, NULL, WNOHANG | __WALL) == -1 && errno == ECHILD);
	REQUIRE(prctl(PR_GET_DUMPABLE) == 1);
	call_leaf(1000);
}

SCENARIO(forks_the_first_process_of_a_namespace)
{
	const pid_t child = fork();

	if (child == 0)
		_exit(getpid() != 1);
	REQUIRE(child > 0);
	wait_for_child(child);
}

#define REQUIRE_EFAULT(call) REQUIRE((call) == -1 && errno == EFAULT)

static void install_invalid_filters(void)
{
	char *const pages = map_memory(3 * 65536, PROT_READ | PROT_WRITE);
	char *const inaccessible = pages + 65536;
	const size_t page_size = (size_t)getpagesize();

	REQUIRE(mprotect(inaccessible, page_size, PROT_NONE) == 0);
	REQUIRE_EFAULT(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, inaccessible));
	REQUIRE_EFAULT(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, inaccessible - 8));
	REQUIRE(prctl(PR_SET_SECCOMP, 99, inaccessible) == -1 && errno == EINVAL);
	/* Only the middle of these instructions is inaccessible. */
	REQUIRE_EFAULT(prctl(
		PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
		&(struct sock_fprog){ BPF_MAXINSNS, (struct sock_filter *)(inaccessible - 8) }));
}

SCENARIO(passes_invalid_pointers_to_seccomp)
{
	REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
	install_invalid_filters();
	filter_syscall(SYS_acct, DENIED);
	install_invalid_filters();
	call_leaf(1000);
}

SCENARIO(passes_invalid_pointers_to_sigprocmask)
{
	sigset_t *const read_only = (sigset_t *)map_memory(65536, PROT_READ);
	sigset_t set, blocked;

	REQUIRE_EFAULT(sigprocmask(SIG_BLOCK, NULL, read_only));
	sigemptyset(&set);
	sigaddset(&set, SIGURG);
	REQUIRE(pthread_sigmask(SIG_BLOCK, &set, read_only) == EFAULT);
	/* The kernel changes the mask before it stores the old one. */
	REQUIRE(sigprocmask(SIG_UNBLOCK, &set, &blocked) == 0 && sigismember(&blocked, SIGURG));
	call_leaf(1000);
}

SCENARIO(passes_invalid_pointers_to_sigaltstack)
{
	const stack_t stack = { .ss_sp = map_stack(65536), .ss_size = 65536 };
	stack_t current;

	REQUIRE_EFAULT(sigaltstack((stack_t *)map_memory(65536, PROT_NONE), NULL));
	REQUIRE_EFAULT(sigaltstack(&stack, (stack_t *)map_memory(65536, PROT_READ)));
	REQUIRE(sigaltstack(NULL, &current) == 0 && current.ss_sp == stack.ss_sp);
	call_leaf(1000);
}
