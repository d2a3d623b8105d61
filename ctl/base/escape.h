/* Escaping of untrusted strings, such as symbol names and paths. The caller frees the results. */
#pragma once

#include <stdint.h>
#include <stdio.h>

/*
 * Returns valid UTF-8 that is safe for a terminal: each byte of a control character, bidirectional
 * override or invalid sequence becomes \xNN.
 */
char *kp_escape_text(const char *text);
void kp_print_escaped(const char *text, FILE *stream);

/* Like kp_escape_text, but escapes only invalid sequences. */
char *kp_escape_invalid_utf8(const char *text);

/* Adds single quotes if a POSIX shell needs them. */
char *kp_quote_for_shell(const char *text);

/* Length of the prefix of `text` that is printable ASCII, and so needs no escaping. */
size_t kp_count_printable_ascii(const char *text);

/* Returns the length of the sequence, or 0 if it is invalid. Unlike mbrtowc, it needs no locale. */
size_t kp_decode_utf8(const unsigned char *bytes, uint32_t *code_point);
