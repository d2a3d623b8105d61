/* usage: calls THREADS CALLS. The threads share the calls, all to one empty function. */
#include <pthread.h>
#include <stdlib.h>

#define MAX_THREADS 8

static long calls_per_thread;

static __attribute__((noinline)) void callee(void)
{
	__asm__ volatile("");
}

static void *caller(void *unused)
{
	for (long remaining = calls_per_thread; remaining > 0; remaining--)
		callee();
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t threads[MAX_THREADS];
	const long count = argc == 3 ? strtol(argv[1], NULL, 10) : 0;

	if (count < 1 || count > MAX_THREADS)
		return 2;
	calls_per_thread = strtol(argv[2], NULL, 10) / count;
	for (long i = 0; i < count; i++)
		if (pthread_create(&threads[i], NULL, caller, NULL) != 0)
			return 1;
	for (long i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	return 0;
}
