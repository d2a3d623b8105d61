/* Diagnostics and progress on standard error. */
#pragma once

#include <stdint.h>

#include "ctl/base/error.h"

/*
 * Prints one line, prefixed with the program name. The line is escaped, so arguments may be
 * untrusted. `format` supports %m.
 */
KP_PRINTF(1) void kp_warn(const char *format, ...);

/* Prints `command` with one or two shell-quoted arguments. `second` may be nullptr. */
void kp_suggest_command(const char *command, const char *first, const char *second);

/*
 * Shows "label: done/total" (`done` alone if `total` is 0) once an operation has run for 0.5 s and
 * if standard error is a terminal. Rate-limited, so it can be called per item. kp_warn clears it.
 */
void kp_progress(const char *label, uint64_t done, uint64_t total);
void kp_progress_end(void);
