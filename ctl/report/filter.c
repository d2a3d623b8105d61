#include "ctl/report/filter.h"

#include <string.h>

void kp_filter_set_pattern(struct kp_filter *filter, const char *pattern)
{
	if (filter->is_regex)
		regfree(&filter->regex);
	filter->pattern = pattern;
	filter->is_regex = strpbrk(pattern, "^$.[|()*+?{\\") &&
			   regcomp(&filter->regex, pattern, REG_EXTENDED | REG_NOSUB) == 0;
}

bool kp_filter_matches(const struct kp_filter *filter, const char *name)
{
	return !filter->pattern || strstr(name, filter->pattern) ||
	       (filter->is_regex && regexec(&filter->regex, name, 0, nullptr, 0) == 0);
}

size_t kp_filter_get_row_limit(const struct kp_filter *filter, const struct kp_text_table *table,
			       size_t terminal_limit)
{
	if (filter->max_rows != 0)
		return filter->max_rows;
	return table->is_terminal && !filter->shows_all ? terminal_limit : SIZE_MAX;
}

void kp_filter_print_footer(const struct kp_filter *filter, struct kp_text_table *table,
			    size_t match_count, size_t limit, const char *noun)
{
	if (match_count == 0 && filter->pattern)
		kp_print_paragraph(table, KP_STYLE_PLAIN, "No %s match '%s'.", noun,
				   filter->pattern);
	else if (match_count > limit && filter->max_rows == 0)
		kp_print_paragraph(table, KP_STYLE_DIM, "%zu of %zu %s; --all shows the rest.",
				   limit, match_count, noun);
}
