/*
 * Creates and joins threads and child processes until EOF on stdin, then prints the call counts of
 * in_parent() and in_child().
 */
#include <poll.h>
#include <stdatomic.h>

#include "tests/programs/work.h"

#define CALLS_PER_CHILD 30000

static atomic_long parent_calls, child_calls;
static atomic_bool stopping;

OUT_OF_LINE static void in_parent(void)
{
	BARRIER();
}

OUT_OF_LINE static void in_child(void)
{
	BARRIER();
}

OUT_OF_LINE static void *call_in_parent(void *unused)
{
	const long count = 1L << (gettid() % 18);

	for (long i = 0; i < count; i++)
		in_parent();
	parent_calls += count;
	return unused;
}

OUT_OF_LINE static void call_in_child(void)
{
	for (int i = 0; i < CALLS_PER_CHILD; i++)
		in_child();
}

static void *churn_threads(void *unused)
{
	while (!stopping) {
		run_threads(8, call_in_parent);
		call_in_parent(NULL);
		usleep(1000);
	}
	return unused;
}

static void *churn_children(void *unused)
{
	while (!stopping) {
		run_in_child(call_in_child);
		child_calls += CALLS_PER_CHILD;
		usleep(20000);
	}
	return unused;
}

int main(void)
{
	const pthread_t threads[] = { start_thread(churn_threads, NULL),
				      start_thread(churn_children, NULL) };

	print_line("ready\n");
	REQUIRE(poll(&(struct pollfd){ .fd = 0, .events = POLLIN }, 1, -1) == 1);
	stopping = true;
	for (size_t i = 0; i < COUNT_OF(threads); i++)
		join_thread(threads[i]);
	print_line("%ld %ld\n", (long)parent_calls, (long)child_calls);
	return 0;
}
