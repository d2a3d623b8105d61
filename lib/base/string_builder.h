/* Building a line of text where stdio may not be used. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "include/annotations.h"

/* `bytes` always ends with NUL. Excess text is dropped and sets `overflowed`. */
struct kp_string_builder {
	char *bytes;
	size_t capacity;
	size_t length;
	bool overflowed;
};

struct kp_string_builder kp_string_builder_init(char *bytes, size_t capacity);
void kp_string_append_char(struct kp_string_builder *text, char character);
void kp_string_append(struct kp_string_builder *text, const char *string);
/* Adds at most `max_length` bytes of an untrusted name, with '?' for all but printable ASCII. */
void kp_string_append_printable(struct kp_string_builder *text, const char *name,
				size_t max_length);
/* Pads on the left with `pad` to `width` characters. */
void kp_string_append_number(struct kp_string_builder *text, uint64_t number, unsigned base,
			     unsigned width, char pad);
void kp_string_append_decimal(struct kp_string_builder *text, uint64_t number);
void kp_string_append_hex(struct kp_string_builder *text, uint64_t number);

/* Writes all of it. Returns 0 or a negative errno. */
int kp_string_write(const struct kp_string_builder *text, int fd);

/* Returns what follows `prefix` in `string`, or nullptr if it starts otherwise. */
const char *kp_skip_prefix(const char *string, const char *prefix);

/* Returns what follows the digits, or nullptr if there are none or they overflow. */
const char *kp_scan_number(const char *string, unsigned base, uint64_t *number);
