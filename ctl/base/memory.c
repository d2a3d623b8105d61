#include "ctl/base/memory.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "include/annotations.h"

void *kp_check_alloc(void *memory)
{
	if (memory)
		return memory;
	/* kp_warn would allocate. */
	fprintf(stderr, "%s: out of memory\n", program_invocation_short_name);
	exit(KP_EXIT_FAILED);
}

void *kp_xcalloc(size_t count, size_t size)
{
	return kp_check_alloc(calloc(KP_MAX(count, 1), KP_MAX(size, 1)));
}

void *kp_xrealloc(void *memory, size_t count, size_t size)
{
	return kp_check_alloc(reallocarray(memory, count ? count : 1, size ? size : 1));
}

char *kp_xstrdup(const char *text)
{
	return kp_check_alloc(strdup(text));
}

char *kp_xasprintf(const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	const int length = vasprintf(&text, format, arguments);
	va_end(arguments);
	return kp_check_alloc(length < 0 ? nullptr : text);
}

void *kp_xgrow(void *array, size_t count, size_t size)
{
	if (array && (count & (count - 1)))
		return array;
	return kp_xrealloc(array, 2 * count, size);
}

void kp_xsetenv(const char *name, const char *value)
{
	if (setenv(name, value, 1) != 0)
		kp_check_alloc(nullptr);
}
