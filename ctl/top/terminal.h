/* The curses layer of `top`: setup and teardown, key input and styled text. */
#pragma once

#include <stdint.h>

#include "ctl/base/error.h"

enum kp_top_style {
	KP_TOP_PLAIN,
	KP_TOP_BOLD,
	KP_TOP_DIM,
	KP_TOP_ACTIVE,
	KP_TOP_WARNING,
	KP_TOP_ALERT,
	KP_TOP_HEADING,
	KP_TOP_SORT_HEADING,
	KP_TOP_CURSOR,
	KP_TOP_STYLE_COUNT,
};

/* Results other than characters and the KEY_ codes of curses. */
enum {
	KP_KEY_NONE = -1, /* the deadline passed */
	KP_KEY_QUIT = -2, /* a termination signal, or a terminal hangup */
};

/*
 * Fails without a terminal that can position the cursor. An atexit handler restores the terminal
 * and prints the last message that kp_terminal_take_message has not consumed.
 */
[[nodiscard]] bool kp_terminal_open(struct kp_error *error);

/* `deadline_ns` is on CLOCK_MONOTONIC. */
int kp_terminal_read_key(uint64_t deadline_ns);

/* Returns the last new line of standard error, which the caller frees; or nullptr. */
char *kp_terminal_take_message(void);

/* Draws escaped text, clipped to `width` and to the screen. Returns the next column. */
int kp_terminal_draw_text(int line, int column, int width, enum kp_top_style style,
			  const char *text);

/* Fills a line with the background of `style`. */
void kp_terminal_fill_line(int line, enum kp_top_style style);
