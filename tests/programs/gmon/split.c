/* At -O2 gcc splits look_up into its first test and look_up.part.0. It is called 3,000 times. */
#include <stdio.h>

static volatile unsigned long sink;

void look_up(int key);

void look_up(int key)
{
	if (__builtin_expect(key % 2 == 0, 1))
		return;
	for (int i = 0; i < 30000; i++)
		sink = sink + 1;
	if (sink == 1)
		printf("%lu %lu %lu %lu\n", sink, sink, sink, sink);
	if (sink == 2)
		printf("%lu %lu %lu\n", sink, sink, sink);
}

static void (*volatile look_up_pointer)(int) = look_up;
static volatile int key;

int main(void)
{
	for (key = 0; key < 2000; key++)
		look_up_pointer(key);
	for (key = 0; key < 1000; key++)
		look_up(key);
	return 0;
}
