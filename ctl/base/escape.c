#include "ctl/base/escape.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "ctl/base/memory.h"

static constexpr int ESCAPE_BYTES = 4; /* \xNN */

size_t kp_decode_utf8(const unsigned char *bytes, uint32_t *code_point)
{
	static const uint32_t min_code_point[] = { 0, 0, 0x80, 0x800, 0x10000 };
	const size_t length = (size_t)__builtin_clz(~((uint32_t)bytes[0] << 24));
	uint32_t value = bytes[0] & (0x7fU >> length);

	if (length == 1 || length > 4)
		return 0;
	for (size_t i = 1; i < length; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		value = value << 6 | (bytes[i] & 0x3fU);
	}
	if (value < min_code_point[length] || value > 0x10ffff ||
	    (value >= 0xd800 && value <= 0xdfff))
		return 0;
	*code_point = value;
	return length ? length : 1;
}

static bool is_terminal_control(uint32_t code_point)
{
	return code_point < 0x20 || (code_point >= 0x7f && code_point < 0xa0) ||
	       (code_point >= 0x2028 && code_point <= 0x202e) ||
	       (code_point >= 0x2066 && code_point <= 0x2069);
}

size_t kp_count_printable_ascii(const char *text)
{
	size_t length = 0;

	while (text[length] >= ' ' && text[length] <= '~')
		length++;
	return length;
}

static char *escape_bytes(const char *text, bool escapes_controls)
{
	if (!text[kp_count_printable_ascii(text)])
		return kp_xstrdup(text);

	char *copy = kp_xcalloc(strlen(text) + 1, ESCAPE_BYTES);
	char *end = copy;

	for (const unsigned char *next = (const unsigned char *)text; *next;) {
		uint32_t code_point;
		const size_t length = kp_decode_utf8(next, &code_point);

		if (length && !(escapes_controls && is_terminal_control(code_point))) {
			end = mempcpy(end, next, length);
			next += length;
		} else {
			end += sprintf(end, "\\x%02x", *next++);
		}
	}
	return copy;
}

char *kp_escape_text(const char *text)
{
	return escape_bytes(text, true);
}

char *kp_escape_invalid_utf8(const char *text)
{
	return escape_bytes(text, false);
}

void kp_print_escaped(const char *text, FILE *stream)
{
	char *escaped = kp_escape_text(text);

	fputs(escaped, stream);
	free(escaped);
}

static bool needs_quotes(const char *text)
{
	for (const char *next = text; *next; next++)
		if (!isalnum((unsigned char)*next) && !strchr("_-+./,:@%", *next))
			return true;
	return !*text;
}

char *kp_quote_for_shell(const char *text)
{
	static const char quote[] = "'\\''";

	if (!needs_quotes(text))
		return kp_xstrdup(text);

	char *quoted = kp_xcalloc(strlen(text) + 1, sizeof(quote));
	char *end = quoted;

	*end++ = '\'';
	for (; *text; text++) {
		if (*text == '\'')
			end = stpcpy(end, quote);
		else
			*end++ = *text;
	}
	*end = '\'';
	return quoted;
}
