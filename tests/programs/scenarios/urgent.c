/* Programs that use SIGURG, the signal that the runtime samples with. */
#include <setjmp.h>
#include <spawn.h>
#include <stdatomic.h>

#include "tests/programs/scenario.h"

static atomic_int signal_count;
static siginfo_t received;

static void count_signal(int number)
{
	REQUIRE(number == SIGURG);
	signal_count++;
}

static void save_siginfo(int number, siginfo_t *info, void *context)
{
	REQUIRE(context);
	received = *info;
	count_signal(number);
}

static sigset_t make_sigurg_set(void)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGURG);
	return set;
}

static void change_mask(int how)
{
	const sigset_t set = make_sigurg_set();

	REQUIRE(pthread_sigmask(how, &set, NULL) == 0);
}

static bool is_blocked(void)
{
	sigset_t mask;

	REQUIRE(sigprocmask(SIG_BLOCK, NULL, &mask) == 0);
	return sigismember(&mask, SIGURG);
}

SCENARIO(receives_only_its_own_sigurg)
{
	const struct sigaction action = { .sa_sigaction = save_siginfo, .sa_flags = SA_SIGINFO };

	REQUIRE(sigaction(SIGURG, &action, NULL) == 0);
	work();
	REQUIRE(signal_count == 0);
	REQUIRE(raise(SIGURG) == 0 && signal_count == 1);
	REQUIRE(kill(getpid(), SIGURG) == 0 && signal_count == 2 && received.si_pid == getpid());
	REQUIRE(sigqueue(getpid(), SIGURG, (union sigval){ .sival_int = 42 }) == 0);
	REQUIRE(signal_count == 3 && received.si_value.sival_int == 42);
}

SCENARIO(receives_sigurg_from_its_own_timer)
{
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGURG };
	timer_t timer;

	install_signal_handler(SIGURG, count_signal, 0);
	REQUIRE(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
	timer_settime(timer, 0, &(struct itimerspec){ .it_value.tv_nsec = 10000000 }, NULL);
	work();
	REQUIRE(signal_count == 1);
}

SCENARIO(sigaction_returns_the_installed_action)
{
	struct sigaction action = { .sa_handler = count_signal, .sa_flags = SA_NODEFER };
	struct sigaction actual;

	sigaddset(&action.sa_mask, SIGUSR1);
	REQUIRE(sigaction(SIGURG, &action, &actual) == 0 && actual.sa_handler == SIG_DFL);
	REQUIRE(sigaction(SIGURG, NULL, &actual) == 0 && actual.sa_handler == count_signal);
	REQUIRE((actual.sa_flags & (SA_NODEFER | SA_SIGINFO | SA_ONSTACK | SA_RESTART)) ==
		SA_NODEFER);
	REQUIRE(sigismember(&actual.sa_mask, SIGUSR1) && !sigismember(&actual.sa_mask, SIGUSR2));
	REQUIRE(signal(SIGURG, SIG_IGN) == count_signal && signal(SIGURG, SIG_DFL) == SIG_IGN);
	REQUIRE(sigprocmask(-1, &action.sa_mask, NULL) == -1 && errno == EINVAL);
	REQUIRE(pthread_sigmask(-1, &action.sa_mask, NULL) == EINVAL);
	REQUIRE(signal(SIGKILL, SIG_IGN) == SIG_ERR && sigaction(1000, NULL, &actual) == -1);
	work();
}

SCENARIO(handles_sigurg_with_sa_resethand)
{
	install_signal_handler(SIGURG, count_signal, (int)SA_RESETHAND);
	work();
	REQUIRE(raise(SIGURG) == 0 && raise(SIGURG) == 0 && signal_count == 1);
	work();
}

/* Under -std=c99 and the like, signal() is this function. */
SCENARIO(uses_the_system_v_signal)
{
	REQUIRE(__sysv_signal(SIGURG, count_signal) == SIG_DFL);
	work();
	REQUIRE(signal_count == 0 && raise(SIGURG) == 0 && signal_count == 1);
	work();
}

static void check_mask_in_handler(int number)
{
	volatile char stack_buffer[256 << 10];
	sigset_t mask;

	for (size_t i = sizeof stack_buffer; i > 0; i -= 512)
		stack_buffer[i - 1] = 0;
	sigprocmask(SIG_BLOCK, NULL, &mask);
	REQUIRE(sigismember(&mask, SIGURG) && sigismember(&mask, SIGUSR1));
	REQUIRE(!sigismember(&mask, SIGUSR2));
	call_leaf(100);
	count_signal(number);
}

SCENARIO(handler_runs_with_the_requested_mask_and_stack)
{
	struct sigaction action = { .sa_handler = check_mask_in_handler };

	sigaddset(&action.sa_mask, SIGUSR1);
	REQUIRE(sigaction(SIGURG, &action, NULL) == 0);
	REQUIRE(raise(SIGURG) == 0 && signal_count == 1 && !is_blocked());
}

