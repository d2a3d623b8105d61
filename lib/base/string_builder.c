#include "lib/base/string_builder.h"

#include <stdckdint.h>

#include "lib/base/syscall.h"

struct kp_string_builder kp_string_builder_init(char *bytes, size_t capacity)
{
	bytes[0] = '\0';
	return (struct kp_string_builder){ .bytes = bytes, .capacity = capacity };
}

void kp_string_append_char(struct kp_string_builder *text, char character)
{
	if (text->length + 1 >= text->capacity) {
		text->overflowed = true;
		return;
	}
	text->bytes[text->length++] = character;
	text->bytes[text->length] = '\0';
}

void kp_string_append(struct kp_string_builder *text, const char *string)
{
	for (; *string && !text->overflowed; string++)
		kp_string_append_char(text, *string);
}

void kp_string_append_printable(struct kp_string_builder *text, const char *name, size_t max_length)
{
	for (size_t i = 0; i < max_length && name[i] && !text->overflowed; i++)
		kp_string_append_char(text, name[i] >= ' ' && name[i] <= '~' ? name[i] : '?');
}

void kp_string_append_number(struct kp_string_builder *text, uint64_t number, unsigned base,
			     unsigned width, char pad)
{
	char digits[64];
	unsigned count = 0;

	do {
		digits[count++] = "0123456789abcdef"[number % base];
		number /= base;
	} while (number);
	for (; width > count; width--)
		kp_string_append_char(text, pad);
	while (count)
		kp_string_append_char(text, digits[--count]);
}

void kp_string_append_decimal(struct kp_string_builder *text, uint64_t number)
{
	kp_string_append_number(text, number, 10, 0, ' ');
}

void kp_string_append_hex(struct kp_string_builder *text, uint64_t number)
{
	kp_string_append_number(text, number, 16, 0, ' ');
}

int kp_string_write(const struct kp_string_builder *text, int fd)
{
	for (size_t done = 0; done < text->length;) {
		const long written = kp_syscall(write, fd, text->bytes + done, text->length - done);

		if (written > 0)
			done += (size_t)written;
		else if (written != -EINTR)
			return written ? (int)written : -EIO;
	}
	return 0;
}

const char *kp_skip_prefix(const char *string, const char *prefix)
{
	while (*prefix)
		if (*string++ != *prefix++)
			return nullptr;
	return string;
}

static unsigned parse_digit(char character)
{
	const char lower = (char)(character | 0x20);

	if (character >= '0' && character <= '9')
		return (unsigned)(character - '0');
	return lower >= 'a' && lower <= 'f' ? (unsigned)(lower - 'a' + 10) : 16;
}

const char *kp_scan_number(const char *string, unsigned base, uint64_t *number)
{
	const char *next = string;
	uint64_t value = 0;

	for (; parse_digit(*next) < base; next++)
		if (ckd_mul(&value, value, base) || ckd_add(&value, value, parse_digit(*next)))
			return nullptr;
	if (next == string)
		return nullptr;
	*number = value;
	return next;
}
