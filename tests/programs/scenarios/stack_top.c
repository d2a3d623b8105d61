/* A function whose frame ends at the last mapped byte of its stack. */
#include <sched.h>

#include "tests/programs/scenario.h"

#define STACK_BYTES (1 << 18)
#define GUARD_BYTES (1 << 16)

/* Enough for a call site to go from the C path to the shared stub, and then to a trampoline. */
#define WARM_UP_CALLS 20000

/* At -O0 on aarch64, `status` is spilled to the last bytes of the frame. */
OUT_OF_LINE static int return_status(int status)
{
	BARRIER();
	return status;
}

/* glibc's clone calls the function with nothing else on the new stack. */
static void call_at_stack_top(void)
{
	char *stack_top = map_stack(STACK_BYTES + GUARD_BYTES) + STACK_BYTES;

	REQUIRE(mprotect(stack_top, GUARD_BYTES, PROT_NONE) == 0);
	wait_for_child(clone((int (*)(void *))(void (*)(void))return_status, stack_top,
			     CLONE_VM | CLONE_VFORK | SIGCHLD, NULL));
	EXPECT_CALLS(return_status, 1);
}

SCENARIO(cold_function_starts_at_the_stack_top)
{
	call_at_stack_top();
}

SCENARIO(hot_function_starts_at_the_stack_top)
{
	for (int i = 0; i < WARM_UP_CALLS; i++)
		return_status(0);
	EXPECT_CALLS(return_status, WARM_UP_CALLS);
	/* The arc from clone is cached during this loop. */
	for (int i = 0; i < 40; i++)
		call_at_stack_top();
}