SCENARIO(blocked_signal_stays_pending)
{
	sigset_t pending;

	install_signal_handler(SIGURG, count_signal, 0);
	change_mask(SIG_BLOCK);
	work();
	raise(SIGURG);
	BURN_MS(10);
	REQUIRE(signal_count == 0 && sigpending(&pending) == 0 && sigismember(&pending, SIGURG));
	change_mask(SIG_UNBLOCK);
	REQUIRE(signal_count == 1);
	work();
}

SCENARIO(receives_sigurg_with_sigwait)
{
	const sigset_t set = make_sigurg_set();
	int number;

	change_mask(SIG_BLOCK);
	work();
	kill(getpid(), SIGURG);
	REQUIRE(sigwait(&set, &number) == 0 && number == SIGURG);
	work();
}

SCENARIO(receives_sigurg_with_sigsuspend)
{
	sigset_t none;

	sigemptyset(&none);
	install_signal_handler(SIGURG, count_signal, 0);
	change_mask(SIG_BLOCK);
	raise(SIGURG);
	REQUIRE(sigsuspend(&none) == -1 && signal_count == 1 && is_blocked());
	work();
}

static void *send_sigurg_until_stopped(void *target)
{
	while (signal_count >= 0) {
		usleep(2000);
		pthread_kill(*(pthread_t *)target, SIGURG);
	}
	return NULL;
}

/* PostgreSQL wakes its processes with SIGURG. */
SCENARIO(sigurg_interrupts_a_blocking_read)
{
	pthread_t self = pthread_self();
	int empty_pipe[2];
	char byte;

	install_signal_handler(SIGURG, count_signal, 0);

	const pthread_t waker = start_thread(send_sigurg_until_stopped, &self);

	REQUIRE(pipe(empty_pipe) == 0 && read(empty_pipe[0], &byte, 1) == -1 && errno == EINTR);
	signal_count = -1000;
	join_thread(waker);
	work();
}

SCENARIO(expects_sigurg_blocked)
{
	REQUIRE(is_blocked());
	work();
}

static void *expect_sigurg_blocked_in_thread(void *unused)
{
	expects_sigurg_blocked();
	return unused;
}

SCENARIO(threads_and_children_inherit_the_mask)
{
	change_mask(SIG_BLOCK);
	join_thread(start_thread(expect_sigurg_blocked_in_thread, NULL));
	run_in_child(expects_sigurg_blocked);
}

static bool is_pending(int number)
{
	sigset_t pending;

	REQUIRE(sigpending(&pending) == 0);
	return sigismember(&pending, number);
}

SCENARIO(is_sampled_while_sigurg_is_pending)
{
	install_signal_handler(SIGURG, count_signal, 0);
	block_all_signals();
	raise(SIGURG);
	work();
	block_all_signals();
	work();
	run_in_child(expects_sigurg_blocked);
	join_thread(start_thread(expect_sigurg_blocked_in_thread, NULL));
	REQUIRE(signal_count == 0 && is_pending(SIGURG) && !is_pending(SIGSTKFLT));
}

static void count_any_signal(int number)
{
	(void)number;
	signal_count++;
}

/* With SIGURG pending, the runtime samples with SIGSTKFLT. */
SCENARIO(receives_only_its_own_sigstkflt)
{
	sigset_t set = make_sigurg_set(), previous;

	change_mask(SIG_BLOCK);
	raise(SIGURG);
	REQUIRE(signal(SIGSTKFLT, SIG_DFL) == SIG_DFL);
	work();
	REQUIRE(signal(SIGSTKFLT, count_any_signal) == SIG_DFL);
	work();
	REQUIRE(signal_count == 0 && raise(SIGSTKFLT) == 0 && signal_count == 1);
	sigaddset(&set, SIGSTKFLT);
	REQUIRE(sigprocmask(SIG_BLOCK, &set, &previous) == 0 && !sigismember(&previous, SIGSTKFLT));
	work();
	REQUIRE(raise(SIGSTKFLT) == 0 && signal_count == 1 && is_pending(SIGSTKFLT));
	REQUIRE(sigprocmask(SIG_SETMASK, &previous, &set) == 0 && sigismember(&set, SIGSTKFLT));
	REQUIRE(signal_count == 2);
}

/* The saved real mask predates the first SIGURG, as in PostgreSQL's error recovery. */
SCENARIO(sigurg_stays_blocked_after_siglongjmp)
{
	static sigjmp_buf target;

	install_signal_handler(SIGURG, count_signal, 0);
	change_mask(SIG_BLOCK);
	if (!sigsetjmp(target, 1)) {
		raise(SIGURG);
		siglongjmp(target, 1);
	}
	work();
	REQUIRE(signal_count == 0 && is_blocked() && is_pending(SIGURG));
}

SCENARIO(expects_sigurg_blocked_and_ignored)
{
	REQUIRE(is_blocked() && signal(SIGURG, SIG_IGN) == SIG_IGN);
	work();
}

SCENARIO(expects_sigurg_pending)
{
	REQUIRE(is_pending(SIGURG) && !is_pending(SIGSTKFLT));
	expects_sigurg_blocked_and_ignored();
}

SCENARIO(expects_default_sigurg)
{
	REQUIRE(!is_blocked() && signal(SIGURG, SIG_DFL) == SIG_DFL);
	work();
}

