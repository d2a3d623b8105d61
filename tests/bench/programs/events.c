/* usage: events nothing|fork|fork-exit|thread REPEATS */
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* Each new thread or process makes a call, so that lazy initialization is timed too. */
static __attribute__((noinline)) void *work(void *argument)
{
	__asm__ volatile("");
	return argument;
}

static bool run_child(void (*exit_function)(int))
{
	const pid_t child = fork();

	if (child == 0) {
		work(NULL);
		exit_function(0);
	}
	return child > 0 && waitpid(child, NULL, 0) == child;
}

static bool run_thread(void)
{
	pthread_t thread;

	return pthread_create(&thread, NULL, work, NULL) == 0 && pthread_join(thread, NULL) == 0;
}

static bool run_event(const char *mode)
{
	if (strcmp(mode, "fork") == 0)
		return run_child(_exit);
	if (strcmp(mode, "fork-exit") == 0)
		return run_child(exit);
	if (strcmp(mode, "thread") == 0)
		return run_thread();
	return strcmp(mode, "nothing") == 0;
}

int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;
	for (long remaining = strtol(argv[2], NULL, 10); remaining > 0; remaining--)
		if (!run_event(argv[1]))
			return 1;
	return 0;
}
