/*
 * Number formatting. The conversion is inline and avoids printf, which would dominate the run time
 * of a large report.
 */
#pragma once

#include <stdint.h>
#include <string.h>

#include "ctl/base/attributes.h"
#include "include/annotations.h"

struct kp_decimal {
	uint64_t value; /* scaled by 10^precision */
	unsigned precision;
	bool is_grouped;
	const char *unit;
};

/* Saturates, because a corrupt profile can produce any ratio. */
KP_ALWAYS_INLINE uint64_t kp_round_saturating(double value)
{
	return value < 1e18 ? (uint64_t)(int64_t)(value + 0.5) : (uint64_t)1e18;
}

KP_ALWAYS_INLINE struct kp_decimal kp_decimal_from_count(uint64_t count, bool is_grouped)
{
	return (struct kp_decimal){ count, 0, is_grouped, "" };
}

KP_ALWAYS_INLINE struct kp_decimal kp_decimal_from_ratio(uint64_t part, uint64_t total)
{
	const uint64_t tenths =
		part && total ? kp_round_saturating((double)part * 1000 / (double)total) : 0;

	return (struct kp_decimal){ tenths, 1, false, "%" };
}

KP_ALWAYS_INLINE struct kp_decimal kp_decimal_from_ns(uint64_t nanoseconds)
{
	return (struct kp_decimal){ nanoseconds ? kp_round_saturating((double)nanoseconds / 1e6)
						: 0,
				    3, false, "" };
}

KP_ALWAYS_INLINE size_t kp_decimal_get_length(struct kp_decimal decimal)
{
	unsigned digits = 1;

	for (uint64_t remaining = decimal.value; remaining >= 10; remaining /= 10)
		digits++;

	const unsigned integer_digits = KP_MAX(digits, decimal.precision + 1) - decimal.precision;

	return integer_digits + (decimal.is_grouped ? (integer_digits - 1) / 3 : 0) +
	       (decimal.precision != 0) + decimal.precision + strlen(decimal.unit);
}

/* Writes kp_decimal_get_length() bytes that end at `end`, without a terminating NUL. */
KP_ALWAYS_INLINE void kp_decimal_write(struct kp_decimal decimal, char *end)
{
	uint64_t remaining = decimal.value;

	end -= strlen(decimal.unit);
	for (size_t i = 0; decimal.unit[i]; i++)
		end[i] = decimal.unit[i];
	for (unsigned i = 0; i < decimal.precision; i++, remaining /= 10)
		*--end = (char)('0' + remaining % 10);
	if (decimal.precision != 0)
		*--end = '.';
	for (unsigned i = 0; i == 0 || remaining != 0; i++, remaining /= 10) {
		if (decimal.is_grouped && i != 0 && i % 3 == 0)
			*--end = ',';
		*--end = (char)('0' + remaining % 10);
	}
}

/* A formatted number, returned by value. */
struct kp_number_text {
	char text[40]; /* UINT64_MAX with separators, and a short unit */
};

/* 1234567, or 1,234,567 */
struct kp_number_text kp_format_count(uint64_t count, bool is_grouped);

/* 12.3% */
struct kp_number_text kp_format_percent(uint64_t part, uint64_t total);

/* 1.234 */
struct kp_number_text kp_format_seconds(uint64_t nanoseconds);

/* 1.234567891, or 1.5 */
struct kp_number_text kp_format_exact_seconds(uint64_t nanoseconds);

/* Three significant digits and a unit: 12.3us for nanoseconds, or 4.56k for events. */
struct kp_number_text kp_format_scaled(bool is_time, double value);
