/* Text and JSON rendering of a view. */
#pragma once

#include "ctl/analysis/group_by.h"
#include "ctl/output/json.h"
#include "ctl/report/filter.h"

enum kp_report_order {
	KP_ORDER_SELF,
	KP_ORDER_TOTAL,
	KP_ORDER_CALLS,
};

#define KP_ORDER_CHOICES "self|total|calls"

/* Widths of the columns that all tables share; 0 hides a column. */
struct kp_report_widths {
	size_t weight;
	size_t calls;
};

#define KP_PERCENT_WIDTH 6

struct kp_report {
	const struct kp_view *view;
	const struct kp_filter *filter;
	enum kp_report_order order;
	struct kp_text_table table;
	struct kp_report_widths widths;
};

struct kp_report kp_report_init(const struct kp_view *view, const struct kp_filter *filter,
				enum kp_report_order order, FILE *out);

/* The totals, sample source, profiler overhead, losses and notes. */
void kp_report_print_heading(struct kp_report *report, const char *prefix);

void kp_report_print_flat(struct kp_report *report);
void kp_report_print_graph(struct kp_report *report);
void kp_report_print_lines(struct kp_report *report);
void kp_report_print_groups(struct kp_report *report, const struct kp_grouping *grouping);

/* Prints nothing unless the profile has several ranks. */
void kp_report_print_rank_spread(struct kp_report *report);

/* `grouping` may be nullptr. Includes source lines if the view has them. */
void kp_report_print_json(const struct kp_report *report, const struct kp_grouping *grouping);

/* The heading and the top `max_rows` functions by self weight. */
void kp_report_print_summary(const struct kp_view *view, size_t max_rows, FILE *out);

/* Helpers for the files of this directory. */

/* Returns the indexes of the matching functions in report->order, for the caller to free. */
uint32_t *kp_report_select_functions(const struct kp_report *report, size_t *count);

/* The number of rows that fit on the screen below the heading. */
size_t kp_report_get_page_rows(const struct kp_report *report);

void kp_report_add_weight(struct kp_report *report, uint64_t amount);

/* Two columns: the percentage of the total, and the weight. */
void kp_report_add_percent_and_weight(struct kp_report *report, uint64_t amount);
void kp_report_add_weight_headings(struct kp_report *report, const char *percent_heading);

void kp_report_add_calls(struct kp_report *report, bool has_calls, uint64_t calls);

/* Ends a row with the function's name, plus its object or source location if that is needed. */
void kp_report_end_row(struct kp_report *report, enum kp_style style,
		       const struct kp_view_function *function);

/* Writes the heading's values as members of the currently open object. */
void kp_json_put_heading(struct kp_json_writer *json, const struct kp_view *view);
