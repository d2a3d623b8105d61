/* The program's signal handlers, masks, timers and blocking calls. See urgent.c for SIGURG. */
#include <poll.h>
#include <setjmp.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>

#include "tests/programs/scenario.h"

static atomic_long signal_count;
static atomic_bool finished;

static void count_signal(int number)
{
	(void)number;
	signal_count++;
}

static void *work_and_finish(void *unused)
{
	work();
	finished = true;
	return unused;
}

static void call_blocking_syscalls(void)
{
	const struct timespec timeout = { 0, 100000 };
	const int epoll = epoll_create1(0);
	struct epoll_event event;
	sigset_t none;

	sigemptyset(&none);
	REQUIRE(poll(NULL, 0, 1) == 0);
	REQUIRE(nanosleep(&timeout, NULL) == 0);
	REQUIRE(ppoll(NULL, 0, &timeout, &none) == 0);
	REQUIRE(pselect(0, NULL, NULL, NULL, &timeout, &none) == 0);
	REQUIRE(epoll_pwait(epoll, &event, 1, 1, &none) == 0);
	close(epoll);
}

SCENARIO(waits_while_another_thread_computes)
{
	const pthread_t worker = start_thread(work_and_finish, NULL);

	while (!finished)
		call_blocking_syscalls();
	join_thread(worker);
}

SCENARIO(alternates_computing_and_waiting)
{
	for (int i = 0; i < 40; i++) {
		step();
		call_blocking_syscalls();
	}
	EXPECT_CALLS(step, 40);
}

/* As in an event loop, signals are blocked except during the wait. */
SCENARIO(unblocks_signals_only_to_wait)
{
	block_all_signals();
	alternates_computing_and_waiting();
}

static void work_in_handler(int number)
{
	(void)number;
	work();
}

SCENARIO(runs_in_a_handler_that_blocks_all_signals)
{
	struct sigaction action = { .sa_handler = work_in_handler };

	sigfillset(&action.sa_mask);
	REQUIRE(sigaction(SIGUSR1, &action, NULL) == 0);
	raise(SIGUSR1);
}

static void *work_and_send_sigterm(void *unused)
{
	work();
	kill(getpid(), SIGTERM);
	return unused;
}

SCENARIO(one_thread_waits_for_every_signal)
{
	sigset_t all;
	int number;

	block_all_signals();

	const pthread_t worker = start_thread(work_and_send_sigterm, NULL);

	sigfillset(&all);
	work();
	REQUIRE(sigwait(&all, &number) == 0 && number == SIGTERM);
	join_thread(worker);
}

SCENARIO(finds_no_signal_pending)
{
	struct signalfd_siginfo received;
	sigset_t set;

	block_all_signals();
	sigfillset(&set);

	const int fd = signalfd(-1, &set, SFD_NONBLOCK);

	work();
	for (int i = 0; i < 30000; i++) {
		REQUIRE(read(fd, &received, sizeof received) == -1 && errno == EAGAIN);
		REQUIRE(sigtimedwait(&set, NULL, &(struct timespec){ 0 }) == -1 && errno == EAGAIN);
	}
	REQUIRE(sigpending(&set) == 0 && sigisemptyset(&set));
}

SCENARIO(resets_every_signal)
{
	for (int number = 1; number < NSIG; number++)
		signal(number, SIG_DFL);
	work();
}

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
SCENARIO(uses_legacy_signal_functions)
{
	REQUIRE(sigignore(SIGURG) == 0 && sysv_signal(SIGURG, SIG_DFL) == SIG_IGN);
	REQUIRE(sigset(SIGURG, SIG_HOLD) == SIG_DFL && sigset(SIGURG, count_signal) == SIG_HOLD);
	REQUIRE(sigblock(~0) == 0);
	work();
	REQUIRE(raise(SIGURG) == 0 && signal_count == 0);
	REQUIRE(sigsetmask(0) & 1 << (SIGURG - 1) && signal_count == 1);
}
#pragma GCC diagnostic pop

