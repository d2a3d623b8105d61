/* Programs written for glibc's -pg runtime. */
#include <sys/gmon.h>

#include "tests/programs/scenario.h"

void moncontrol(int mode);
extern char __executable_start[], etext[];

OUT_OF_LINE static void unrecorded(void)
{
	BURN_MS(40);
}

SCENARIO(pauses_with_moncontrol)
{
	work();
	moncontrol(0);
	unrecorded();
	moncontrol(1);
	call_leaf(5);
	EXPECT_CALLS(unrecorded, 0);
	EXPECT_SELF_MS(unrecorded, 0);
}

SCENARIO(calls_monstartup_itself)
{
	monstartup((uintptr_t)__executable_start, (uintptr_t)etext);
	work();
}

SCENARIO(calls_mcleanup_and_skips_exit_handlers)
{
	work();
	_mcleanup();
	REQUIRE(access("gmon.out", R_OK) == 0);
	_exit(0);
}

SCENARIO(calls_mcleanup_and_then_exits)
{
	work();
	_mcleanup();
}

/* The traditional idiom for writing several profiles from one run. */
SCENARIO(restarts_after_mcleanup)
{
	leaf();
	_mcleanup();
	REQUIRE(rename("gmon.out", "first.out") == 0);
	monstartup((uintptr_t)__executable_start, (uintptr_t)etext);
	work();
}
