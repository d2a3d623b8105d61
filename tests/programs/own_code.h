/* Lets a program detect whether its code has been patched. */
#ifndef KP_TESTS_PROGRAMS_OWN_CODE_H
#define KP_TESTS_PROGRAMS_OWN_CODE_H

#include "tests/programs/work.h"

/* The first bytes of a small function, which include its mcount or __fentry__ call. */
struct prologue {
	unsigned char bytes[32];
};

UNINSTRUMENTED struct prologue read_prologue(void (*function)(void))
{
	struct prologue prologue;

	BARRIER();
	memcpy(prologue.bytes, (const void *)function, sizeof prologue.bytes);
	return prologue;
}

UNINSTRUMENTED bool has_prologue(void (*function)(void), struct prologue prologue)
{
	return memcmp(read_prologue(function).bytes, prologue.bytes, sizeof prologue.bytes) == 0;
}

UNINSTRUMENTED bool has_writable_code(void)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	char line[4096];
	bool found = false;

	REQUIRE(maps);
	while (fgets(line, sizeof line, maps))
		found |= strstr(line, " rwx") != NULL;
	fclose(maps);
	return found;
}

#endif
