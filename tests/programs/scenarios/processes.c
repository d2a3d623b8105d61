/* Process creation, and changes to process attributes. */
#include <dirent.h>
#include <grp.h>
#include <sched.h>
#include <spawn.h>
#include <stdatomic.h>
#include <sys/stat.h>

#include "tests/programs/scenario.h"

#define CLONE_STACK_BYTES (256 << 10)

SCENARIO(runs_workload)
{
	work();
}

OUT_OF_LINE static void only_in_parent(void)
{
	EXPECT_CALLS(only_in_parent, 1);
}

SCENARIO(forks_workers)
{
	only_in_parent();
	run_in_child(work);
	run_in_child(work);
}

static void fork_recursively(void)
{
	static int depth;

	call_leaf(1000);
	if (++depth < 6)
		run_in_child(fork_recursively);
	call_leaf(1);
}

SCENARIO(forks_a_chain)
{
	fork_recursively();
}

static void call_leaf_briefly(void)
{
	call_leaf(7);
}

SCENARIO(forks_many_short_children)
{
	for (int i = 0; i < 100; i++)
		run_in_child(call_leaf_briefly);
}

/* kgmonctl finds a process's segments by the start time in their names. */
static void check_segment_start_time(void)
{
	char line[1024];
	char expected[64];
	bool is_mapped = false;
	FILE *file = fopen("/proc/self/stat", "r");

	REQUIRE(file && fgets(line, sizeof line, file) && fclose(file) == 0);

	char *field = strrchr(line, ')');

	for (int number = 2; number < 22 && field; number++)
		field = strchr(field + 1, ' ');
	REQUIRE(field);
	snprintf(expected, sizeof expected, "/kernelprof.%d.%llu.", getpid(),
		 strtoull(field, NULL, 10));
	file = fopen("/proc/self/maps", "r");
	REQUIRE(file);
	while (fgets(line, sizeof line, file))
		is_mapped |= strstr(line, expected) != NULL;
	REQUIRE(fclose(file) == 0 && is_mapped);
}

SCENARIO(child_segment_names_contain_the_start_time)
{
	for (int i = 0; i < 200; i++)
		run_in_child(check_segment_start_time);
	call_leaf(1);
}

static atomic_bool should_stop;

static void *call_until_stopped(void *unused)
{
	long count = 0;

	for (; !should_stop; count++)
		leaf();
	EXPECT_CALLS(leaf, count);
	return unused;
}

static void *fork_children(void *unused)
{
	for (int i = 0; i < 10; i++)
		run_in_child(call_leaf_briefly);
	run_in_child(work);
	return unused;
}

SCENARIO(forks_from_a_thread_while_others_call)
{
	const pthread_t caller = start_thread(call_until_stopped, NULL);

	run_threads(2, fork_children);
	should_stop = true;
	join_thread(caller);
}

static void work_in_new_thread(void)
{
	join_thread(start_thread(work_in_thread, NULL));
}

SCENARIO(starts_threads_in_a_child)
{
	work_in_new_thread();
	run_in_child(work_in_new_thread);
}

SCENARIO(calls_in_fork_handlers)
{
	REQUIRE(pthread_atfork(call_leaf_briefly, call_leaf_briefly, call_leaf_briefly) == 0);
	run_in_child(call_leaf_briefly);
}

static void fork_in_handler(int number)
{
	(void)number;
	run_in_child(call_leaf_briefly);
	should_stop = true;
}

SCENARIO(forks_in_a_signal_handler)
{
	install_signal_handler(SIGALRM, fork_in_handler, 0);
	ualarm(5000, 0);
	call_until_stopped(NULL);
}

/*
 * No atfork handler runs in `child`. Both processes concurrently call a site that was already hot.
 */
static void call_leaf_in_parent_and_child(pid_t child)
{
	call_leaf(300000);
	if (child == 0)
		_exit(0);
	wait_for_child(child);
}

SCENARIO(forks_without_atfork_handlers)
{
	call_leaf(100000);
	call_leaf_in_parent_and_child(_Fork());
}

SCENARIO(forks_by_system_call)
{
	call_leaf(100000);
	call_leaf_in_parent_and_child((pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0));
}

static int run_clone_child(void *unused)
{
	(void)unused;
	call_leaf(500);
	return 0;
}

static void clone_and_wait(int flags)
{
	call_leaf(100);
	wait_for_child(clone(run_clone_child, map_stack(CLONE_STACK_BYTES) + CLONE_STACK_BYTES,
			     flags, NULL));
	work();
}

SCENARIO(clones_with_private_memory)
{
	clone_and_wait(SIGCHLD);
}

SCENARIO(clones_with_shared_memory)
{
	clone_and_wait(CLONE_VM | CLONE_VFORK | SIGCHLD);
}

/* Like CPython's subprocess, the child resets its signals while it shares the parent's memory. */
OUT_OF_LINE static void reset_signals_and_exec(void)
{
	sigset_t none;

	for (int number = 1; number < SIGRTMIN; number++)
		signal(number, SIG_DFL);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	exec_scenario("runs_workload");
}

static void record_signal(int number)
{
	(void)number;
	should_stop = true;
}

