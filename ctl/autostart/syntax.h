/*
 * Parsing and quoting for systemd.syntax(7), and for EnvironmentFile= in systemd.exec(5). The
 * caller frees returned strings, except that of kp_extract_word.
 */
#pragma once

#include <stdio.h>

/* Parses a unit file in place. Initialize only `rest`. */
struct kp_unit_reader {
	char *rest;
	const char *section; /* with its brackets */
	const char *key;
	char *value;
};

bool kp_read_assignment(struct kp_unit_reader *reader);

/* Consumes the next word of a value, and unquotes and unescapes it in place. */
char *kp_extract_word(char **rest);

/* The last value that an environment file assigns to `variable`, or nullptr. */
char *kp_find_environment_value(const char *text, const char *variable);

/* Quotes `text` as one word of a setting, in which systemd expands specifiers. */
char *kp_quote_keeping_specifiers(const char *text);

/* Doubles each occurrence of `special`. */
char *kp_escape_by_doubling(const char *text, char special);

/* Quote `text` as one literal word of a setting, and of a command line. */
char *kp_quote_word(const char *text);
char *kp_quote_argument(const char *text);

/* Whether systemd accepts the quoted `path` as an executable or in a list of paths. */
bool kp_is_safe_unit_path(const char *path);

void kp_write_environment_line(FILE *to, const char *variable, const char *value);
