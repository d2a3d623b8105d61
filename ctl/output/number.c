#include "ctl/output/number.h"

KP_ALWAYS_INLINE struct kp_number_text format_decimal(struct kp_decimal decimal)
{
	const size_t length = kp_decimal_get_length(decimal);
	struct kp_number_text result;

	result.text[length] = '\0';
	kp_decimal_write(decimal, result.text + length);
	return result;
}

struct kp_number_text kp_format_count(uint64_t count, bool is_grouped)
{
	return format_decimal(kp_decimal_from_count(count, is_grouped));
}

struct kp_number_text kp_format_percent(uint64_t part, uint64_t total)
{
	return format_decimal(kp_decimal_from_ratio(part, total));
}

struct kp_number_text kp_format_seconds(uint64_t nanoseconds)
{
	return format_decimal(kp_decimal_from_ns(nanoseconds));
}

struct kp_number_text kp_format_exact_seconds(uint64_t nanoseconds)
{
	unsigned precision = 9;

	for (; precision > 1 && nanoseconds % 10 == 0; precision--)
		nanoseconds /= 10;
	return format_decimal((struct kp_decimal){ nanoseconds, precision, false, "" });
}

struct kp_number_text kp_format_scaled(bool is_time, double value)
{
	static const char *const units[2][4] = { { "", "k", "M", "G" }, { "ns", "us", "ms", "s" } };
	size_t unit = 0;

	for (; value >= 999.5 && unit + 1 < KP_COUNT_OF(units[0]); unit++)
		value /= 1000;

	const unsigned precision = (unsigned)(value < 9.995) + (unsigned)(value < 99.95);
	const double scale = precision == 2 ? 100 : precision == 1 ? 10 : 1;

	return format_decimal((struct kp_decimal){ kp_round_saturating(value * scale), precision,
						   false, units[is_time][unit] });
}
