/* Function attributes. */
#pragma once

#define KP_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define KP_VPRINTF(format_index) __attribute__((format(printf, format_index, 0)))
#define KP_RETURNS_NONNULL [[gnu::returns_nonnull]]
#define KP_ALWAYS_INLINE [[gnu::always_inline]] static inline
