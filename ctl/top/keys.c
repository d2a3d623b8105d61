#include <curses.h>
#include <stdlib.h>
#include <string.h>

#include "ctl/base/memory.h"
#include "ctl/target/control.h"
#include "ctl/top/top.h"

#define ESCAPE '\033'
#define DELETE '\177'
#define CONTROL(letter) ((letter) & 0x1f)

/* In the order of enum kp_top_sort. */
static const char sort_keys[] = "stcpn";

void kp_top_set_message(struct kp_top *top, char *message)
{
	free(top->message);
	top->message = message;
}

static void switch_target(struct kp_top *top, enum kp_mode mode)
{
	struct kp_target *target = top->poller.target;
	struct kp_error error;

	kp_target_refresh(target);
	if (!target->is_running)
		kp_top_set_message(top, kp_xstrdup("The process has exited."));
	else if (!kp_target_switch(target, mode, nullptr, &error))
		kp_top_set_message(top, kp_xstrdup(error.message));
}

static void confirm_reset(struct kp_top *top, int key)
{
	top->input = KP_INPUT_LISTING;
	if (key != 'y' && key != 'Y')
		return;

	struct kp_error error;
	const bool is_reset = kp_target_reset(top->poller.target, &error);

	kp_top_set_message(top, kp_xstrdup(is_reset ? "The profile was reset." : error.message));
	top->is_stale = top->is_cumulative;
}

static bool is_enter(int key)
{
	return key == '\n' || key == '\r' || key == KEY_ENTER;
}

static bool is_backspace(int key)
{
	return key == KEY_BACKSPACE || key == DELETE || key == '\b';
}

static void edit_filter(struct kp_top *top, int key)
{
	char *filter = top->listing.filter;
	size_t length = strlen(filter);

	if (is_enter(key) || key == ESCAPE)
		top->input = KP_INPUT_LISTING;
	if (key == ESCAPE || key == CONTROL('u'))
		length = 0;
	else if (is_backspace(key))
		length -= length > 0;
	else if (key >= ' ' && key <= UINT8_MAX && length + 1 < sizeof(top->listing.filter))
		filter[length++] = (char)key;
	filter[length] = '\0';
	kp_listing_sort(&top->listing, top->poller.view, top->listing.sort);
}

/* Returns 0 if the key does not move the cursor. */
static long get_cursor_offset(int key, size_t count)
{
	switch (key) {
	case KEY_UP:
	case 'k':
		return -1;
	case KEY_DOWN:
	case 'j':
		return 1;
	case KEY_PPAGE:
		return -kp_top_get_page_rows();
	case KEY_NPAGE:
		return kp_top_get_page_rows();
	case KEY_HOME:
	case 'g':
		return -(long)count;
	case KEY_END:
	case 'G':
		return (long)count;
	default:
		return 0;
	}
}

static void leave_current_view(struct kp_top *top)
{
	if (!top->listing.expanded.name)
		*top->listing.filter = '\0';
	kp_listing_collapse(&top->listing, top->poller.view);
}

/* Returns false if `key` is not a listing key. */
static bool handle_listing_key(struct kp_top *top, int key)
{
	struct kp_listing *listing = &top->listing;
	const char *sort_key = key > 0 && key < DELETE ? strchr(sort_keys, key) : nullptr;
	const long rows = get_cursor_offset(key, listing->count);

	if (rows)
		kp_listing_move_cursor(listing, top->poller.view, rows);
	else if (sort_key)
		kp_listing_sort(listing, top->poller.view,
				(enum kp_top_sort)(sort_key - sort_keys));
	else if (is_enter(key) || key == KEY_RIGHT)
		kp_listing_expand(listing, top->poller.view);
	else if (key == ESCAPE || key == KEY_LEFT || is_backspace(key))
		leave_current_view(top);
	else
		return false;
	return true;
}

static void handle_command_key(struct kp_top *top, int key)
{
	switch (key) {
	case 'o':
	case 'f':
		switch_target(top, key == 'o' ? KP_MODE_ON : KP_MODE_OFF);
		break;
	case 'r':
		top->input = KP_INPUT_CONFIRM_RESET;
		break;
	case 'a':
		top->is_cumulative = !top->is_cumulative;
		top->is_stale = true;
		break;
	case ' ':
		top->is_frozen = !top->is_frozen;
		break;
	case '/':
		kp_listing_collapse(&top->listing, top->poller.view);
		top->input = KP_INPUT_FILTER;
		break;
	case 'h':
	case '?':
	case KEY_F(1):
		top->input = KP_INPUT_HELP;
		break;
	case CONTROL('l'):
		clearok(curscr, TRUE);
		break;
	case 'q':
		top->is_done = true;
		break;
	default:
		break;
	}
}

void kp_top_handle_key(struct kp_top *top, int key)
{
	if (key == KEY_RESIZE)
		return;
	kp_top_set_message(top, nullptr);
	if (top->input == KP_INPUT_FILTER)
		edit_filter(top, key);
	else if (top->input == KP_INPUT_CONFIRM_RESET)
		confirm_reset(top, key);
	else if (top->input == KP_INPUT_HELP)
		top->input = KP_INPUT_LISTING;
	else if (!handle_listing_key(top, key))
		handle_command_key(top, key);
}
