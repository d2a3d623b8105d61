#include "ctl/base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

KP_VPRINTF(3)
static void set_error(struct kp_error *error, enum kp_exit_status status, const char *format,
		      va_list arguments)
{
	const int saved_errno = errno;
	char message[sizeof(error->message)];

	vsnprintf(message, sizeof(message), format, arguments);
	memcpy(error->message, message, strlen(message) + 1);
	error->status = status;
	errno = saved_errno;
}

bool kp_error_set(struct kp_error *error, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	set_error(error, KP_EXIT_FAILED, format, arguments);
	va_end(arguments);
	return false;
}

bool kp_error_set_usage(struct kp_error *error, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	set_error(error, KP_EXIT_USAGE, format, arguments);
	va_end(arguments);
	return false;
}
