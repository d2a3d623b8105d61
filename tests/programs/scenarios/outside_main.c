/* Code that runs before main and after it. */
#include "tests/programs/scenario.h"

OUT_OF_LINE static void ifunc_target(void)
{
	BARRIER();
}

/* The loader calls this during relocation, possibly before thread-local storage is initialized. */
__attribute__((used)) static void (*resolve_ifunc(void))(void)
{
	return ifunc_target;
}

void indirect(void) __attribute__((ifunc("resolve_ifunc")));

OUT_OF_LINE static void run_preinit(void)
{
	EXPECT_CALLS(run_preinit, 1);
}

__attribute__((used, section(".preinit_array"))) static void (*preinit)(void) = run_preinit;

__attribute__((constructor, destructor)) static void run_before_and_after_main(void)
{
	work();
}

__attribute__((constructor(101), destructor(101))) static void run_at_priority_101(void)
{
	call_leaf(10);
}

SCENARIO(runs_before_and_after_main)
{
	indirect();
	EXPECT_CALLS(ifunc_target, 1);
	atexit(work);
}