SCENARIO(ignores_every_signal)
{
	for (int number = 1; number < NSIG; number++)
		signal(number, SIG_IGN);
	work();
}

SCENARIO(handles_every_signal_and_gets_none)
{
	for (int number = 1; number < NSIG; number++)
		signal(number, count_signal);
	work();
	REQUIRE(signal_count == 0);
}

SCENARIO(runs_its_own_profiling_timer)
{
	struct itimerval inherited;

	REQUIRE(getitimer(ITIMER_PROF, &inherited) == 0 && !timerisset(&inherited.it_value));
	install_signal_handler(SIGPROF, count_signal, 0);
	set_interval_timer(ITIMER_PROF, 20000);
	while (signal_count < 4)
		work();
	REQUIRE(signal_count <= 12);
}

static void call_in_handler(int number)
{
	(void)number;
	for (int i = 0; i < 10; i++)
		leaf();
	signal_count++;
}

SCENARIO(calls_in_high_frequency_signal_handlers)
{
	long count = 0;

	install_signal_handler(SIGALRM, call_in_handler, SA_RESTART);
	set_interval_timer(ITIMER_REAL, 200);
	for (; signal_count < 500; count++)
		leaf();
	block_all_signals();
	EXPECT_CALLS(leaf, count + 10 * signal_count);
}

static sigjmp_buf jump_buffer;

static void jump_out(int number)
{
	(void)number;
	signal_count++;
	siglongjmp(jump_buffer, 1);
}

#define DEFINE_COLD_FUNCTION(n)                        \
	OUT_OF_LINE static void cold_function##n(void) \
	{                                              \
		BARRIER();                             \
	}
#define CALL_COLD_FUNCTION(n) cold_function##n();
HUNDRED(DEFINE_COLD_FUNCTION, 1)

/* siglongjmp from a handler abandons the interrupted code, which may be in the runtime. */
SCENARIO(jumps_out_of_handlers)
{
	install_signal_handler(SIGALRM, jump_out, 0);
	if (!sigsetjmp(jump_buffer, 1))
		set_interval_timer(ITIMER_REAL, 150);
	while (signal_count < 1000) {
		HUNDRED(CALL_COLD_FUNCTION, 1)
	}
	signal(SIGALRM, SIG_IGN);
	call_leaf(100000);
	work();
}

SCENARIO(sees_only_its_own_alternate_stack)
{
	const stack_t stack = { .ss_sp = map_stack(1 << 16), .ss_size = 1 << 16 };
	stack_t actual;

	REQUIRE(sigaltstack(&stack, &actual) == 0 && actual.ss_flags == SS_DISABLE);
	work();
	REQUIRE(sigaltstack(&(stack_t){ .ss_sp = stack.ss_sp, .ss_size = 1 }, NULL) == -1 &&
		errno == ENOMEM);
	REQUIRE(sigaltstack(&(stack_t){ .ss_flags = SS_DISABLE }, &actual) == 0);
	REQUIRE(actual.ss_sp == stack.ss_sp && actual.ss_size == stack.ss_size &&
		actual.ss_flags == 0);
	munmap(stack.ss_sp, stack.ss_size);
	work();
	REQUIRE(sigaltstack(NULL, &actual) == 0 && actual.ss_flags == SS_DISABLE);
}

static void use_alternate_stack(size_t size, int flags)
{
	const stack_t stack = { .ss_sp = map_stack(size), .ss_size = size, .ss_flags = flags };

	REQUIRE(sigaltstack(&stack, NULL) == 0);
}

static void step_in_handler(int number)
{
	volatile char stack_buffer[2048] = { (char)number };
	stack_t actual;

	REQUIRE(sigaltstack(NULL, &actual) == 0 && actual.ss_flags == SS_ONSTACK);
	REQUIRE((uintptr_t)stack_buffer - (uintptr_t)actual.ss_sp < actual.ss_size);
	for (int i = 0; i < 40; i++)
		step();
}

