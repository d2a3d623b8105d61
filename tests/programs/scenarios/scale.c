/* Many threads, many calls. */
#include "tests/programs/scenario.h"

#define LIVE_THREADS 5000

static pthread_barrier_t all_started;

static void *call_and_wait(void *unused)
{
	for (int i = 0; i < 100; i++)
		leaf();
	pthread_barrier_wait(&all_started);
	pthread_barrier_wait(&all_started);
	return unused;
}

static long get_used_kilobytes(void)
{
	return read_proc_number("/proc/self/status", "VmRSS:") +
	       read_proc_number("/proc/self/status", "VmPTE:");
}

/* Writes the threads' memory use, in kilobytes, to the file "memory". */
SCENARIO(five_thousand_live_threads)
{
	static pthread_t threads[LIVE_THREADS];
	const long before = get_used_kilobytes();
	pthread_attr_t small;

	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 128 << 10);
	pthread_barrier_init(&all_started, NULL, LIVE_THREADS + 1);
	for (size_t i = 0; i < LIVE_THREADS; i++)
		REQUIRE(pthread_create(&threads[i], &small, call_and_wait, NULL) == 0);
	pthread_barrier_wait(&all_started);
	dprintf(creat("memory", 0644), "%ld", get_used_kilobytes() - before);
	pthread_barrier_wait(&all_started);
	for (size_t i = 0; i < LIVE_THREADS; i++)
		join_thread(threads[i]);
	EXPECT_CALLS(leaf, 100 * LIVE_THREADS);
}

SCENARIO(calls_past_32_bits)
{
	call_leaf((1L << 32) + 5);
}

/* Build with -DTEXT_MEGABYTES. Writes its resident kilobytes to the file "memory". */
SCENARIO(has_large_unexecuted_text)
{
	work();
	dprintf(creat("memory", 0644), "%ld", get_used_kilobytes());
}

#ifdef TEXT_MEGABYTES
#define STRINGIFY(value) #value
#define FILL(megabytes) ".fill " STRINGIFY(megabytes) " << 20"
__asm__(".pushsection .text.unlikely, \"ax\"; unexecuted_text: " FILL(
	TEXT_MEGABYTES) "; .popsection");
#endif
