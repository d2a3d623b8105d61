#include "ctl/cli/output_options.h"

bool kp_json_requested;
struct kp_filter kp_requested_filter;

const struct kp_option kp_json_option[] = {
	{ "json", 0, nullptr, "print JSON", kp_option_flag, &kp_json_requested },
	{ 0 },
};

static const char *parse_pattern(const struct kp_option *option, const char *text)
{
	kp_filter_set_pattern(option->value, text);
	return nullptr;
}

const struct kp_option kp_filter_options[] = {
	{ "filter", 'f', "PATTERN",
	  "only functions whose name contains this text or regular expression", parse_pattern,
	  &kp_requested_filter },
	{ "top", 'n', "N", "only the first N rows", kp_option_count,
	  &kp_requested_filter.max_rows },
	{ "all", 'a', nullptr, "every row, on a terminal too", kp_option_flag,
	  &kp_requested_filter.shows_all },
	{ 0 },
};
