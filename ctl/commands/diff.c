#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "ctl/base/log.h"
#include "ctl/base/memory.h"
#include "ctl/cli/exit.h"
#include "ctl/cli/open_view.h"
#include "ctl/cli/output_options.h"
#include "ctl/cli/source_options.h"
#include "ctl/report/diff.h"

static constexpr double NO_THRESHOLD = -1.0;
static constexpr int MAX_REPORTED_FAILURES = 10;

static struct kp_view_options view_options;
static const char *per;
static double threshold_percent = NO_THRESHOLD;

static const char *parse_percent(const struct kp_option *option, const char *text)
{
	char *end;
	const double percent = strtod(text, &end);
	const bool is_number = end != text && isfinite(percent) && percent >= 0;

	end += strspn(end, " ");
	if (!is_number || (*end != '\0' && strcmp(end, "%") != 0))
		return "a percentage, such as 5% or 0.5%";
	*(double *)option->value = percent;
	return nullptr;
}

static const struct kp_option options[] = {
	{ "per", 0, "FUNCTION", "divide every value by this function's calls", kp_option_text,
	  &per },
	{ "fail-over", 0, "PERCENT", "exit 1 if a call count grew by more than this", parse_percent,
	  &threshold_percent },
	{ "event", 'e', "NAME", "the event to compare, if several were sampled", kp_option_text,
	  &view_options.metric },
	{ 0 },
};

static void set_divisors(struct kp_diff *diff, char *const *sources)
{
	const struct kp_diff_entry *unit = kp_diff_find_entry(diff, per);

	if (!unit)
		kp_fail("no unique function is named %s; give --per a name as `kgmonctl report` shows it",
			per);
	for (enum kp_diff_side side = KP_BEFORE; side < KP_SIDE_COUNT; side++) {
		if (unit->calls[side] == 0)
			kp_fail("%s has no counted call of %s; --per needs a function that was compiled with -pg and called in both profiles",
				sources[side], per);
		diff->units[side] = unit->calls[side];
	}
	diff->per = unit->name;
}

static bool has_build_id(const struct kp_view *view, const char *build_id)
{
	for (size_t i = 0; i < view->object_count; i++)
		if (*build_id && strcmp(view->objects[i].build_id, build_id) == 0)
			return true;
	return false;
}

/* Functions without symbols are identified by address, which is valid for one build only. */
static const struct kp_view_object *find_unsymbolized_object(const struct kp_view *view,
							     const struct kp_view *other)
{
	for (size_t i = 0; i < view->function_count; i++) {
		const struct kp_view_function *function = &view->functions[i];
		const struct kp_view_object *object = &view->objects[function->object];

		if (function->kind == KP_FUNCTION_UNNAMED && function->calls != 0 &&
		    *object->path &&
		    (function->address == 0 || !has_build_id(other, object->build_id)))
			return object;
	}
	return nullptr;
}

/* --fail-over must fail, not pass, if the call counts cannot be compared. */
static void require_comparable_counts(const struct kp_diff *diff, char *const *sources)
{
	bool matches = false;

	for (enum kp_diff_side side = KP_BEFORE; side < KP_SIDE_COUNT; side++) {
		if (!diff->views[side]->has_calls)
			kp_fail("%s has no call counts for --fail-over to compare; compile with -pg",
				sources[side]);
		if (diff->views[side]->lost_calls != 0)
			kp_fail("%s lost calls, so --fail-over cannot trust its counts; see `kgmonctl stats`",
				sources[side]);

		const struct kp_view_object *unsymbolized =
			find_unsymbolized_object(diff->views[side], diff->views[!side]);

		if (unsymbolized)
			kp_fail("%s has no names for the functions of %s, so --fail-over cannot match them; record an unstripped build with `kgmonctl run`, which saves its names",
				sources[side], unsymbolized->path);
	}
	for (size_t i = 0; i < diff->count; i++)
		matches |= kp_filter_matches(&kp_requested_filter, diff->entries[i].name);
	if (!matches)
		kp_fail("no function matches '%s', so --fail-over would check nothing",
			kp_requested_filter.pattern);
}

/* A constant count, such as main's, grows per request when there are fewer requests. */
static bool is_fixed_cost(const struct kp_diff *diff, const struct kp_diff_entry *entry)
{
	return entry->calls[KP_AFTER] == entry->calls[KP_BEFORE] &&
	       entry->calls[KP_AFTER] < KP_MIN(diff->units[KP_BEFORE], diff->units[KP_AFTER]);
}

