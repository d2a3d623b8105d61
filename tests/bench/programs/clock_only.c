/* A -pg runtime that only reads the cycle counter: the lower bound on tracing overhead. */
#include "lib/base/instructions.h"

#ifdef __x86_64__
#define ENTRY_STUB __attribute__((no_caller_saved_registers))
#else
#define ENTRY_STUB
#endif

ENTRY_STUB void mcount(void);
ENTRY_STUB void _mcount(void) __attribute__((alias("mcount")));
void __monstartup(void);
void _mcleanup(void);

void mcount(void)
{
	__asm__ volatile("" : : "r"(kp_read_cycles()));
}

void __monstartup(void)
{
}

void _mcleanup(void)
{
}
