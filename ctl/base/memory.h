/* Allocators that print a message and exit when out of memory. Release with free(). */
#pragma once

#include <stddef.h>

#include "ctl/base/error.h"

/* Returns `memory`, or exits if it is nullptr. */
KP_RETURNS_NONNULL void *kp_check_alloc(void *memory);

/* Zeroed. */
KP_RETURNS_NONNULL void *kp_xcalloc(size_t count, size_t size);
KP_RETURNS_NONNULL void *kp_xrealloc(void *memory, size_t count, size_t size);
KP_RETURNS_NONNULL char *kp_xstrdup(const char *text);
KP_RETURNS_NONNULL KP_PRINTF(1) char *kp_xasprintf(const char *format, ...);
void kp_xsetenv(const char *name, const char *value);

/*
 * Ensures capacity for one more element. `array` must be nullptr or come from this function,
 * because the capacity is derived from `count`.
 */
KP_RETURNS_NONNULL void *kp_xgrow(void *array, size_t count, size_t size);

/* Appends an uninitialized element and returns its address: *KP_APPEND(items, count) = item; */
#define KP_APPEND(array, count) \
	((array) = kp_xgrow((array), (count), sizeof(typeof(*(array)))), &(array)[(count)++])
