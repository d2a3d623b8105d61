/* A shared library. -DNAME gives its function a name, so that two builds differ. */
#include "tests/programs/work.h"

#ifndef NAME
#define NAME plugin_function
#endif

OUT_OF_LINE static void NAME(double ms)
{
	if (ms > 0)
		BURN_MS(ms);
}

OUT_OF_LINE void enter_plugin(long calls, double ms_per_call, void (*callback)(void))
{
	for (long i = 0; i < calls; i++)
		NAME(ms_per_call);
	if (callback)
		callback();
}

OUT_OF_LINE static void outside_main(void)
{
	print_line("calls outside_main 1\n");
}

__attribute__((constructor, destructor)) static void on_load_and_unload(void)
{
	outside_main();
}
