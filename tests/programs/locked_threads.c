/* A real-time program: it locks its memory under the usual limit, and uses small thread stacks. */
#include "tests/programs/restrictions.h"

#define THREAD_COUNT 32
#define STACK_SIZE (64 << 10)
#define NOBODY_UID 65534

static pthread_barrier_t all_started;

OUT_OF_LINE static void *run_worker(void *unused)
{
	BURN_MS(5);
	pthread_barrier_wait(&all_started);
	return unused;
}

int main(void)
{
	pthread_t threads[THREAD_COUNT];
	pthread_attr_t attributes;

	set_limit(RLIMIT_MEMLOCK, 8 << 20);
	/* CAP_IPC_LOCK exempts root from the limit. */
	REQUIRE(geteuid() != 0 || setuid(NOBODY_UID) == 0);
	REQUIRE(mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
	pthread_barrier_init(&all_started, NULL, THREAD_COUNT);
	pthread_attr_init(&attributes);
	/* PTHREAD_STACK_MIN is 128 KiB on aarch64. */
	REQUIRE(pthread_attr_setstacksize(&attributes, STACK_SIZE) == 0 ||
		pthread_attr_setstacksize(&attributes, (size_t)PTHREAD_STACK_MIN) == 0);
	for (int i = 0; i < THREAD_COUNT; i++)
		REQUIRE((errno = pthread_create(&threads[i], &attributes, run_worker, NULL)) == 0);
	for (int i = 0; i < THREAD_COUNT; i++)
		join_thread(threads[i]);
	return 0;
}
