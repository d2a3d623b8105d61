/* Screen composition, the help page and the footer. */
#include "ctl/top/top.h"

#include <curses.h>

#include "ctl/top/terminal.h"

static constexpr int HELP_COLUMN = 20;

struct key_hint {
	const char *keys;
	const char *action;
};

static void draw_help(void)
{
	static const struct key_hint help[] = {
		{ "Up Down PgUp PgDn", "move; also Home, End, j, k, g and G" },
		{ "Enter, Right", "open the function's callers and callees" },
		{ "Esc, Left", "go back, or clear the filter" },
		{ "s t c p n", "sort by self, total, calls, per call or name" },
		{ "/", "filter by name" },
		{ "a", "toggle: since the last reset, or the last interval" },
		{ "Space", "freeze the screen" },
		{ "o f", "switch profiling on or off; persists after top exits" },
		{ "r", "reset the profile, for every reader" },
		{ "q", "quit" },
		{ "", "" },
		{ "SELF", "spent in the function itself" },
		{ "TOTAL", "with its callees, from sampled stacks" },
		{ "CALLS", "counted exactly, in code that was compiled with -pg" },
		{ "PER CALL", "its total for each call" },
	};

	for (size_t i = 0; i < KP_COUNT_OF(help); i++) {
		const int line = KP_LINE_HEADINGS + (int)i;

		kp_terminal_draw_text(line, 1, COLS, KP_TOP_BOLD, help[i].keys);
		kp_terminal_draw_text(line, HELP_COLUMN, COLS, KP_TOP_PLAIN, help[i].action);
	}
}

static int draw_footer_text(int column, enum kp_top_style style, const char *text)
{
	return kp_terminal_draw_text(LINES - 1, column, COLS, style, text);
}

static void draw_hints(const struct kp_listing *listing)
{
	const struct key_hint hints[] = {
		{ "q", "quit" },
		{ "?", "help" },
		listing->expanded.name ? (struct key_hint){ "Esc", "back" }
				       : (struct key_hint){ "Enter", "callers" },
		{ "stcpn", "sort" },
		{ "/", *listing->filter ? listing->filter : "filter" },
		{ "a", "all" },
		{ "o", "on" },
		{ "f", "off" },
		{ "r", "reset" },
	};
	int column = 0;

	for (size_t i = 0; i < KP_COUNT_OF(hints); i++) {
		column = draw_footer_text(column, KP_TOP_BOLD, hints[i].keys) + 1;
		column = draw_footer_text(column, KP_TOP_DIM, hints[i].action) + 2;
	}
}

static void draw_footer(const struct kp_top *top)
{
	kp_terminal_fill_line(LINES - 1, KP_TOP_PLAIN);
	if (top->input == KP_INPUT_HELP) {
		draw_footer_text(0, KP_TOP_DIM, "Press any key to go back.");
	} else if (top->input == KP_INPUT_CONFIRM_RESET) {
		draw_footer_text(0, KP_TOP_ALERT, "Discard all recorded data? (y/n)");
	} else if (top->input == KP_INPUT_FILTER) {
		const int column = draw_footer_text(0, KP_TOP_BOLD, "Filter: ");

		draw_footer_text(draw_footer_text(column, KP_TOP_PLAIN, top->listing.filter),
				 KP_TOP_CURSOR, " ");
	} else {
		draw_hints(&top->listing);
	}
}

void kp_top_draw(struct kp_top *top)
{
	erase();
	kp_top_draw_summary(top);
	if (top->input == KP_INPUT_HELP)
		draw_help();
	else
		kp_top_draw_table(top);
	draw_footer(top);
	refresh();
}
