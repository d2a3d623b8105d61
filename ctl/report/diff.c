#include "ctl/report/diff.h"

#include <stdlib.h>
#include <string.h>

#include "ctl/base/memory.h"
#include "ctl/report/report.h"

static constexpr int VALUE_WIDTH = 7;
static constexpr int CHANGE_WIDTH = 8;
static constexpr int FULL_LAYOUT_WIDTH =
	100; /* minimum terminal width for all columns and the verdict */
static constexpr int NON_TABLE_LINES = 12;
static constexpr int MIN_PAGE_ROWS = 10;

static const char *const side_names[KP_SIDE_COUNT] = { "before", "after" };

/* +12.3%, x45 or new; the prefix ~ means within sampling error. */
static struct kp_number_text format_ratio(struct kp_delta delta)
{
	const char *prefix = delta.is_significant ? "" : "~";
	struct kp_number_text result;

	if (!delta.is_known)
		return (struct kp_number_text){ "-" };
	if (delta.before == delta.after)
		return (struct kp_number_text){ "=" };
	if (delta.before == 0) {
		snprintf(result.text, sizeof(result.text), "%snew", prefix);
		return result;
	}

	const double ratio = delta.after / delta.before;

	if (ratio >= 10)
		snprintf(result.text, sizeof(result.text), "%sx%.6s", prefix,
			 kp_format_scaled(false, ratio).text);
	else
		snprintf(result.text, sizeof(result.text), "%s%+.1f%%", prefix, (ratio - 1) * 100);
	return result;
}

static struct kp_number_text format_calls(const struct kp_diff *diff,
					  const struct kp_text_table *table,
					  const struct kp_diff_entry *entry, enum kp_diff_side side)
{
	const double calls = (double)entry->calls[side] / (double)diff->units[side];
	struct kp_number_text result;

	if (!entry->has_calls[side])
		return (struct kp_number_text){ "-" };
	if (!diff->per && (!table->is_terminal || calls < 1e5))
		return kp_format_count(entry->calls[side], table->is_terminal);
	if (calls == 0 || calls >= 0.1)
		return kp_format_scaled(false, calls);
	snprintf(result.text, sizeof(result.text), "%.2g", calls);
	return result;
}

/* Returns 0 if neither side has call counts. */
static size_t get_calls_width(const struct kp_diff *diff, const struct kp_text_table *table)
{
	const struct kp_diff_entry *total = &diff->total;
	size_t width = VALUE_WIDTH;

	for (enum kp_diff_side side = KP_BEFORE; side < KP_SIDE_COUNT; side++)
		width = KP_MAX(width, strlen(format_calls(diff, table, total, side).text));
	return total->has_calls[KP_BEFORE] || total->has_calls[KP_AFTER] ? width : 0;
}

struct diff_layout {
	size_t calls; /* the widths of optional columns */
	size_t calls_before;
	size_t calls_change;
	bool has_verdict;
};

static struct diff_layout select_layout(const struct kp_diff *diff,
					const struct kp_text_table *table)
{
	const size_t calls = get_calls_width(diff, table);

	return (struct diff_layout){ calls, table->width >= FULL_LAYOUT_WIDTH ? calls : 0,
				     calls ? CHANGE_WIDTH : 0, table->width >= FULL_LAYOUT_WIDTH };
}

static enum kp_style select_style(struct kp_delta self, struct kp_delta calls)
{
	if (self.is_significant)
		return self.after > self.before ? KP_STYLE_RED : KP_STYLE_GREEN;
	return calls.is_significant ? KP_STYLE_PLAIN : KP_STYLE_DIM;
}

static void print_entry(const struct kp_diff *diff, struct kp_text_table *table,
			const struct diff_layout *layout, const struct kp_diff_entry *entry)
{
	const bool is_time = diff->views[KP_AFTER]->is_time;
	const struct kp_delta self = kp_diff_get_self_delta(diff, entry);
	const struct kp_delta calls = kp_diff_get_calls_delta(diff, entry);
	char *verdict = kp_diff_get_verdict(diff, entry);

	kp_column_text(table, VALUE_WIDTH,
		       self.before != 0 ? kp_format_scaled(is_time, self.before).text : "0");
	kp_column_text(table, VALUE_WIDTH,
		       self.after != 0 ? kp_format_scaled(is_time, self.after).text : "0");
	kp_column_text(table, CHANGE_WIDTH, format_ratio(self).text);
	kp_column_text(table, layout->calls_before,
		       format_calls(diff, table, entry, KP_BEFORE).text);
	kp_column_text(table, layout->calls, format_calls(diff, table, entry, KP_AFTER).text);
	kp_column_text(table, layout->calls_change, format_ratio(calls).text);
	kp_column_text(table, layout->calls_change,
		       format_ratio(kp_diff_get_per_call_delta(diff, entry)).text);
	kp_text_table_end_row(table, select_style(self, calls), entry->name ? entry->name : "(all)",
			      layout->has_verdict && entry->name ? verdict : "");
	free(verdict);
}

static void print_column_headings(struct kp_text_table *table, const struct diff_layout *layout)
{
	const size_t widths[] = { VALUE_WIDTH,          VALUE_WIDTH,   CHANGE_WIDTH,
				  layout->calls_before, layout->calls, layout->calls_change,
				  layout->calls_change };
	static const char *const headings[][KP_COUNT_OF(widths)] = {
		{ "self", "self", "self", "calls", "calls", "calls", "per call" },
		{ "before", "after", "change", "before", "after", "change", "change" },
	};

	for (size_t row = 0; row < KP_COUNT_OF(headings); row++) {
		for (size_t i = 0; i < KP_COUNT_OF(widths); i++)
			kp_column_text(table, widths[i], headings[row][i]);
		kp_text_table_end_row(table, KP_STYLE_BOLD, row == 0 ? "" : "function", "");
	}
}

