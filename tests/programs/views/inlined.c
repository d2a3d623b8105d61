/* Spends all CPU time on one line of an inlined function. */
#include "tests/programs/work.h"

__attribute__((always_inline)) static inline void inner(void)
{
	SPIN(200000); /* the hot line */
}

OUT_OF_LINE static void outer(void)
{
	while (get_thread_cpu_ms() < 150)
		inner();
}

int main(void)
{
	outer();
	return 0;
}