SCENARIO(vfork_preserves_the_parent_signal_state)
{
	sigset_t none, mask;

	install_signal_handler(SIGURG, record_signal, 0);
	block_all_signals();

	const pid_t child = vfork(); // NOLINT: vfork is under test

	if (child == 0)
		reset_signals_and_exec(); // NOLINT
	wait_for_child(child);
	work();
	sigemptyset(&none);
	REQUIRE(sigprocmask(SIG_SETMASK, &none, &mask) == 0 && sigismember(&mask, SIGURG));
	REQUIRE(!should_stop && raise(SIGURG) == 0 && should_stop);
}

SCENARIO(spawns)
{
	char *argv[] = { program_invocation_name, "runs_workload", NULL };
	pid_t child;

	REQUIRE(posix_spawn(&child, argv[0], NULL, NULL, argv, environ) == 0);
	wait_for_child(child);
	REQUIRE(system("exit 3") == 3 << 8);
	work();
}

/* The parent waits for EOF on a pipe whose write end the daemon holds until it exits. */
SCENARIO(daemonises)
{
	int exit_pipe[2];
	char byte;

	REQUIRE(pipe(exit_pipe) == 0);
	only_in_parent();
	if (fork() == 0) {
		REQUIRE(daemon(0, 1) == 0);
		umask(0);
		work();
		exit(0);
	}
	close(exit_pipe[1]);
	REQUIRE(read(exit_pipe[0], &byte, 1) == 0);
}

SCENARIO(changes_directory)
{
	REQUIRE(mkdir("elsewhere", 0777) == 0 && chdir("elsewhere") == 0);
	work();
	run_in_child(work);
}

/* As nginx and PostgreSQL do to set their titles. */
SCENARIO(overwrites_its_environment)
{
	for (char **variable = environ; *variable; variable++)
		memset(*variable, 'x', strlen(*variable));
	memset(program_invocation_name, 'x', strlen(program_invocation_name));
	clearenv();
	work();
	run_in_child(work);
}

static void enter_chroot(void)
{
	REQUIRE(mkdir("jail", 0755) == 0 && chroot("jail") == 0 && chdir("/") == 0);
}

SCENARIO(changes_root)
{
	enter_chroot();
	work();
	work_in_new_thread();
}

OUT_OF_LINE static void only_in_child(void)
{
	for (int i = 0; i < 100000; i++)
		leaf();
}

/* The child cannot access the segment directory, and must not write to its parent's segment. */
SCENARIO(forks_in_a_chroot)
{
	call_leaf(100000);
	enter_chroot();
	run_in_child(only_in_child);
	EXPECT_CALLS(only_in_child, 0);
}

SCENARIO(drops_privileges)
{
	work();
	REQUIRE(setgroups(0, NULL) == 0 && setgid(65534) == 0 && setuid(65534) == 0);
	work_in_new_thread();
	run_in_child(work);
}

static int count_entries(const char *directory)
{
	struct dirent **entries;

	return scandir(directory, &entries, NULL, NULL) - 2;
}

SCENARIO(has_no_extra_thread_child_or_descriptor)
{
	work();
	call_leaf(100000);
	REQUIRE(count_entries("/proc/self/task") == 1);
	REQUIRE(count_entries("/proc/self/fd") == 4); /* including scandir's descriptor */
	REQUIRE(waitpid(-1, NULL, WNOHANG | __WALL) == -1 && errno == ECHILD);
}

/* Each of these grandchildren is PID 1. */
static void fork_into_a_pid_namespace(void)
{
	/* If unshare fails, the grandchild stays in the current PID namespace. */
	unshare(CLONE_NEWPID);
	run_in_child(call_leaf_briefly);
}

SCENARIO(forks_into_new_pid_namespaces)
{
	for (int i = 0; i < 3; i++)
		run_in_child(fork_into_a_pid_namespace);
}

static void require_no_extra_descriptor(void)
{
	REQUIRE(count_entries("/proc/self/fd") == 4);
	_exit(0);
}

static void *burn_briefly(void *unused)
{
	BURN_MS(5);
	return unused;
}

static void *start_threads_until_stopped(void *unused)
{
	while (!should_stop)
		run_threads(2, burn_briefly);
	return unused;
}

/* The runtime opens a temporary descriptor at each new thread's first tick. */
SCENARIO(children_inherit_no_descriptor)
{
	const pthread_t starter = start_thread(start_threads_until_stopped, NULL);

	for (int i = 0; i < 300; i++)
		run_in_child(require_no_extra_descriptor);
	should_stop = true;
	join_thread(starter);
	call_leaf(1);
}

/* A program may dup2 onto any descriptor number that it has not opened. */
SCENARIO(dup2_target_descriptor_stays_open)
{
	const pthread_t starter = start_thread(start_threads_until_stopped, NULL);

	for (const double deadline_ms = get_thread_cpu_ms() + 200;
	     get_thread_cpu_ms() < deadline_ms;) {
		REQUIRE(dup2(1, 3) == 3);
		SPIN(2000);
		REQUIRE(close(3) == 0);
	}
	should_stop = true;
	join_thread(starter);
	call_leaf(1);
}