static void print_heading(const struct kp_diff *diff, struct kp_text_table *table)
{
	for (enum kp_diff_side side = KP_BEFORE; side < KP_SIDE_COUNT; side++) {
		struct kp_report report =
			kp_report_init(diff->views[side], nullptr, KP_ORDER_SELF, table->out);

		kp_report_print_heading(&report, side == KP_BEFORE ? "Before, " : "After, ");
	}
	if (diff->per)
		kp_print_paragraph(table, KP_STYLE_PLAIN,
				   "Values are per call of %s: %s before, %s after.", diff->per,
				   kp_format_count(diff->units[KP_BEFORE], table->is_terminal).text,
				   kp_format_count(diff->units[KP_AFTER], table->is_terminal).text);
	kp_print_paragraph(table, KP_STYLE_PLAIN,
			   "~ marks a change that is within sampling error.");
	putc('\n', table->out);
}

static bool has_changed(const struct kp_diff *diff, const struct kp_diff_entry *entry)
{
	const struct kp_delta self = kp_diff_get_self_delta(diff, entry);

	return self.before != self.after || kp_diff_get_calls_delta(diff, entry).is_significant;
}

void kp_report_print_diff(const struct kp_diff *diff, const struct kp_filter *filter, FILE *out)
{
	struct kp_text_table table = kp_text_table_init(out);
	const struct diff_layout layout = select_layout(diff, &table);
	const size_t page_rows =
		KP_MAX(table.height, NON_TABLE_LINES + MIN_PAGE_ROWS) - NON_TABLE_LINES;
	const size_t limit = kp_filter_get_row_limit(filter, &table, page_rows);
	size_t match_count = 0;

	print_heading(diff, &table);
	print_column_headings(&table, &layout);
	print_entry(diff, &table, &layout, &diff->total);
	for (size_t i = 0; i < diff->count; i++) {
		const struct kp_diff_entry *entry = &diff->entries[i];

		if ((filter->pattern || has_changed(diff, entry)) &&
		    kp_filter_matches(filter, entry->name) && match_count++ < limit)
			print_entry(diff, &table, &layout, entry);
	}
	kp_filter_print_footer(filter, &table, match_count, limit, "functions");
}

static void put_side(struct kp_json_writer *json, const struct kp_diff *diff,
		     const struct kp_diff_entry *entry, enum kp_diff_side side)
{
	const bool is_time = diff->views[side]->is_time;

	kp_json_open(json, side_names[side], '{');
	kp_json_put_count_if(json, "calls", entry->has_calls[side], entry->calls[side]);
	kp_json_put_weight(json, KP_WEIGHT_KEY("self_", is_time), is_time, entry->self[side].value);
	kp_json_put_count(json, "self_samples", entry->self[side].samples);
	kp_json_close(json, '}');
}

static void put_delta(struct kp_json_writer *json, const char *key, struct kp_delta delta,
		      double unit)
{
	if (!delta.is_known) {
		kp_json_put_null(json, key);
		return;
	}
	kp_json_open(json, key, '{');
	kp_json_put_double(json, "before", delta.before / unit);
	kp_json_put_double(json, "after", delta.after / unit);
	kp_json_put_bool(json, "significant", delta.is_significant);
	kp_json_close(json, '}');
}

static void put_entry(struct kp_json_writer *json, const char *key, const struct kp_diff *diff,
		      const struct kp_diff_entry *entry)
{
	const double unit = diff->views[KP_AFTER]->is_time ? (double)KP_NS_PER_SECOND : 1;
	char *verdict = kp_diff_get_verdict(diff, entry);

	kp_json_open(json, key, '{');
	kp_json_put_string(json, "name", entry->name);
	kp_json_put_string(json, "verdict", verdict);
	put_side(json, diff, entry, KP_BEFORE);
	put_side(json, diff, entry, KP_AFTER);
	put_delta(json, "self", kp_diff_get_self_delta(diff, entry), unit);
	put_delta(json, "calls", kp_diff_get_calls_delta(diff, entry), 1);
	put_delta(json, "per_call", kp_diff_get_per_call_delta(diff, entry), unit);
	kp_json_close(json, '}');
	free(verdict);
}

void kp_json_put_diff(struct kp_json_writer *json, const struct kp_diff *diff,
		      const struct kp_filter *filter)
{
	size_t listed = 0;

	for (enum kp_diff_side side = KP_BEFORE; side < KP_SIDE_COUNT; side++) {
		kp_json_open(json, side_names[side], '{');
		kp_json_put_heading(json, diff->views[side]);
		kp_json_close(json, '}');
	}
	kp_json_put_string(json, "per", diff->per);
	put_entry(json, "total", diff, &diff->total);
	kp_json_open(json, "functions", '[');
	for (size_t i = 0; i < diff->count; i++)
		if (kp_filter_matches(filter, diff->entries[i].name) &&
		    (filter->max_rows == 0 || listed++ < filter->max_rows))
			put_entry(json, nullptr, diff, &diff->entries[i]);
	kp_json_close(json, ']');
}
