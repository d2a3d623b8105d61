/* Splits its cycles 3:1 between heavy() and light(). With an argument it loops forever. */
#include <stdio.h>

static volatile unsigned long sink;

__attribute__((noinline)) static void heavy(void)
{
	for (long i = 0; i < 3000000; i++)
		sink += 3;
}

__attribute__((noinline)) static void light(void)
{
	for (long i = 0; i < 1000000; i++)
		sink += 1;
}

int main(int argc, char **argv)
{
	(void)argv;
	puts("ready");
	fflush(stdout);
	for (int round = 0; round < 60; round += argc == 1) {
		heavy();
		light();
	}
	return 0;
}
