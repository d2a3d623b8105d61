/* Workloads for a runtime that delegates its samples. The first argument selects one. */
#include "tests/programs/work.h"

#include "kernelprof.h"

OUT_OF_LINE static void run_before_reset(void)
{
	BURN_MS(100);
}

OUT_OF_LINE static void run_after_reset(void)
{
	BURN_MS(100);
}

OUT_OF_LINE static void count_call(void)
{
	BARRIER();
}

OUT_OF_LINE static void make_calls(void)
{
	for (const double deadline_ms = get_thread_cpu_ms() + 400;
	     get_thread_cpu_ms() < deadline_ms;)
		for (int i = 0; i < 100000; i++)
			count_call();
}

/* Each call follows its work at once, while the collector still holds the samples. */
UNINSTRUMENTED void use_api(void)
{
	struct kernelprof_stats stats;

	run_before_reset();
	REQUIRE(kernelprof_reset() == 0);
	run_after_reset();
	REQUIRE(kernelprof_dump("window.kprof", KERNELPROF_KPROF) == 0);
	run_after_reset();
	REQUIRE(kernelprof_stats(&stats, sizeof stats) == 0);
	print_line("%f\n", (double)stats.weight / 1e9);
}

/* The child works only after `run` has exited, which the test signals with a file. */
UNINSTRUMENTED void become_daemon(void)
{
	const pid_t child = fork();

	if (child) {
		print_line("%d", child);
		return;
	}
	close(STDOUT_FILENO);
	close(STDERR_FILENO);
	while (access("resume", F_OK) != 0)
		usleep(1000);
	run_before_reset();
	run_in_child(run_after_reset);
}

int main(int argc, char **argv)
{
	REQUIRE(argc == 2);
	if (strcmp(argv[1], "api") == 0)
		use_api();
	else if (strcmp(argv[1], "daemon") == 0)
		become_daemon();
	else
		make_calls();
	return 0;
}
