/*
 * Executes the requests in argv, or with none those on stdin, and prints its CPU time after each. A
 * request is NAME=VALUE; most values are seconds.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"

#define THREAD_COUNT 4
#define PAGE_BYTES 4096

static pthread_barrier_t start_barrier;
static double thread_seconds;

NOINLINE static void first(double seconds)
{
	BURN(seconds)
	{
	}
	__asm__("" ::"r"(1));
}

NOINLINE static void second(double seconds)
{
	BURN(seconds)
	{
	}
	__asm__("" ::"r"(2));
}

NOINLINE static void *in_thread(void *barrier)
{
	pthread_setname_np(pthread_self(), barrier ? "early" : "late");
	if (barrier)
		pthread_barrier_wait(&start_barrier);
	BURN(thread_seconds)
	{
	}
	return NULL;
}

/* Half of the threads have been blocked on start_barrier since startup. */
static void run_threads(pthread_t *threads, double seconds)
{
	thread_seconds = seconds / THREAD_COUNT;
	for (int i = THREAD_COUNT / 2; i < THREAD_COUNT; i++)
		pthread_create(&threads[i], NULL, in_thread, NULL);
	pthread_barrier_wait(&start_barrier);
	for (int i = 0; i < THREAD_COUNT; i++)
		pthread_join(threads[i], NULL);
}

NOINLINE static void in_system(double seconds)
{
	static char block[1 << 20];
	const int zero_fd = open("/dev/zero", O_RDONLY);
	const double end = read_clock_seconds(CLOCK_THREAD_CPUTIME_ID) + seconds;

	while (read_clock_seconds(CLOCK_THREAD_CPUTIME_ID) < end &&
	       read(zero_fd, block, sizeof block) > 0)
		;
	close(zero_fd);
}

NOINLINE static void touch_pages(size_t count)
{
	char *pages = mmap(NULL, count * PAGE_BYTES, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	madvise(pages, count * PAGE_BYTES, MADV_NOHUGEPAGE);
	for (size_t i = 0; i < count; i++)
		pages[i * PAGE_BYTES] = 1;
	munmap(pages, count * PAGE_BYTES);
}

static void run_plugin(const char *path)
{
#ifndef STATIC
	void *plugin = dlopen(path, RTLD_NOW);

	((void (*)(double))dlsym(plugin, "plugin_work"))(0.3);
	dlclose(plugin);
#else
	(void)path;
#endif
}

/* If `program` is NULL, the child calls second() without exec. */
static void run_child(const char *program, double seconds)
{
	if (fork() == 0) {
		if (program)
			execl(program, program, "second=0.3", (char *)NULL);
		second(seconds);
		_exit(0);
	}
	wait(NULL);
}

static void handle_request(char *request, pthread_t *threads)
{
	const char *name = strsep(&request, "=");
	const double number = request ? strtod(request, NULL) : 0;

	if (strcmp(name, "first") == 0)
		first(number);
	else if (strcmp(name, "second") == 0)
		second(number);
	else if (strcmp(name, "threads") == 0)
		run_threads(threads, number);
	else if (strcmp(name, "system") == 0)
		in_system(number);
	else if (strcmp(name, "pages") == 0)
		touch_pages((size_t)number);
	else if (strcmp(name, "plugin") == 0)
		run_plugin(request);
	else if (strcmp(name, "fork") == 0)
		run_child(NULL, number);
	else if (strcmp(name, "spawn") == 0)
		run_child(request, 0);
	else if (strcmp(name, "exec") == 0 && request)
		execl(request, request, "cpu", "serve", (char *)NULL);
	printf("%f\n", read_clock_seconds(CLOCK_PROCESS_CPUTIME_ID));
	fflush(stdout);
}

int main(int argc, char **argv)
{
	const int reads_stdin = argc == 1 || strcmp(argv[argc - 1], "serve") == 0;
	pthread_t threads[THREAD_COUNT] = { 0 };
	char line[4096];

	pthread_barrier_init(&start_barrier, NULL, THREAD_COUNT / 2 + 1);
	for (int i = 0; i < THREAD_COUNT / 2; i++)
		pthread_create(&threads[i], NULL, in_thread, &start_barrier);
	for (int i = 1; i < argc - reads_stdin; i++)
		handle_request(argv[i], threads);
	while (reads_stdin && fgets(line, sizeof line, stdin)) {
		line[strcspn(line, "\n")] = '\0';
		handle_request(line, threads);
	}
	return 0;
}
