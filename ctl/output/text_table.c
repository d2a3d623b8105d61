#include "ctl/output/text_table.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "ctl/base/escape.h"
#include "ctl/base/memory.h"
#include "ctl/output/abbreviate.h"

static constexpr int MIN_NAME_WIDTH = 12;

struct kp_text_table kp_text_table_init(FILE *out)
{
	struct kp_text_table table = { .out = out, .width = SIZE_MAX, .height = SIZE_MAX };
	struct winsize window;

	memset(table.row, ' ', sizeof(table.row));
	if (ioctl(fileno(out), TIOCGWINSZ, &window) != 0)
		return table;

	const char *no_color = getenv("NO_COLOR"), *terminal = getenv("TERM");

	table.is_terminal = true;
	table.width = window.ws_col != 0 ? window.ws_col : 80;
	table.height = window.ws_row != 0 ? window.ws_row : 24;
	table.has_styles = !(no_color && *no_color) && terminal && strcmp(terminal, "dumb") != 0;
	return table;
}

static void set_style(const struct kp_text_table *table, enum kp_style style)
{
	static const char *const codes[] = {
		[KP_STYLE_PLAIN] = "\033[0m",  [KP_STYLE_BOLD] = "\033[1m",
		[KP_STYLE_DIM] = "\033[2m",    [KP_STYLE_RED] = "\033[31m",
		[KP_STYLE_GREEN] = "\033[32m", [KP_STYLE_YELLOW] = "\033[33m",
	};

	if (table->has_styles)
		fputs(codes[style], table->out);
}

/* Drops `detail` before abbreviating `name`. */
static void fit_to_width(const struct kp_text_table *table, char *name, char *detail)
{
	const size_t max_width = KP_MAX(table->width, table->used + MIN_NAME_WIDTH) - table->used;

	kp_abbreviate_name(name, max_width);
	if (strlen(name) + strlen("  ") + strlen(detail) > max_width)
		detail[0] = '\0';
}

static void print_escaped_row(const struct kp_text_table *table, enum kp_style style,
			      const char *name, const char *detail)
{
	char *escaped_name = kp_escape_text(name), *escaped_detail = kp_escape_text(detail);

	if (table->is_terminal)
		fit_to_width(table, escaped_name, escaped_detail);
	set_style(table, style);
	fwrite_unlocked(table->row, 1, table->used, table->out);
	fputs_unlocked(escaped_name, table->out);
	if (*escaped_detail) {
		set_style(table, KP_STYLE_DIM);
		fputs_unlocked("  ", table->out);
		fputs_unlocked(escaped_detail, table->out);
	}
	set_style(table, KP_STYLE_PLAIN);
	putc_unlocked('\n', table->out);
	free(escaped_detail);
	free(escaped_name);
}

/* Fast path: completes an ASCII row in the buffer and writes it with one call. */
static bool try_print_ascii_row(struct kp_text_table *table, const char *name, const char *detail)
{
	const size_t name_length = kp_count_printable_ascii(name),
		     detail_length = *detail ? kp_count_printable_ascii(detail) : 0;
	const size_t length =
		table->used + name_length + (*detail ? strlen("  ") + detail_length : 0);

	if (table->is_terminal || name[name_length] || detail[detail_length] ||
	    length >= sizeof(table->row))
		return false;
	memcpy(table->row + table->used, name, name_length);
	if (*detail)
		memcpy(table->row + length - detail_length, detail, detail_length);
	table->row[length] = '\n';
	table->used = length + 1;
	fwrite_unlocked(table->row, 1, table->used, table->out);
	return true;
}

void kp_text_table_end_row(struct kp_text_table *table, enum kp_style style, const char *name,
			   const char *detail)
{
	if (table->used != 0 && *name)
		table->used++;
	else if (table->used != 0)
		table->used--;
	if (!try_print_ascii_row(table, name, detail))
		print_escaped_row(table, style, name, detail);
	memset(table->row, ' ', table->used);
	table->used = 0;
}

void kp_column_count(struct kp_text_table *table, size_t width, uint64_t count)
{
	kp_column_decimal(table, width, kp_decimal_from_count(count, table->is_terminal));
}

void kp_column_weight(struct kp_text_table *table, size_t width, bool is_time, uint64_t weight)
{
	if (is_time)
		kp_column_decimal(table, width, kp_decimal_from_ns(weight));
	else
		kp_column_count(table, width, weight);
}

static void wrap_lines(char *text, size_t width)
{
	while (strlen(text) > width) {
		char *space = memrchr(text, ' ', width + 1);

		if (!space)
			space = strchr(text, ' ');
		if (!space)
			return;
		*space = '\n';
		text = space + 1;
	}
}

void kp_print_paragraph(struct kp_text_table *table, enum kp_style style, const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	if (vasprintf(&text, format, arguments) < 0)
		text = nullptr;
	va_end(arguments);

	char *escaped = kp_escape_text(kp_check_alloc(text));

	wrap_lines(escaped, table->width);
	set_style(table, style);
	fputs(escaped, table->out);
	set_style(table, KP_STYLE_PLAIN);
	putc('\n', table->out);
	free(escaped);
	free(text);
}
