/*
 * Usage: service [CHILDREN]
 *
 * Does one round of 1,000 calls to work() at once, and another at each SIGUSR1. Each child does one
 * round and is killed. After a round the process is named round-N.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile unsigned sink;

__attribute__((noinline)) static void work(void)
{
	for (unsigned i = 0; i < 20000; i++)
		sink += i;
}

__attribute__((noinline)) static void run_round(void)
{
	for (int i = 0; i < 1000; i++)
		work();
}

int main(int argc, char **argv)
{
	sigset_t signals;
	char name[32];

	sigemptyset(&signals);
	sigaddset(&signals, SIGUSR1);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	for (long children = argc > 1 ? strtol(argv[1], NULL, 10) : 0; children > 0; children--) {
		if (fork() == 0) {
			run_round();
			raise(SIGKILL);
		}
		wait(NULL);
	}
	for (int round = 1;; round++) {
		run_round();
		snprintf(name, sizeof name, "round-%d", round);
		prctl(PR_SET_NAME, name);
		sigwaitinfo(&signals, NULL);
	}
}
