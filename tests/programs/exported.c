/*
 * Covers what an export must represent: threads, recursion, page faults and exact call counts. With
 * an argument it runs until EOF on stdin; each request() calls leaf() 1,000 times.
 */
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))
#define TOUCHED_BYTES (8 << 20)

static volatile unsigned long sink;

static NOINLINE void leaf(void)
{
	for (unsigned i = 0; i < 1000; i++)
		sink += i;
}

/* Tests rename this symbol to UNSAFE_NAME. */
static NOINLINE void renamed(void)
{
	for (unsigned i = 0; i < 200000; i++)
		sink += i;
}

static NOINLINE void request(void)
{
	for (int i = 0; i < 1000; i++)
		leaf();
	renamed();
	sink++;
}

static NOINLINE void descend(int depth)
{
	if (depth)
		descend(depth - 1);
	request();
	sink++;
}

static NOINLINE void touch_pages(void)
{
	char *pages = mmap(NULL, TOUCHED_BYTES, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (pages == MAP_FAILED)
		return;
	madvise(pages, TOUCHED_BYTES, MADV_NOHUGEPAGE);
	for (size_t i = 0; i < TOUCHED_BYTES; i += 4096)
		pages[i] = 1;
}

static void *worker(void *unused)
{
	pthread_setname_np(pthread_self(), "</script>\033[2J\";");
	descend(19);
	return unused;
}

static void serve(void)
{
	puts("ready");
	fflush(stdout);
	while (poll(&(struct pollfd){ STDIN_FILENO, POLLIN, 0 }, 1, 2) == 0)
		request();
}

int main(int argc, char **argv)
{
	pthread_t thread;

	if (argc > 1 && *argv[1]) {
		serve();
		return 0;
	}
	pthread_create(&thread, NULL, worker, NULL);
	touch_pages();
	descend(29);
	return pthread_join(thread, NULL);
}
