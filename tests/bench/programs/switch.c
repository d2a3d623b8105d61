/* Linked into the -pg builds: BENCH_SWITCH names what to switch before main. */
#include <stdlib.h>
#include <string.h>

#include "include/kernelprof.h"

#pragma weak kernelprof_trace

void moncontrol(int mode);

static __attribute__((noinline)) void traced_call(void)
{
	__asm__ volatile("");
}

__attribute__((constructor)) static void apply_switch(void)
{
	const char *requested = getenv("BENCH_SWITCH");

	if (requested && strcmp(requested, "moncontrol") == 0)
		moncontrol(0);
	if (requested && strcmp(requested, "trace") == 0) {
		kernelprof_trace(1);
		for (int i = 0; i < 100000; i++)
			traced_call();
		kernelprof_trace(0);
	}
}
