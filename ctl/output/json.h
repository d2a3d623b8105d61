/* A streaming JSON writer. Its output is ASCII, so C1 controls cannot reach a terminal. */
#pragma once

#include <stdint.h>
#include <stdio.h>

enum kp_json_layout : uint8_t {
	KP_JSON_RECORDS,  /* one line per top-level member and per array element */
	KP_JSON_INDENTED, /* one line per member and element, at every depth */
	KP_JSON_COMPACT,  /* no whitespace, except for kp_json_break_line() */
};

/* Initialize the first three fields and zero the rest. */
struct kp_json_writer {
	FILE *out; /* nullptr discards the output */
	enum kp_json_layout layout;
	bool escapes_for_display; /* apply kp_escape_text, and escape '<' for use in <script> */

	unsigned depth;
	bool has_member; /* the innermost object or array is not empty */
	bool breaks_line;
};

/*
 * `key` is written without escaping; it is nullptr for the top-level value and array elements.
 * `bracket` is one of "{[" or "}]". Closing the top-level value also writes a newline.
 */
void kp_json_open(struct kp_json_writer *json, const char *key, char bracket);
void kp_json_close(struct kp_json_writer *json, char bracket);

/* Starts the next member or element on a new line. */
void kp_json_break_line(struct kp_json_writer *json);

/* Invalid UTF-8 in `text` becomes \xNN, and nullptr becomes null. */
void kp_json_put_string(struct kp_json_writer *json, const char *key, const char *text);

/* A string in the form "0x1f". */
void kp_json_put_address(struct kp_json_writer *json, const char *key, uint64_t address);
void kp_json_put_null(struct kp_json_writer *json, const char *key);
void kp_json_put_bool(struct kp_json_writer *json, const char *key, bool value);
void kp_json_put_int(struct kp_json_writer *json, const char *key, int64_t value);

/* 15 significant digits, which hides rounding errors. NaN and infinities become null. */
void kp_json_put_double(struct kp_json_writer *json, const char *key, double value);

/* A count above INT64_MAX is written as a double, because many parsers reject such integers. */
void kp_json_put_count(struct kp_json_writer *json, const char *key, uint64_t count);

/* Writes null unless `is_known`. */
void kp_json_put_count_if(struct kp_json_writer *json, const char *key, bool is_known,
			  uint64_t count);

/* Writes nanoseconds as seconds if `is_time`, and an event count otherwise. */
void kp_json_put_weight(struct kp_json_writer *json, const char *key, bool is_time,
			uint64_t weight);

#define KP_WEIGHT_KEY(prefix, is_time) ((is_time) ? prefix "seconds" : prefix "events")
