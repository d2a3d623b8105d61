/* Logging. Messages are written only while stderr is the same file as at start-up. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

/* Each concatenates its string arguments into one line. They need 1 KB of stack. */
#define kp_log_warning(...) kp_log_parts((const char *const[]){ __VA_ARGS__, nullptr })
#define kp_log_debug(...) (kp_is_debugging() ? kp_log_warning(__VA_ARGS__) : (void)0)
#define kp_log_warning_once(...)                        \
	do {                                            \
		static _Atomic bool is_logged;          \
		if (!atomic_exchange(&is_logged, true)) \
			kp_log_warning(__VA_ARGS__);    \
	} while (0)

/* Formats a number. The string is valid until the end of the enclosing block. */
#define KP_DECIMAL(number) kp_format_decimal_string((char[24]){}, number)

void kp_save_stderr_identity(void);

/* Whether stderr is the original file, and a write of `size` bytes would raise no signal. */
bool kp_can_write_stderr(uint64_t size);

void kp_log_parts(const char *const *parts);
bool kp_is_debugging(void);
const char *kp_format_decimal_string(char digits[24], uint64_t number);

/* Takes an errno value of either sign. */
const char *kp_describe_errno(int error);
