/* Programs that exhaust resources, lower their limits or install seccomp filters. */
#include "tests/programs/restrictions.h"
#include "tests/programs/scenario.h"

SCENARIO(runs_workload)
{
	work();
}

static void *call_in_thread(void *unused)
{
	call_leaf(100000);
	return unused;
}

SCENARIO(calls_in_threads)
{
	call_leaf(100000);
	run_threads(4, call_in_thread);
	BURN_MS(20);
}

SCENARIO(calls_in_threads_and_a_child)
{
	calls_in_threads();
	run_in_child(calls_in_threads);
}

SCENARIO(closes_every_descriptor_and_reuses_the_numbers)
{
	closefrom(3);
	for (int fd = 3; fd < 10; fd++)
		REQUIRE(open("kept", O_WRONLY | O_CREAT | O_APPEND, 0644) == fd &&
			write(fd, "x", 1) == 1);
	work();
	join_thread(start_thread(work_in_thread, NULL));
	for (int fd = 3; fd < 10; fd++)
		REQUIRE(fcntl(fd, F_GETFD) == 0);
}

static void exhaust_descriptors(void)
{
	set_limit(RLIMIT_NOFILE, 32);
	while (dup(0) >= 0)
		continue;
}

SCENARIO(exhausts_file_descriptors)
{
	exhaust_descriptors();
	work();
	join_thread(start_thread(work_in_thread, NULL));
}

#define DEFINE_CALLEE(n)                        \
	OUT_OF_LINE static void callee##n(void) \
	{                                       \
		BARRIER();                      \
	}
#define LIST_CALLEE(n) callee##n,
#define CALL_CALLEE(n) callee##n();
#define CALL_INDIRECTLY(n) callee();
HUNDRED(DEFINE_CALLEE, 1)

OUT_OF_LINE static void call_from_a_thousand_sites(void (*callee)(void)){ THOUSAND(CALL_INDIRECTLY,
										   1) }

/* Requires several megabytes of arc tables. */
SCENARIO(creates_many_arcs)
{
	static void (*const callees[])(void) = { HUNDRED(LIST_CALLEE, 1) };

	for (size_t i = 0; i < COUNT_OF(callees); i++)
		call_from_a_thousand_sites(callees[i]);
	EXPECT_CALLS(callee100, 1000);
	EXPECT_CALLS(callee199, 1000);
}

SCENARIO(creates_many_arcs_with_descriptors_exhausted)
{
	exhaust_descriptors();
	creates_many_arcs();
}

SCENARIO(sets_rlimit_fsize_to_zero)
{
	set_limit(RLIMIT_FSIZE, 0);
	work();
	creates_many_arcs();
}

SCENARIO(sets_rlimit_sigpending_and_memlock_to_zero)
{
	set_limit(RLIMIT_SIGPENDING, 0);
	set_limit(RLIMIT_MEMLOCK, 0);
	calls_in_threads_and_a_child();
}

SCENARIO(locks_its_memory)
{
	REQUIRE(mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
	work();
	call_leaf(100000);
	REQUIRE(read_proc_number("/proc/self/status", "VmRSS:") < 16384);
}

/* The kernel compares RLIMIT_MEMLOCK with the size of all mappings, resident or not. */
SCENARIO(locks_its_memory_within_the_default_limit)
{
	set_limit(RLIMIT_MEMLOCK, 8 << 20);
	locks_its_memory();
}

static void *wait_for_exit(void *unused)
{
	pause();
	return unused;
}

/* With the runtime's signal stacks, the size of all mappings exceeds the limit. */
SCENARIO(locks_its_memory_after_starting_threads)
{
	const size_t size = 256 << 10;
	char *memory = map_memory(size, PROT_READ | PROT_WRITE);
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_attr_init(&attributes);
	REQUIRE(pthread_attr_setstacksize(&attributes, 128 << 10) == 0);
	for (int i = 0; i < 24; i++)
		REQUIRE(pthread_create(&thread, &attributes, wait_for_exit, NULL) == 0);
	set_limit(RLIMIT_MEMLOCK, 8 << 20);
	REQUIRE(mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
	/* MADV_DONTNEED fails on locked pages. */
	REQUIRE(madvise(memory, size, MADV_DONTNEED) == -1);
	REQUIRE(madvise(map_memory(size, PROT_READ), size, MADV_DONTNEED) == -1);
	work();
	set_limit(RLIMIT_MEMLOCK, 1 << 20);
	REQUIRE(mlockall(MCL_CURRENT) == -1 && errno == ENOMEM);
}

SCENARIO(seccomp_denies_perf)
{
	filter_syscall(SYS_perf_event_open, DENIED);
	join_thread(start_thread(work_in_thread, NULL));
	run_in_child(work);
}

SCENARIO(seccomp_kills_on_perf)
{
	filter_syscall(SYS_perf_event_open, SECCOMP_RET_KILL_PROCESS);
	work();
	join_thread(start_thread(work_in_thread, NULL));
	run_in_child(work);
	exec_scenario("runs_workload");
}

SCENARIO(seccomp_denies_perf_and_timers)
{
	filter_syscall(SYS_perf_event_open, DENIED);
	filter_syscall(SYS_timer_create, DENIED);
	filter_syscall(SYS_memfd_create, DENIED);
	calls_in_threads_and_a_child();
}

SCENARIO(seccomp_denies_openat)
{
	filter_syscall(SYS_openat, DENIED);
	work();
	calls_in_threads();
}

/* Like OpenSSH's sandboxed child: any system call outside the allowlist is fatal. */
SCENARIO(installs_a_seccomp_allowlist)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_write, 3, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clock_gettime, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	work();
	REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
	REQUIRE(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0,
			&(struct sock_fprog){ COUNT_OF(rules), rules }) == 0);
	call_leaf(1000000);
	BURN_MS(50);
}

SCENARIO(disables_rdtsc_and_forks)
{
	int status;

	prctl(PR_SET_TSC, PR_TSC_SIGSEGV); /* x86 only. */
	call_leaf(100000);
	if (fork() == 0) {
		call_leaf(100000);
		_exit(0);
	}
	REQUIRE(wait(&status) > 0 && status == 0);
}

/* Strict mode makes even rdtsc fatal, so the program reads no clock after entering it. */
SCENARIO(enters_strict_seccomp_mode)
{
	work();
	if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) != 0)
		return; /* a filter is already installed */
	call_leaf(20000000);
	/* These arcs need more than one new page of the segment. */
	HUNDRED(CALL_CALLEE, 1)
	EXPECT_CALLS(callee199, 1);
	syscall(SYS_exit, 0);
}

/* RLIMIT_AS covers the existing mappings, so the runtime cannot map more tables. */
SCENARIO(runs_out_of_address_space)
{
	set_limit(RLIMIT_AS, (rlim_t)read_proc_number("/proc/self/status", "VmSize:") << 10);
	creates_many_arcs();
}
