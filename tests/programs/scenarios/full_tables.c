/* A server whose request "fill MS" overflows the sample tables; "serve MS" has one stack. */
#include "tests/programs/work.h"

OUT_OF_LINE static void run_inner_loop(void)
{
	for (long i = 0; i < 200000; i++)
		BARRIER();
}

/* Two call sites in each frame give 2^depth distinct stacks. */
OUT_OF_LINE static void visit_node(int depth)
{
	if (!depth) {
		run_inner_loop();
	} else if (rand() & 64) { // NOLINT(bugprone-branch-clone): two call sites
		visit_node(depth - 1);
		__asm__ volatile("nop");
	} else {
		visit_node(depth - 1);
		__asm__ volatile("nop; nop");
	}
	BARRIER();
}

OUT_OF_LINE static void handle_request(void)
{
	run_inner_loop();
	BARRIER();
}

/* Replies with the number of iterations. */
int main(void)
{
	char request[16];
	long duration_ms;

	while (scanf("%15s %ld", request, &duration_ms) == 2) {
		const clock_t end = clock() + duration_ms * (CLOCKS_PER_SEC / 1000);
		long count = 0;

		for (; clock() < end; count++)
			if (strcmp(request, "fill") == 0)
				visit_node(400);
			else
				handle_request();
		printf("%ld\n", count);
		fflush(stdout);
	}
	return 0;
}
