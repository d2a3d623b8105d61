/* Draws the listing as a table. */
#include <curses.h>
#include <stdlib.h>
#include <string.h>

#include "ctl/base/escape.h"
#include "ctl/output/abbreviate.h"
#include "ctl/output/number.h"
#include "ctl/top/terminal.h"
#include "ctl/top/top.h"

static constexpr int NAME_COLUMN = 45;
static constexpr int MIN_WIDTH_WITH_OBJECTS = 100;
static constexpr int MIN_NAME_WIDTH = 12;
static constexpr int WARNING_PERCENT = 3;
static constexpr int ALERT_PERCENT = 10;

enum column {
	SELF_PERCENT,
	SELF,
	TOTAL_PERCENT,
	CALLS,
	PER_CALL,
	COLUMN_COUNT,
};

static const struct {
	const char *window_heading, *cumulative_heading;
	int end; /* values are right-aligned to this column */
	enum kp_top_sort sort;
} columns[COLUMN_COUNT] = {
	[SELF_PERCENT] = { "SELF%", "SELF%", 6, KP_SORT_SELF },
	[SELF] = { "SELF/s", "SELF", 15, KP_SORT_SELF },
	[TOTAL_PERCENT] = { "TOTAL%", "TOTAL%", 23, KP_SORT_TOTAL },
	[CALLS] = { "CALLS/s", "CALLS", 33, KP_SORT_CALLS },
	[PER_CALL] = { "PER CALL", "PER CALL", 43, KP_SORT_PER_CALL },
};

int kp_top_get_page_rows(void)
{
	return KP_MAX(LINES - KP_LINE_FIRST_ROW - 1, 1);
}

static int get_object_column(void)
{
	return COLS < MIN_WIDTH_WITH_OBJECTS ? COLS + 1 : COLS - KP_MIN(COLS / 8, 24);
}

static void draw_value(int line, enum column column, enum kp_top_style style, const char *text)
{
	kp_terminal_draw_text(line, columns[column].end - (int)strlen(text), COLS, style, text);
}

static void draw_headings(const struct kp_top *top)
{
	const enum kp_top_sort sort = top->listing.sort;

	kp_terminal_fill_line(KP_LINE_HEADINGS, KP_TOP_HEADING);
	for (enum column i = 0; i < COLUMN_COUNT; i++)
		draw_value(KP_LINE_HEADINGS, i,
			   columns[i].sort == sort ? KP_TOP_SORT_HEADING : KP_TOP_HEADING,
			   top->poller.window_ns ? columns[i].window_heading
						 : columns[i].cumulative_heading);
	kp_terminal_draw_text(KP_LINE_HEADINGS, NAME_COLUMN, COLS,
			      sort == KP_SORT_NAME ? KP_TOP_SORT_HEADING : KP_TOP_HEADING,
			      "FUNCTION");
	kp_terminal_draw_text(KP_LINE_HEADINGS, get_object_column(), COLS, KP_TOP_HEADING,
			      "OBJECT");
}

/* Counts are exact, so they are scaled only if the column requires it. */
static struct kp_number_text format_calls(double calls)
{
	if (calls >= 1e7 - 0.5 || (calls > 0 && calls < 0.995))
		return kp_format_scaled(false, calls);
	return kp_format_count((uint64_t)(calls + 0.5), true);
}

static void format_values(const struct kp_poller *poller, const struct kp_top_row *row,
			  struct kp_number_text values[COLUMN_COUNT])
{
	const struct kp_view *view = poller->view;
	const double scale = poller->window_ns ? 1e9 / (double)poller->window_ns : 1;

	if (row->role == KP_ROLE_FUNCTION)
		values[SELF_PERCENT] = kp_format_percent(row->self, view->total.value);
	if (row->self)
		values[SELF] = kp_format_scaled(view->is_time, (double)row->self * scale);
	values[TOTAL_PERCENT] = kp_format_percent(row->total, view->total.value);
	if (row->has_calls)
		values[CALLS] = format_calls((double)row->calls * scale);
	if (row->calls && row->total && view->has_per_call)
		values[PER_CALL] = kp_format_scaled(view->is_time, kp_top_row_get_per_call(row));
}

