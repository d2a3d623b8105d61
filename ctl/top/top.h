/* The state of `kgmonctl top`. keys.c updates it, and screen.c draws it. */
#pragma once

#include "ctl/top/listing.h"
#include "ctl/top/poller.h"

/* The input mode, which receives the next key. */
enum kp_top_input {
	KP_INPUT_LISTING,
	KP_INPUT_FILTER,
	KP_INPUT_HELP,
	KP_INPUT_CONFIRM_RESET,
};

struct kp_top {
	struct kp_poller poller;
	struct kp_listing listing;
	enum kp_top_input input;
	bool is_cumulative; /* show the profile since the last reset, not the last interval */
	bool is_frozen;
	bool is_stale;   /* a key press requires a new poll */
	bool has_exited; /* the process has exited, so the view is final */
	bool is_done;
	char *message; /* shown until the next key; or nullptr */
};

void kp_top_handle_key(struct kp_top *top, int key);
void kp_top_draw(struct kp_top *top);

/* Takes ownership of `message`, which may be nullptr. */
void kp_top_set_message(struct kp_top *top, char *message);

/* Line numbers. The last line of the screen is the footer. */
enum {
	KP_LINE_STATE,
	KP_LINE_TOTALS,
	KP_LINE_COUNTERS,
	KP_LINE_NOTE,
	KP_LINE_HEADINGS,
	KP_LINE_FIRST_ROW,
};

void kp_top_draw_summary(const struct kp_top *top);

/* Also scrolls the listing to keep the cursor visible. */
void kp_top_draw_table(struct kp_top *top);

/* The number of listing rows that fit on the screen; at least 1. */
int kp_top_get_page_rows(void);
