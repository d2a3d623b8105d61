#include "ctl/output/abbreviate.h"

#include <ctype.h>
#include <string.h>

#define ELLIPSIS "..."

/* Returns the bracket that matches the one at `start`, or nullptr. */
static const char *find_closing_bracket(const char *start, char close)
{
	size_t depth = 0;

	for (const char *next = start; *next; next++) {
		depth += *next == *start;
		if (*next == close && --depth == 0)
			return next;
	}
	return nullptr;
}

/*
 * Turns f<A<B>, C>(D) into f<>(D), or into f<A<B>, C>(). Only brackets that follow an identifier
 * are stripped, so Rust's <T as Trait>::f and (anonymous namespace) are kept.
 */
static void strip_bracket_contents(char *name, char open, char close)
{
	char *output = name;

	for (const char *input = name; *input;) {
		const bool follows_name = output > name && (isalnum((unsigned char)output[-1]) ||
							    strchr("_>])", output[-1]));

		*output++ = *input;
		if (*input != open || !follows_name) {
			input++;
			continue;
		}

		const char *end = find_closing_bracket(input, close);

		if (!end) {
			memmove(output, input + 1, strlen(input));
			return;
		}
		input = end;
	}
	*output = '\0';
}

static bool is_utf8_continuation(char byte)
{
	return (byte & 0xc0) == 0x80;
}

/* Measures bytes, which are an upper bound on display columns. */
void kp_abbreviate_name(char *name, size_t max_width)
{
	if (strlen(name) > max_width)
		strip_bracket_contents(name, '<', '>');
	if (strlen(name) > max_width && strstr(name, "::"))
		strip_bracket_contents(name, '(', ')');
	if (strlen(name) > max_width && strstr(name, " [clone ."))
		*strstr(name, " [clone .") = '\0';

	const size_t length = strlen(name);

	if (length <= max_width)
		return;

	const size_t kept = max_width - strlen(ELLIPSIS);
	const bool starts_with_scope = strstr(name, "::") && !strstr(name, "  ");
	size_t head = starts_with_scope ? 0 : kept / 2, tail = length - (kept - head);

	while (head > 0 && is_utf8_continuation(name[head]))
		head--;
	while (is_utf8_continuation(name[tail]))
		tail++;
	memmove(mempcpy(name + head, ELLIPSIS, strlen(ELLIPSIS)), name + tail, length - tail + 1);
}
