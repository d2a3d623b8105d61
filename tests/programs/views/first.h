/* Its function is the first code in any file that includes it. */
#ifndef KP_TESTS_PROGRAMS_FIRST_H
#define KP_TESTS_PROGRAMS_FIRST_H

__attribute__((noinline, used)) static int in_header(int value)
{
	return value * 3;
}

#endif