/* The stack fits the program's signal frame and handler, but not a second signal frame. */
SCENARIO(runs_on_a_minimal_alternate_stack)
{
	get_thread_cpu_ms(); /* lazy symbol binding would overflow the alternate stack */
	use_alternate_stack((size_t)sysconf(_SC_MINSIGSTKSZ) + 4096, 0);
	install_signal_handler(SIGUSR1, step_in_handler, SA_ONSTACK);
	raise(SIGUSR1);
	EXPECT_CALLS(step, 40);
}

SCENARIO(runs_on_an_ss_autodisarm_stack)
{
	use_alternate_stack(1 << 16, (int)(1U << 31)); /* SS_AUTODISARM, which glibc lacks */
	install_signal_handler(SIGUSR1, work_in_handler, SA_ONSTACK);
	raise(SIGUSR1);
	work();
}

static void use_large_stack_frame(int number)
{
	volatile char stack_buffer[512 << 10];

	for (size_t i = sizeof stack_buffer; i > 0; i -= 512)
		stack_buffer[i - 1] = (char)number;
	work();
}

/* Without an alternate stack, an SA_ONSTACK handler runs on the thread stack, as in CPython. */
SCENARIO(uses_sa_onstack_without_an_alternate_stack)
{
	struct sigaction actual;

	install_signal_handler(SIGUSR1, use_large_stack_frame, SA_ONSTACK);
	raise(SIGUSR1);
	REQUIRE(sigaction(SIGUSR1, NULL, &actual) == 0 && actual.sa_flags & SA_ONSTACK);
	REQUIRE(actual.sa_handler == use_large_stack_frame);
}

OUT_OF_LINE static int recurse_forever(int depth)
{
	volatile char frame[256] = { (char)depth };

	return depth < 0 ? 0 : recurse_forever(depth + 1) + frame[0];
}

static void *survive_overflows(void *unused)
{
	use_alternate_stack(1 << 16, 0);
	sigsetjmp(jump_buffer, 1);
	if (signal_count < 3)
		recurse_forever(0);
	work();
	return unused;
}

SCENARIO(recovers_from_stack_overflow)
{
	install_signal_handler(SIGSEGV, jump_out, SA_ONSTACK);
	join_thread(start_thread(survive_overflows, NULL));
}

static sigjmp_buf jump_buffer;

static void jump_down(int signal)
{
	siglongjmp(jump_buffer, signal);
}

OUT_OF_LINE static void set_jump_target_and_raise(void)
{
	if (!sigsetjmp(jump_buffer, 1))
		REQUIRE(raise(SIGUSR1) == -1);
}

/* The alternate stack lies above the jump's target. */
SCENARIO(jumps_down_from_its_alternate_stack)
{
	char stack[65536];

	REQUIRE(sigaltstack(&(stack_t){ .ss_sp = stack, .ss_size = sizeof stack }, NULL) == 0);
	install_signal_handler(SIGUSR1, jump_down, SA_ONSTACK);
	set_jump_target_and_raise();
	REQUIRE(sigaltstack(&(stack_t){ .ss_flags = SS_DISABLE }, NULL) == 0);
	work();
}

OUT_OF_LINE static void burn_in_handler(int signal)
{
	(void)signal;
	BURN_MS(200);
}

SCENARIO(runs_under_the_sigsuspend_mask)
{
	sigset_t mask;

	work();
	install_signal_handler(SIGUSR1, burn_in_handler, 0);
	sigfillset(&mask);
	sigprocmask(SIG_BLOCK, &mask, NULL);
	raise(SIGUSR1);
	sigdelset(&mask, SIGUSR1);
	sigsuspend(&mask);
	work();
}

/* The raw system call bypasses the interposers. Call counts must still be exact. */
SCENARIO(blocks_signals_by_system_call)
{
	const uint64_t all = UINT64_MAX;
	uint64_t before;

	REQUIRE(syscall(SYS_rt_sigprocmask, SIG_BLOCK, &all, &before, sizeof all) == 0);
	call_leaf(100000);
	BURN_MS(30);
	REQUIRE(syscall(SYS_rt_sigprocmask, SIG_SETMASK, &before, NULL, sizeof all) == 0);
	work();
}
