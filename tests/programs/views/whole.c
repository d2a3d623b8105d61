/* Spends CPU time in a compiler clone and in libc. With an argument, then serves stdin. */
#include "tests/programs/work.h"

static void scale(void) __asm__("scale.constprop.0");

OUT_OF_LINE static void scale(void)
{
	BURN_MS(1);
}

OUT_OF_LINE static void draw(void)
{
	for (const double end_ms = get_thread_cpu_ms() + 150; get_thread_cpu_ms() < end_ms;)
		for (int i = 0; i < 20000; i++)
			(void)random();
}

int main(int argc, char **argv)
{
	char line[8];

	for (int i = 0; i < 100; i++)
		scale();
	draw();
	if (argc > 1) {
		REQUIRE(dprintf(STDOUT_FILENO, "%s\n", argv[1]) > 0);
		while (read(STDIN_FILENO, line, sizeof(line)) > 0) {
			scale();
			REQUIRE(dprintf(STDOUT_FILENO, "done\n") > 0);
		}
	}
	return 0;
}
