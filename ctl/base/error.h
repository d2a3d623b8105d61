/* The error type of kgmonctl. Library code fills it in and returns; only commands exit. */
#pragma once

#include <limits.h>

#include "ctl/base/attributes.h"

enum kp_exit_status : int {
	KP_EXIT_DONE,
	KP_EXIT_FAILED,
	KP_EXIT_USAGE,
};

/* Capacity for two paths and the text around them. Longer messages are truncated. */
#define KP_MAX_MESSAGE_SIZE (2 * PATH_MAX + 512)

/*
 * A function that can fail is [[nodiscard]], takes `struct kp_error *error` last, and sets it if
 * and only if it returns false or nullptr.
 */
struct kp_error {
	enum kp_exit_status status;
	char message[KP_MAX_MESSAGE_SIZE]; /* unescaped, without program name or newline */
};

/*
 * Set KP_EXIT_FAILED or KP_EXIT_USAGE, and return false. `format` supports %m. An argument may be
 * error->message itself, to add context. errno is preserved.
 */
KP_PRINTF(2) bool kp_error_set(struct kp_error *error, const char *format, ...);
KP_PRINTF(2) bool kp_error_set_usage(struct kp_error *error, const char *format, ...);
