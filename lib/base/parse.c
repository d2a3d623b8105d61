#include "lib/base/parse.h"

#include <stdckdint.h>
#include <stddef.h>

struct unit {
	const char *name;
	uint64_t scale;
};

static const char *skip_whitespace(const char *text)
{
	while (*text == ' ' || *text == '\t' || *text == '\n' || *text == '\r')
		text++;
	return text;
}

static bool is_digit(char character)
{
	return character >= '0' && character <= '9';
}

bool kp_matches_keyword(const char *text, const char *word)
{
	for (text = skip_whitespace(text); *word; text++, word++)
		if ((*text >= 'A' && *text <= 'Z' ? *text - 'A' + 'a' : *text) != *word)
			return false;
	return !*skip_whitespace(text);
}

bool kp_parse_switch(const char *text, bool *value)
{
	static const char *const words[] = { "off", "on", "0", "1", "no", "yes", "false", "true" };

	for (size_t i = 0; i < KP_COUNT_OF(words); i++) {
		if (kp_matches_keyword(text, words[i])) {
			*value = i % 2;
			return true;
		}
	}
	return false;
}

/* Reads 12.5 as 125 over 10. Returns what follows, or nullptr. */
static const char *scan_fraction(const char *text, uint64_t *numerator, uint64_t *denominator)
{
	bool seen_digit = false, seen_point = false;

	*numerator = 0;
	*denominator = 1;
	for (text = skip_whitespace(text);; text++) {
		if (is_digit(*text)) {
			if (ckd_mul(numerator, *numerator, 10) ||
			    ckd_add(numerator, *numerator, (unsigned)(*text - '0')) ||
			    (seen_point && ckd_mul(denominator, *denominator, 10)))
				return nullptr;
			seen_digit = true;
		} else if (*text == '.' && !seen_point) {
			seen_point = true;
		} else if (*text != '_' || !seen_digit) {
			return seen_digit ? text : nullptr;
		}
	}
}

static bool parse_scaled(const char *text, const struct unit *units, bool may_round,
			 uint64_t *value)
{
	uint64_t numerator, denominator, product;
	const char *suffix = scan_fraction(text, &numerator, &denominator);

	for (; suffix && units->name; units++) {
		if (!kp_matches_keyword(suffix, units->name))
			continue;
		uint64_t scale = units->scale;
		for (; scale % 10 == 0 && denominator > 1; denominator /= 10)
			scale /= 10;
		if (ckd_mul(&product, numerator, scale) || (!may_round && product % denominator))
			return false;
		*value = product / denominator;
		return true;
	}
	return false;
}

bool kp_parse_count(const char *text, uint64_t *count)
{
	static const struct unit units[] = {
		{ "", 1 }, { "k", 1000 }, { "m", 1000000 }, { "g", 1000000000 }, { nullptr, 0 }
	};

	return parse_scaled(text, units, false, count);
}

bool kp_parse_rate(const char *text, uint64_t *hertz)
{
	static const struct unit units[] = {
		{ "hz", 1 }, { "khz", 1000 }, { "mhz", 1000000 }, { nullptr, 0 }
	};

	return kp_parse_count(text, hertz) || parse_scaled(text, units, false, hertz);
}

bool kp_parse_bytes(const char *text, uint64_t *bytes)
{
	static const struct unit units[] = {
		{ "", 1 },          { "b", 1 },        { "k", 1 << 10 },   { "kb", 1 << 10 },
		{ "kib", 1 << 10 }, { "m", 1 << 20 },  { "mb", 1 << 20 },  { "mib", 1 << 20 },
		{ "g", 1 << 30 },   { "gb", 1 << 30 }, { "gib", 1 << 30 }, { nullptr, 0 }
	};

	return parse_scaled(text, units, true, bytes);
}

bool kp_parse_duration(const char *text, uint64_t *nanoseconds)
{
	static const struct unit units[] = { { "ns", 1 },
					     { "us", 1000 },
					     { "\xc2\xb5s", 1000 },
					     { "ms", 1000000 },
					     { "", KP_NS_PER_SECOND },
					     { "s", KP_NS_PER_SECOND },
					     { "sec", KP_NS_PER_SECOND },
					     { "seconds", KP_NS_PER_SECOND },
					     { "m", 60 * KP_NS_PER_SECOND },
					     { "min", 60 * KP_NS_PER_SECOND },
					     { "h", 3600 * KP_NS_PER_SECOND },
					     { nullptr, 0 } };

	return parse_scaled(text, units, true, nanoseconds);
}
