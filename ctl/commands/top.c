#include "ctl/top/top.h"

#include <time.h>

#include "ctl/base/clock.h"
#include "ctl/cli/exit.h"
#include "ctl/cli/source_options.h"
#include "ctl/top/terminal.h"

/* A short first window fills the screen quickly. */
#define FIRST_WINDOW_NS (KP_NS_PER_SECOND / 5)
/* Stretches the interval so that polling takes at most a fifth of the time. */
static constexpr int MIN_INTERVAL_TO_POLL_RATIO = 5;

static uint64_t interval_ns = KP_NS_PER_SECOND;
static int initial_sort = KP_SORT_SELF;

static const struct kp_option options[] = {
	{ "interval", 'd', "TIME", "refresh interval; 1s by default", kp_option_duration,
	  &interval_ns },
	{ "sort", 's', KP_SORT_CHOICES, "the initial sort key", kp_option_choice, &initial_sort },
	{ 0 },
};

/* Returns the time of the next poll. */
static uint64_t poll_target(struct kp_top *top)
{
	const uint64_t start_ns = kp_read_clock(CLOCK_MONOTONIC);
	/* The first poll also loads symbols, so its duration is not representative. */
	const bool is_first = !top->poller.view;
	struct kp_error error;

	kp_target_refresh(top->poller.target);
	top->has_exited = !top->poller.target->is_running;
	top->is_stale = false;
	kp_require(kp_poller_read(&top->poller, top->is_cumulative || top->has_exited, &error),
		   &error);
	kp_listing_rebuild(&top->listing, top->poller.view);

	char *warning = kp_terminal_take_message();
	const uint64_t cost_ns = is_first ? 0 : kp_read_clock(CLOCK_MONOTONIC) - start_ns;

	if (warning)
		kp_top_set_message(top, warning);
	return start_ns + KP_MAX(interval_ns, MIN_INTERVAL_TO_POLL_RATIO * cost_ns);
}

static void run_event_loop(struct kp_top *top)
{
	uint64_t next_poll_ns = poll_target(top);

	while (!top->is_done) {
		kp_top_draw(top);

		const bool is_paused = top->is_frozen || top->has_exited;
		const int key = kp_terminal_read_key(is_paused ? UINT64_MAX : next_poll_ns);

		if (key == KP_KEY_QUIT)
			return;
		if (key != KP_KEY_NONE)
			kp_top_handle_key(top, key);
		if (top->is_stale || (!is_paused && kp_read_clock(CLOCK_MONOTONIC) >= next_poll_ns))
			next_poll_ns = poll_target(top);
	}
}

static int run_top(const struct kp_arguments *arguments)
{
	const struct timespec first_window =
		kp_ns_to_timespec(KP_MIN(interval_ns, FIRST_WINDOW_NS));
	struct kp_target *target = kp_require_target(arguments->operands[0], KP_NEED_PROCESS);
	struct kp_top top = { .listing.sort = (enum kp_top_sort)initial_sort };
	struct kp_error error;

	kp_require(kp_terminal_open(&error), &error);
	kp_require(kp_poller_open(&top.poller, target, &error), &error);
	nanosleep(&first_window, nullptr);
	run_event_loop(&top);
	kp_top_set_message(&top, nullptr);
	kp_listing_release(&top.listing);
	kp_poller_close(&top.poller);
	kp_target_close(target);
	return KP_EXIT_DONE;
}

KP_COMMAND(top) = {
	.name = "top",
	.operands = "[TARGET]",
	.max_operands = 1,
	.summary = "watch time and calls by function, live",
	.details = "Watching changes nothing in the target. Press ? for the keys.\n",
	.group = KP_GROUP_READ,
	.options = { options },
	.run = run_top,
};