static enum kp_top_style select_percent_style(const struct kp_view *view,
					      const struct kp_top_row *row)
{
	const double percent = row->self ? 100 * (double)row->self / (double)view->total.value : 0;

	if (percent >= ALERT_PERCENT)
		return KP_TOP_ALERT;
	return percent >= WARNING_PERCENT ? KP_TOP_WARNING : KP_TOP_PLAIN;
}

static void draw_name(int line, int column, enum kp_top_style style, const char *name)
{
	const int max_width = get_object_column() - 1 - column;
	char *printable = kp_escape_text(name);

	kp_abbreviate_name(printable, (size_t)KP_MAX(max_width, MIN_NAME_WIDTH));
	kp_terminal_draw_text(line, column, max_width, style, printable);
	free(printable);
}

static void draw_row(const struct kp_top *top, size_t index, int line)
{
	static const char *const roles[] = { [KP_ROLE_CALLER] = "  caller ",
					     [KP_ROLE_FUNCTION] = "",
					     [KP_ROLE_CALLEE] = "  callee " };
	const struct kp_view *view = top->poller.view;
	const struct kp_top_row *row = &top->listing.rows[index];
	const struct kp_view_object *object = &view->objects[row->function->object];
	const bool is_cursor = index == top->listing.cursor;
	const bool is_expanded = top->listing.expanded.name && row->role == KP_ROLE_FUNCTION;
	const enum kp_top_style plain = is_cursor     ? KP_TOP_CURSOR
					: is_expanded ? KP_TOP_BOLD
						      : KP_TOP_PLAIN;
	const enum kp_top_style dim = is_cursor ? KP_TOP_CURSOR : KP_TOP_DIM;
	struct kp_number_text values[COLUMN_COUNT] = { 0 };

	format_values(&top->poller, row, values);
	kp_terminal_fill_line(line, plain);
	for (enum column i = 0; i < COLUMN_COUNT; i++)
		draw_value(line, i,
			   i == SELF_PERCENT && !is_cursor ? select_percent_style(view, row)
							   : plain,
			   values[i].text);
	draw_name(line, kp_terminal_draw_text(line, NAME_COLUMN, COLS, dim, roles[row->role]),
		  plain, row->function->name);
	if (*object->path)
		kp_terminal_draw_text(line, get_object_column(), COLS, dim, object->name);
}

static const char *get_empty_message(const struct kp_top *top)
{
	if (top->listing.expanded.name)
		return "The function did not run in this window. Esc goes back.";
	if (top->poller.view->function_count)
		return "No name matches the filter. Esc clears it.";
	if (!top->has_exited && strcmp(kp_target_get_state(top->poller.target), "on") != 0)
		return "Nothing is being recorded. Press o to switch on, or a for the whole profile.";
	return top->poller.window_ns
		       ? "Idle: no samples and no calls. Press a for the whole profile."
		       : "The profile is empty.";
}

static void scroll_to_cursor(struct kp_listing *listing, size_t page_rows)
{
	listing->first_visible = KP_MIN(listing->first_visible, listing->cursor);
	listing->first_visible =
		KP_MIN(listing->first_visible, listing->count - KP_MIN(listing->count, page_rows));
	if (listing->cursor >= listing->first_visible + page_rows)
		listing->first_visible = listing->cursor + 1 - page_rows;
}

void kp_top_draw_table(struct kp_top *top)
{
	struct kp_listing *listing = &top->listing;
	const size_t page_rows = (size_t)kp_top_get_page_rows();

	scroll_to_cursor(listing, page_rows);
	draw_headings(top);
	for (size_t i = 0; i < page_rows && listing->first_visible + i < listing->count; i++)
		draw_row(top, listing->first_visible + i, KP_LINE_FIRST_ROW + (int)i);
	if (listing->count == 0)
		kp_terminal_draw_text(KP_LINE_FIRST_ROW + 1, 1, COLS, KP_TOP_PLAIN,
				      get_empty_message(top));
}