static bool exceeds_threshold(const struct kp_diff *diff, const struct kp_diff_entry *entry)
{
	const struct kp_delta calls = kp_diff_get_calls_delta(diff, entry);
	const double rounding = 1e-12 * calls.before;

	return calls.is_known && !is_fixed_cost(diff, entry) &&
	       calls.after - calls.before > calls.before * threshold_percent / 100 + rounding;
}

struct threshold_failures {
	const char **names;
	size_t count;
};

static void add_failure(struct threshold_failures *failures, const struct kp_diff *diff,
			const struct kp_diff_entry *entry, const char *name)
{
	const struct kp_delta calls = kp_diff_get_calls_delta(diff, entry);

	if (failures->count < MAX_REPORTED_FAILURES)
		kp_warn("%s: calls%s%s grew from %.12g to %.12g, which is more than %g%%", name,
			per ? " per " : "", per ? per : "", calls.before, calls.after,
			threshold_percent);
	*KP_APPEND(failures->names, failures->count) = name;
}

/* A new function has no baseline and may be a renamed one, so it only counts toward the total. */
static struct threshold_failures find_failures(const struct kp_diff *diff)
{
	struct kp_diff_entry total = { .has_calls = { true, true } };
	struct threshold_failures failures = { 0 };

	for (size_t i = 0; i < diff->count; i++) {
		const struct kp_diff_entry *entry = &diff->entries[i];

		if (!kp_filter_matches(&kp_requested_filter, entry->name) ||
		    is_fixed_cost(diff, entry))
			continue;
		total.calls[KP_BEFORE] += entry->calls[KP_BEFORE];
		total.calls[KP_AFTER] += entry->calls[KP_AFTER];
		if (entry->calls[KP_BEFORE] != 0 && exceeds_threshold(diff, entry))
			add_failure(&failures, diff, entry, entry->name);
	}
	if (exceeds_threshold(diff, &total))
		add_failure(&failures, diff, &total, "(all)");
	if (failures.count > MAX_REPORTED_FAILURES)
		kp_warn("and %zu more", failures.count - MAX_REPORTED_FAILURES);
	return failures;
}

static void print_json(const struct kp_diff *diff, struct threshold_failures failures)
{
	struct kp_json_writer json = { .out = stdout };

	kp_json_open(&json, nullptr, '{');
	kp_json_put_diff(&json, diff, &kp_requested_filter);
	kp_json_open(&json, "failures", '[');
	for (size_t i = 0; i < failures.count; i++)
		kp_json_put_string(&json, nullptr, failures.names[i]);
	kp_json_close(&json, ']');
	kp_json_close(&json, '}');
}

static int print_and_check(const struct kp_diff *diff)
{
	if (!kp_json_requested) {
		kp_report_print_diff(diff, &kp_requested_filter, stdout);
		fflush(stdout);
	}

	const struct threshold_failures failures = threshold_percent == NO_THRESHOLD
							   ? (struct threshold_failures){ 0 }
							   : find_failures(diff);
	const int status = failures.count != 0 ? KP_EXIT_FAILED : KP_EXIT_DONE;

	if (kp_json_requested)
		print_json(diff, failures);
	free(failures.names);
	return status;
}

static int run_diff(const struct kp_arguments *arguments)
{
	char *const *sources = arguments->operands;
	struct kp_view *before = kp_view_open(sources[KP_BEFORE], &view_options);
	struct kp_view *after = kp_view_open(sources[KP_AFTER], &view_options);

	if (strcmp(before->metric, after->metric) != 0 && before->total.value && after->total.value)
		kp_fail("%s sampled %s but %s sampled %s; record both with the same --event",
			sources[KP_BEFORE], before->metric, sources[KP_AFTER], after->metric);

	struct kp_diff diff = kp_diff_views(before, after);

	if (per)
		set_divisors(&diff, sources);
	if (threshold_percent != NO_THRESHOLD)
		require_comparable_counts(&diff, sources);
	kp_diff_sort(&diff);

	const int status = print_and_check(&diff);

	kp_diff_release(&diff);
	kp_view_close(after);
	kp_view_close(before);
	return status;
}

KP_COMMAND(diff) = {
	.name = "diff",
	.operands = "BEFORE AFTER",
	.min_operands = 2,
	.max_operands = 2,
	.summary = "show what is called more often, and what is slower per call",
	.details =
		"Examples:\n"
		"  kgmonctl diff --per handle_request a.kprof b.kprof   the cost of one request\n"
		"  kgmonctl diff --fail-over 5% main.kprof gmon.kprof   a gate for CI\n",
	.group = KP_GROUP_READ,
	.options = { options, kp_filter_options, kp_source_options, kp_cpu_option, kp_json_option },
	.run = run_diff,
};
