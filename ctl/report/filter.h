/* Row selection for --filter, --top and --all. */
#pragma once

#include <regex.h>

#include "ctl/output/text_table.h"

/* A zeroed filter matches every name and uses the default row limit. */
struct kp_filter {
	const char *pattern;
	regex_t regex;
	bool is_regex;
	uint64_t max_rows;
	bool shows_all;
};

/* `pattern` must outlive the filter. */
void kp_filter_set_pattern(struct kp_filter *filter, const char *pattern);

/* Matches if `name` contains the pattern literally or matches it as a regular expression. */
bool kp_filter_matches(const struct kp_filter *filter, const char *name);

/* Returns max_rows if set, else `terminal_limit` on a terminal, else SIZE_MAX. */
size_t kp_filter_get_row_limit(const struct kp_filter *filter, const struct kp_text_table *table,
			       size_t terminal_limit);

/* Prints how many rows were omitted, or that the pattern matched none. `noun` is plural. */
void kp_filter_print_footer(const struct kp_filter *filter, struct kp_text_table *table,
			    size_t match_count, size_t limit, const char *noun);