static void block_and_ignore_sigurg(void)
{
	signal(SIGURG, SIG_IGN);
	change_mask(SIG_BLOCK);
}

SCENARIO(exec_preserves_blocked_and_ignored_sigurg)
{
	block_and_ignore_sigurg();
	REQUIRE(execlp("/nonexistent", "nonexistent", (char *)NULL) == -1 && errno == ENOENT);
	work();
	raise(SIGURG);
	work();
	exec_scenario("expects_sigurg_pending");
}

SCENARIO(posix_spawn_preserves_blocked_and_ignored_sigurg)
{
	char *argv[] = { program_invocation_name, (char[]){ "expects_sigurg_blocked_and_ignored" },
			 NULL };
	pid_t child;

	block_and_ignore_sigurg();
	raise(SIGURG);
	REQUIRE(posix_spawn(&child, "/proc/self/exe", NULL, NULL, argv, environ) == 0);
	wait_for_child(child);
	expects_sigurg_pending();
}

static void exec_with_default_sigurg(void)
{
	signal(SIGURG, SIG_DFL);
	change_mask(SIG_UNBLOCK);
	exec_scenario("expects_default_sigurg");
}

static void exec_with_inherited_sigurg(void)
{
	exec_scenario("expects_sigurg_blocked_and_ignored");
}

static void run_in_vfork_child(void (*exec)(void))
{
	const pid_t child = vfork(); // NOLINT: vfork is under test

	if (child == 0)
		exec(); // NOLINT
	wait_for_child(child);
}

SCENARIO(vfork_child_inherits_or_changes_sigurg)
{
	block_and_ignore_sigurg();
	run_in_vfork_child(exec_with_default_sigurg);
	run_in_vfork_child(exec_with_inherited_sigurg);
	expects_sigurg_blocked_and_ignored();
}

static void block_in_handler(int number)
{
	(void)number;
	change_mask(SIG_BLOCK);
}

SCENARIO(return_from_a_handler_restores_the_mask)
{
	install_signal_handler(SIGURG, count_signal, 0);
	install_signal_handler(SIGUSR1, block_in_handler, 0);
	raise(SIGUSR1);
	REQUIRE(!is_blocked() && raise(SIGURG) == 0 && signal_count == 1);
	work();
}

/* Standard signals coalesce, but a pending sampling signal must not absorb the program's SIGURG. */
SCENARIO(blocked_sigurg_is_never_lost)
{
	install_signal_handler(SIGURG, count_signal, 0);
	change_mask(SIG_BLOCK);
	for (int sent = 1; sent <= 10000; sent++) {
		raise(SIGURG);
		change_mask(SIG_UNBLOCK);
		REQUIRE(signal_count == sent);
		change_mask(SIG_BLOCK);
		SPIN(10000);
	}
	call_leaf(1);
}

OUT_OF_LINE static void *spin_until_done(void *unused)
{
	while (signal_count >= 0)
		BARRIER();
	EXPECT_TOTAL_MS(spin_until_done, get_thread_cpu_ms());
	return unused;
}

/*
 * Sends each signal right after the previous one is handled, so many coincide with a pending
 * sample.
 */
static void expect_each_signal_once(pthread_t target)
{
	const double end = read_clock_ms(CLOCK_MONOTONIC) + 500;

	for (int sent = 1; read_clock_ms(CLOCK_MONOTONIC) < end; sent++) {
		const double deadline_ms = read_clock_ms(CLOCK_MONOTONIC) + 10000;

		REQUIRE(pthread_kill(target, SIGURG) == 0);
		while (signal_count < sent)
			REQUIRE(read_clock_ms(CLOCK_MONOTONIC) < deadline_ms);
		SPIN(sent % 64 * 200);
		REQUIRE(signal_count == sent);
	}
}

static void *spin(void *unused)
{
	while (signal_count >= 0)
		BARRIER();
	return unused;
}

SCENARIO(receives_each_signal_from_another_thread_once)
{
	install_signal_handler(SIGURG, count_signal, 0);

	const pthread_t target = start_thread(spin, NULL);

	expect_each_signal_once(target);
	signal_count = -1000;
	join_thread(target);
	call_leaf(1);
}

static void *spin_and_suspend(void *unused)
{
	sigset_t none;

	sigemptyset(&none);
	while (signal_count >= 0) {
		SPIN(10000);
		sigsuspend(&none);
	}
	return unused;
}

SCENARIO(is_woken_by_each_signal_from_another_thread)
{
	install_signal_handler(SIGURG, count_signal, 0);
	change_mask(SIG_BLOCK);

	const pthread_t target = start_thread(spin_and_suspend, NULL);

	expect_each_signal_once(target);
	signal_count = -1000;
	pthread_kill(target, SIGURG);
	join_thread(target);
	call_leaf(1);
}

SCENARIO(is_signalled_by_another_thread_and_still_sampled)
{
	install_signal_handler(SIGURG, count_signal, 0);

	const pthread_t target = start_thread(spin_until_done, NULL);

	while (signal_count < 100) {
		pthread_kill(target, SIGURG);
		usleep(1000);
	}
	signal_count = -1000;
	join_thread(target);
}
