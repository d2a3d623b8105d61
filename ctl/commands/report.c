#include "ctl/report/report.h"
#include "ctl/cli/open_view.h"
#include "ctl/cli/output_options.h"
#include "ctl/cli/source_options.h"

static constexpr int UNSET = -1;

static bool shows_graph;
static struct kp_view_options view_options;
static int group_key = UNSET, order = UNSET;

static const struct kp_option options[] = {
	{ "graph", 'g', nullptr, "show each function's callers and callees", kp_option_flag,
	  &shows_graph },
	{ "lines", 'l', nullptr, "show the hot source lines", kp_option_flag, &view_options.lines },
	{ "by", 0, KP_GROUP_KEY_CHOICES, "group the profile by this key", kp_option_choice,
	  &group_key },
	{ "sort", 's', KP_ORDER_CHOICES, "the sort key", kp_option_choice, &order },
	{ "event", 'e', "NAME", "the event to show, if several were sampled", kp_option_text,
	  &view_options.metric },
	{ 0 },
};

static void print_tables(struct kp_report *report, const struct kp_grouping *grouping)
{
	kp_report_print_heading(report, "");
	if (!shows_graph && !view_options.lines && !grouping) {
		kp_report_print_flat(report);
		kp_report_print_rank_spread(report);
	}
	if (grouping)
		kp_report_print_groups(report, grouping);
	if (shows_graph)
		kp_report_print_graph(report);
	if (view_options.lines)
		kp_report_print_lines(report);
}

static int run_report(const struct kp_arguments *arguments)
{
	static char buffer[1 << 16];
	struct kp_view *view = kp_view_open(kp_get_source_operand(arguments), &view_options);
	const bool is_grouped = group_key != UNSET;
	struct kp_grouping grouping = { 0 };

	setvbuf(stdout, buffer, _IOFBF, sizeof(buffer));
	if (order == UNSET)
		order = shows_graph ? KP_ORDER_TOTAL : KP_ORDER_SELF;
	if (is_grouped)
		grouping = kp_view_group_by(view, (enum kp_group_key)group_key);

	struct kp_report report =
		kp_report_init(view, &kp_requested_filter, (enum kp_report_order)order, stdout);

	if (kp_json_requested)
		kp_report_print_json(&report, is_grouped ? &grouping : nullptr);
	else
		print_tables(&report, is_grouped ? &grouping : nullptr);
	kp_grouping_release(&grouping);
	kp_view_close(view);
	return KP_EXIT_DONE;
}

KP_COMMAND(report) = {
	.name = "report",
	.operands = "[SOURCE]",
	.max_operands = KP_UNLIMITED_OPERANDS,
	.summary = "show where the time and the calls went",
	.details =
		"Examples:\n"
		"  kgmonctl report --for 5s redis-server   the next five seconds of a service\n"
		"  kgmonctl report --graph --filter parse  who calls the parser, and what it calls\n"
		"  kgmonctl report ./app gmon.out          a file that glibc wrote\n",
	.group = KP_GROUP_READ,
	.options = { options, kp_filter_options, kp_source_options, kp_cpu_option, kp_json_option },
	.run = run_report,
};
