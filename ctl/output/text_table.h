/*
 * Tables of numeric columns followed by a name. On a terminal, rows are styled and fitted to its
 * width. Otherwise they are plain, with full names and no thousands separators.
 */
#pragma once

#include <stdio.h>
#include <string.h>

#include "ctl/output/number.h"

enum kp_style {
	KP_STYLE_PLAIN,
	KP_STYLE_BOLD,
	KP_STYLE_DIM,
	KP_STYLE_RED,
	KP_STYLE_GREEN,
	KP_STYLE_YELLOW,
};

struct kp_text_table {
	FILE *out;
	size_t width; /* width and height are SIZE_MAX unless `out` is a terminal */
	size_t height;
	bool is_terminal;
	bool has_styles;
	size_t used; /* bytes of `row`; the remainder is spaces */
	char row[512];
};

struct kp_text_table kp_text_table_init(FILE *out);

/* Reserves a column and returns the end of its text, or nullptr if the column is hidden. */
static inline char *kp_text_table_reserve(struct kp_text_table *table, size_t width, size_t length)
{
	const size_t size = KP_MAX(width, length) + 1;

	if (width == 0 || size >= sizeof(table->row) - table->used)
		return nullptr;
	table->used += size;
	return table->row + table->used - 1;
}

/* kp_column_* append a right-aligned column to the row. A `width` of 0 hides it. */
static inline void kp_column_text(struct kp_text_table *table, size_t width, const char *text)
{
	const size_t length = strlen(text);
	char *end = kp_text_table_reserve(table, width, length);

	for (size_t i = 0; end && i < length; i++)
		(end - length)[i] = text[i];
}

KP_ALWAYS_INLINE void kp_column_decimal(struct kp_text_table *table, size_t width,
					struct kp_decimal decimal)
{
	char *end = kp_text_table_reserve(table, width, kp_decimal_get_length(decimal));

	if (end)
		kp_decimal_write(decimal, end);
}

void kp_column_count(struct kp_text_table *table, size_t width, uint64_t count);
void kp_column_weight(struct kp_text_table *table, size_t width, bool is_time, uint64_t weight);

/* Prints the row, escaping `name` and `detail`. The detail is dropped if it does not fit. */
void kp_text_table_end_row(struct kp_text_table *table, enum kp_style style, const char *name,
			   const char *detail);

/* Prints escaped, word-wrapped text. */
KP_PRINTF(3)
void kp_print_paragraph(struct kp_text_table *table, enum kp_style style, const char *format, ...);
