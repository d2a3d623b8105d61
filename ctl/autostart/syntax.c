#include "ctl/autostart/syntax.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "ctl/base/memory.h"

#define WHITESPACE " \t\r"
/* The characters that a backslash escapes inside an environment file's double quotes. */
#define SHELL_SPECIALS "\"\\`$"

static char *trim_whitespace(char *text)
{
	text += strspn(text, WHITESPACE);
	for (char *end = text + strlen(text); end > text && strchr(WHITESPACE, end[-1]);)
		*--end = '\0';
	return text;
}

static bool is_comment(const char *line)
{
	line += strspn(line, WHITESPACE);
	return *line == '#' || *line == ';';
}

static bool is_continued(const char *line, size_t length)
{
	size_t backslashes = 0;

	while (backslashes < length && line[length - 1 - backslashes] == '\\')
		backslashes++;
	return backslashes % 2 == 1;
}

/* Joins lines that end in a backslash, skipping comments between them. */
static char *read_line(char **rest)
{
	char *const start = *rest;
	char *end = start;

	for (char *line; (line = strsep(rest, "\n"));) {
		const size_t length = strcspn(line, "\r");

		if (is_comment(line))
			continue;
		memmove(end, line, length);
		end += length;
		if (!is_continued(end - length, length))
			break;
		end[-1] = ' ';
	}
	*end = '\0';
	return trim_whitespace(start);
}

bool kp_read_assignment(struct kp_unit_reader *reader)
{
	while (reader->rest) {
		char *line = read_line(&reader->rest);

		if (*line == '[') {
			reader->section = line;
		} else if (reader->section && strchr(line, '=')) {
			reader->key = trim_whitespace(strsep(&line, "="));
			reader->value = trim_whitespace(line);
			return true;
		}
	}
	return false;
}

static char parse_escaped_number(char **source, int max_digits, int base)
{
	char digits[4];
	char *end;

	snprintf(digits, sizeof digits, "%.*s", max_digits, *source);

	const long value = strtol(digits, &end, base);

	*source += end - digits;
	return (char)value;
}

/* `from` is just past a backslash. */
static char parse_escape(char **source)
{
	static const char letters[] = "abfnrtvs", values[] = "\a\b\f\n\r\t\v ";

	if (isdigit((unsigned char)**source))
		return parse_escaped_number(source, 3, 8);

	const char letter = *(*source)++;
	const char *match = strchr(letters, letter);

	if (letter == 'x')
		return parse_escaped_number(source, 2, 16);
	return match ? values[match - letters] : letter;
}

char *kp_extract_word(char **rest)
{
	char *const word = *rest + strspn(*rest, WHITESPACE);
	char *source = word, *out = word;
	char quote = '\0';

	if (!*word)
		return nullptr;
	while (*source && (quote || !strchr(WHITESPACE, *source))) {
		const char next = *source++;

		if (next == '\\' && *source)
			*out++ = parse_escape(&source);
		else if (next == quote)
			quote = '\0';
		else if (!quote && (next == '"' || next == '\''))
			quote = next;
		else
			*out++ = next;
	}
	*rest = *source ? source + 1 : source;
	*out = '\0';
	return word;
}

/* These two copy a part of an environment file's value, and return the end of that part. */
static const char *copy_quoted(const char *source, char **out)
{
	const char quote = *source++;

	for (; *source && *source != quote; source++) {
		const bool escapes = quote == '"' && *source == '\\' && source[1] &&
				     strchr(SHELL_SPECIALS "\n", source[1]);

		if (!escapes || *++source != '\n')
			*(*out)++ = *source;
	}
	return *source ? source + 1 : source;
}

static const char *copy_unquoted(const char *source, char **out)
{
	char *end = *out;

	for (; *source && *source != '\n'; source++) {
		const bool escapes = *source == '\\' && source[1];

		if (escapes && *++source == '\n')
			continue;
		*end++ = *source;
		if (escapes || !strchr(WHITESPACE, *source))
			*out = end;
	}
	return source;
}

static const char *copy_value(const char *source, char *out)
{
	source += strspn(source, WHITESPACE);
	while (*source == '"' || *source == '\'') {
		source = copy_quoted(source, &out);
		source += strspn(source, WHITESPACE);
	}
	source = copy_unquoted(source, &out);
	*out = '\0';
	return source;
}

char *kp_find_environment_value(const char *text, const char *variable)
{
	char *value = kp_xcalloc(strlen(text) + 1, 1);
	char *last = nullptr;

	while (*(text += strspn(text, WHITESPACE "\n"))) {
		const char *name = text;

		text += strcspn(text, is_comment(text) ? "\n" : "=\n");
		if (*text != '=')
			continue;
		text = copy_value(text + 1, value);
		if (strcspn(name, WHITESPACE "=") == strlen(variable) &&
		    strncmp(name, variable, strlen(variable)) == 0) {
			free(last);
			last = kp_xstrdup(value);
		}
	}
	free(value);
	return last;
}

char *kp_quote_keeping_specifiers(const char *text)
{
	char *const quoted = kp_xcalloc(strlen(text) + 1, sizeof "\\xNN");
	char *out = stpcpy(quoted, "\"");

	for (const unsigned char *byte = (const unsigned char *)text; *byte; byte++)
		if (*byte < ' ' || *byte > '~')
			out += sprintf(out, "\\x%02x", *byte);
		else
			out += sprintf(out, "%s%c", strchr("\"\\", *byte) ? "\\" : "", *byte);
	*out = '"';
	return quoted;
}

char *kp_escape_by_doubling(const char *text, char special)
{
	char *const doubled = kp_xcalloc(strlen(text) + 1, 2);

	for (char *out = doubled; *text; text++) {
		if (*text == special)
			*out++ = special;
		*out++ = *text;
	}
	return doubled;
}

char *kp_quote_word(const char *text)
{
	char *literal = kp_escape_by_doubling(text, '%');
	char *quoted = kp_quote_keeping_specifiers(literal);

	free(literal);
	return quoted;
}

char *kp_quote_argument(const char *text)
{
	char *literal = kp_escape_by_doubling(text, '$');
	char *quoted = kp_quote_word(literal);

	free(literal);
	return quoted;
}

bool kp_is_safe_unit_path(const char *path)
{
	for (const unsigned char *byte = (const unsigned char *)path; *byte; byte++)
		if (*byte < ' ' || *byte > '~' || strchr("\"'\\$", *byte))
			return false;
	return true;
}

void kp_write_environment_line(FILE *out, const char *variable, const char *value)
{
	fprintf(out, "%s=\"", variable);
	for (; *value; value++)
		fprintf(out, "%s%c", strchr(SHELL_SPECIALS, *value) ? "\\" : "", *value);
	fputs("\"\n", out);
}
