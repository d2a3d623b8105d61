/*
 * The error convention of lib/ and gmon/: a negative errno, and a static string in *error_message.
 */
#pragma once

#include <errno.h>
#include <string.h>

#include "include/annotations.h"

static inline int kp_return_error(const char **error_message, int error, const char *message)
{
	*error_message = message;
	return -error;
}

/* `error` is a positive errno, whose standard description is the message. */
static inline int kp_return_errno(const char **error_message, int error)
{
	const char *description = strerrordesc_np(error);

	return kp_return_error(error_message, error > 0 ? error : EIO,
			       description ? description : "Unknown error");
}
