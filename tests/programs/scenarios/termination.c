/* Process termination by exit, by signal and by exec. */
#include "tests/programs/restrictions.h"
#include "tests/programs/scenario.h"

SCENARIO(returns)
{
	work();
}

SCENARIO(exits_with_a_status)
{
	work();
	exit(3);
}

SCENARIO(exits_without_handlers)
{
	work();
	_exit(4);
}

SCENARIO(calls_quick_exit)
{
	work();
	quick_exit(5);
}

SCENARIO(aborts)
{
	work();
	abort();
}

SCENARIO(writes_to_an_invalid_address)
{
	work();
	*(volatile char *)map_memory(1, PROT_NONE) = 1;
}

OUT_OF_LINE static int recurse_forever(int depth)
{
	volatile char frame[256] = { (char)depth };

	return depth < 0 ? 0 : recurse_forever(depth + 1) + frame[0];
}

SCENARIO(overflows_its_stack)
{
	work();
	set_limit(RLIMIT_STACK, 1 << 20);
	recurse_forever(0);
}

SCENARIO(is_terminated)
{
	work();
	raise(SIGTERM);
}

SCENARIO(is_killed)
{
	work();
	raise(SIGKILL);
}

static void exit_now(int number)
{
	exit(number);
}

SCENARIO(exits_in_a_handler)
{
	work();
	install_signal_handler(SIGALRM, exit_now, 0);
	set_interval_timer(ITIMER_REAL, 5000);
	for (;;)
		leaf();
}

static void *join_main_thread_and_work(void *first_thread)
{
	join_thread(*(pthread_t *)first_thread);
	work();
	return NULL;
}

SCENARIO(main_thread_exits_first)
{
	static pthread_t self;

	self = pthread_self();
	work();
	start_thread(join_main_thread_and_work, &self);
	pthread_exit(NULL);
}

static void *call_forever(void *unused)
{
	for (;;)
		leaf();
	return unused;
}

static void *work_and_exit(void *unused)
{
	(void)unused;
	work();
	exit(0);
}

SCENARIO(one_thread_exits_while_others_call)
{
	start_thread(call_forever, NULL);
	start_thread(work_and_exit, NULL);
	call_forever(NULL);
}

SCENARIO(execs_itself)
{
	work();
	exec_scenario("returns");
}

static void *exec_from_thread(void *unused)
{
	work();
	exec_scenario("returns");
	return unused;
}

SCENARIO(execs_from_a_second_thread)
{
	start_thread(exec_from_thread, NULL);
	call_forever(NULL);
}

SCENARIO(execs_a_busy_unprofiled_program)
{
	work();
	execle("/bin/sh", "sh", "-c", "i=0; while [ $i -lt 20000 ]; do i=$((i + 1)); done; exit 6",
	       (char *)NULL, (char *[]){ NULL });
}

SCENARIO(continues_after_a_failed_exec)
{
	work();
	REQUIRE(execl("/no/such/program", "program", (char *)NULL) == -1 && errno == ENOENT);
	work();
}

SCENARIO(is_killed_immediately)
{
	call_leaf(10);
	raise(SIGKILL);
}

/* The environment variable EXECS holds the exec count. */
SCENARIO(execs_itself_a_hundred_times)
{
	const char *count_text = getenv("EXECS");
	const long count = count_text ? strtol(count_text, NULL, 10) : 0;
	char next[24];

	call_leaf(3);
	snprintf(next, sizeof next, "%ld", count + 1);
	setenv("EXECS", next, 1);
	if (count < 100)
		exec_scenario("execs_itself_a_hundred_times");
}

static void exit_without_handlers(void)
{
	leaf();
	_exit(0);
}

SCENARIO(forks_children_that_skip_exit_handlers)
{
	for (int i = 0; i < 400; i++)
		run_in_child(exit_without_handlers);
}
