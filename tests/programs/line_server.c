/* Answers each line of standard input with its PID, after one call of handle_line(). */
#include "tests/programs/work.h"

OUT_OF_LINE static void handle_line(void)
{
	BURN_MS(10);
}

int main(void)
{
	for (char line[64]; fgets(line, sizeof line, stdin);) {
		handle_line();
		print_line("%d\n", getpid());
	}
	return 0;
}
