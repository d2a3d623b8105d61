/* Parses user-supplied values, ignoring case and surrounding whitespace. */
#pragma once

#include <stdint.h>

#include "include/annotations.h"

/* Whether `text` is `word`, which is in lower case. */
bool kp_matches_keyword(const char *text, const char *word);

/* on, off, 1, 0, yes, no, true, false */
bool kp_parse_switch(const char *text, bool *value);

/* 1000, 1k, 2.5M, 100_000 */
bool kp_parse_count(const char *text, uint64_t *count);

/* A count, or 997Hz, 10 kHz */
bool kp_parse_rate(const char *text, uint64_t *hertz);

/* 4096, 64k, 16MB, 1GiB: all in powers of 1024 */
bool kp_parse_bytes(const char *text, uint64_t *bytes);

/* 5s, 500ms, 1.5m, 2h, 100us; a bare number is in seconds */
bool kp_parse_duration(const char *text, uint64_t *nanoseconds);
