/* The lines above the table. */
#include <curses.h>
#include <string.h>

#include "ctl/output/number.h"
#include "ctl/top/terminal.h"
#include "ctl/top/top.h"

static constexpr int GAP = 2;

struct screen_position {
	int line;
	int column;
};

static void draw_text(struct screen_position *position, enum kp_top_style style, const char *text)
{
	position->column =
		kp_terminal_draw_text(position->line, position->column, COLS, style, text);
}

/* Draws nothing if the name, value and unit do not all fit. */
static void draw_value(struct screen_position *position, const char *name,
		       struct kp_number_text value, const char *unit)
{
	if (position->column + (int)(strlen(name) + 1 + strlen(value.text) + strlen(unit)) > COLS)
		return;
	draw_text(position, KP_TOP_DIM, name);
	position->column++;
	draw_text(position, KP_TOP_BOLD, value.text);
	draw_text(position, KP_TOP_PLAIN, unit);
	position->column += GAP;
}

static struct kp_number_text format_count(double count)
{
	return count < 999.5 ? kp_format_count((uint64_t)(count + 0.5), false)
			     : kp_format_scaled(false, count);
}

static void draw_rate(struct screen_position *position, const char *name, uint64_t count,
		      uint64_t window_ns)
{
	if (window_ns)
		draw_value(position, name, format_count((double)count * 1e9 / (double)window_ns),
			   "/s");
	else
		draw_value(position, name, format_count((double)count), "");
}

static void draw_state(const struct kp_top *top)
{
	const struct kp_poller *poller = &top->poller;
	const char *state = top->has_exited ? "exited" : kp_target_get_state(poller->target);
	struct screen_position position = { KP_LINE_STATE, 0 };
	char window_label[64] = "whole profile";

	if (poller->window_ns)
		snprintf(window_label, sizeof(window_label), "last %s",
			 kp_format_scaled(true, (double)poller->window_ns).text);

	const char *right_label = top->is_frozen ? "frozen" : window_label;
	const int right_column = KP_MAX(COLS - (int)strlen(right_label), 0);

	position.column = kp_terminal_draw_text(position.line, 0, COLS / 2, KP_TOP_BOLD,
						kp_format_target(poller->target).text) +
			  GAP;
	draw_text(&position, strcmp(state, "on") == 0 ? KP_TOP_ACTIVE : KP_TOP_ALERT, state);
	position.column += GAP;
	kp_terminal_draw_text(position.line, position.column, right_column - GAP - position.column,
			      KP_TOP_PLAIN, poller->view->source);
	position.column = KP_MAX(position.column, right_column);
	draw_text(&position, top->is_frozen ? KP_TOP_ALERT : KP_TOP_PLAIN, right_label);
}

static void draw_totals(const struct kp_poller *poller)
{
	const struct kp_view *view = poller->view;
	const uint64_t total = view->total.value;
	struct screen_position position = { KP_LINE_TOTALS, 0 };

	if (!view->is_time)
		draw_rate(&position, view->metric, total, poller->window_ns);
	else if (poller->window_ns)
		draw_value(&position, view->metric, kp_format_percent(total, poller->window_ns),
			   "");
	else
		draw_value(&position, view->metric, kp_format_scaled(true, (double)total), "");
	if (view->has_calls)
		draw_rate(&position, "calls", view->calls, poller->window_ns);
	draw_rate(&position, "samples", view->total.samples, poller->window_ns);
	draw_value(&position, "overhead", kp_format_percent(view->profiler, total), "");
	draw_rate(&position, "lost", view->lost_samples + view->lost_calls, 0);
}

static void draw_counters(const struct kp_counts *counts)
{
	/* In priority order, because a narrow screen drops the last. */
	static const struct {
		enum kp_counter_kind kind;
		const char *name;
	} displayed[] = {
		{ KP_COUNT_CYCLES, "cycles" },
		{ KP_COUNT_PAGE_FAULTS, "faults" },
		{ KP_COUNT_CONTEXT_SWITCHES, "switches" },
		{ KP_COUNT_CACHE_MISSES, "cache misses" },
		{ KP_COUNT_BRANCH_MISSES, "branch misses" },
	};
	const struct kp_count *cycles = &counts->by_kind[KP_COUNT_CYCLES];
	const struct kp_count *instructions = &counts->by_kind[KP_COUNT_INSTRUCTIONS];
	struct screen_position position = { KP_LINE_COUNTERS, 0 };

	if (!counts->by_kind[KP_COUNT_CPU_NS].error_number)
		draw_value(&position, "busy",
			   kp_format_percent(counts->by_kind[KP_COUNT_CPU_NS].value,
					     counts->elapsed_ns),
			   "");
	if (!cycles->error_number && !instructions->error_number && cycles->value)
		draw_value(&position, "IPC",
			   kp_format_scaled(false,
					    (double)instructions->value / (double)cycles->value),
			   "");
	for (size_t i = 0; i < KP_COUNT_OF(displayed); i++)
		if (!counts->by_kind[displayed[i].kind].error_number)
			draw_rate(&position, displayed[i].name,
				  counts->by_kind[displayed[i].kind].value, counts->elapsed_ns);
	if (cycles->error_number)
		draw_text(&position, KP_TOP_DIM, "no hardware counters");
}

void kp_top_draw_summary(const struct kp_top *top)
{
	const struct kp_view *view = top->poller.view;

	draw_state(top);
	if (view->function_count)
		draw_totals(&top->poller);
	if (!top->has_exited)
		draw_counters(&top->poller.counts);
	if (top->message)
		kp_terminal_draw_text(KP_LINE_NOTE, 0, COLS, KP_TOP_ALERT, top->message);
	else if (view->note_count && view->function_count)
		kp_terminal_draw_text(KP_LINE_NOTE, 0, COLS, KP_TOP_WARNING,
				      view->notes[view->note_count - 1]);
}
