#include "ctl/analysis/diff.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "ctl/analysis/view_internal.h"
#include "lib/elf/clones.h"
#include "lib/shm/sampling_control.h"

static constexpr int STANDARD_ERRORS = 2;
/* Relative tolerance of calls per unit: a window's boundaries cut through some requests. */
static constexpr double PER_UNIT_MARGIN = 0.005;

struct name_row {
	uint64_t hash;
	size_t entry;
};

#define NAME_LAYOUT KP_ROW_LAYOUT(struct name_row, entry)

/* LTO gives static functions suffixes that differ between builds. */
static size_t get_base_name_length(const char *name)
{
	static const char *const suffixes[] = { " [clone .", ".lto_priv.", ".llvm." };
	size_t length = kp_get_clone_base_length(name);

	for (size_t i = 0; i < KP_COUNT_OF(suffixes); i++) {
		const char *suffix = strstr(name, suffixes[i]);

		if (suffix)
			length = KP_MIN(length, (size_t)(suffix - name));
	}
	return length;
}

/* Resolves a hash collision by rehashing with the next seed. */
static size_t intern_entry(struct kp_diff *diff, struct kp_table *names, const char *name)
{
	const size_t length = get_base_name_length(name);

	for (uint64_t seed = 0;; seed++) {
		const struct name_row key = { kp_hash_bytes(name, length, seed), diff->count };
		const struct name_row *row = kp_find_or_add_row(names, NAME_LAYOUT, &key);

		if (row->entry == diff->count)
			diff->entries[diff->count++].name = kp_check_alloc(strndup(name, length));

		const char *existing = diff->entries[row->entry].name;

		if (strncmp(existing, name, length) == 0 && existing[length] == '\0')
			return row->entry;
	}
}

/* A jump from f into f.part.0 or an outlined OpenMP region is not an additional call. */
static bool is_continuation(const struct kp_view *view, const struct kp_view_edge *edge,
			    bool is_within_family)
{
	const enum kp_clone_kind kind = kp_get_clone_kind(view->functions[edge->callee].symbol);

	return kind == KP_CLONE_FRAGMENT ||
	       (kind == KP_CLONE_PART && is_within_family &&
		kp_get_clone_kind(view->functions[edge->caller].symbol) != KP_CLONE_PART);
}

static void subtract_continuations(struct kp_diff *diff, enum kp_diff_side side,
				   const size_t *entry_by_function)
{
	const struct kp_view *view = diff->views[side];

	for (size_t i = 0; i < view->edge_count; i++) {
		const struct kp_view_edge *edge = &view->edges[i];

		if (!is_continuation(view, edge,
				     entry_by_function[edge->caller] ==
					     entry_by_function[edge->callee]))
			continue;
		diff->entries[entry_by_function[edge->callee]].calls[side] -= edge->calls;
		diff->total.calls[side] -= edge->calls;
	}
}

static void add_side(struct kp_diff *diff, struct kp_table *names, enum kp_diff_side side)
{
	const struct kp_view *view = diff->views[side];
	size_t *entry_by_function = kp_xcalloc(view->function_count, sizeof(*entry_by_function));

	for (size_t i = 0; i < view->function_count; i++) {
		const struct kp_view_function *function = &view->functions[i];
		struct kp_diff_entry *entry = &diff->entries[entry_by_function[i] = intern_entry(
								     diff, names, function->name)];

		kp_add_weight(&entry->self[side], function->self);
		entry->calls[side] += function->calls;
		entry->has_calls[side] |= function->has_calls;
		entry->is_present[side] = true;
	}
	diff->total.self[side] = view->total;
	diff->total.calls[side] = view->calls;
	diff->total.has_calls[side] = view->has_calls;
	diff->total.is_present[side] = true;
	subtract_continuations(diff, side, entry_by_function);
	free(entry_by_function);
}

static void count_absence_as_zero(const struct kp_diff *diff, struct kp_diff_entry *entry)
{
	for (enum kp_diff_side side = KP_BEFORE; side < KP_SIDE_COUNT; side++)
		if (!entry->is_present[side] && diff->views[side]->has_calls)
			entry->has_calls[side] = entry->has_calls[!side];
}

struct kp_diff kp_diff_views(const struct kp_view *before, const struct kp_view *after)
{
	struct kp_diff diff = {
		.views = { before, after },
		.units = { 1, 1 },
		.entries = kp_xcalloc(before->function_count + after->function_count,
				      sizeof(struct kp_diff_entry)),
	};
	struct kp_table names = { 0 };

	add_side(&diff, &names, KP_BEFORE);
	add_side(&diff, &names, KP_AFTER);
	for (size_t i = 0; i < diff.count; i++)
		count_absence_as_zero(&diff, &diff.entries[i]);
	kp_table_release(&names, NAME_LAYOUT);
	return diff;
}

void kp_diff_release(struct kp_diff *diff)
{
	for (size_t i = 0; i < diff->count; i++)
		free(diff->entries[i].name);
	free(diff->entries);
}

const struct kp_diff_entry *kp_diff_find_entry(const struct kp_diff *diff, const char *name)
{
	const size_t length = get_base_name_length(name);
	const struct kp_diff_entry *overload = nullptr;
	size_t overloads = 0;

	for (size_t i = 0; i < diff->count; i++) {
		const struct kp_diff_entry *entry = &diff->entries[i];

		if (strncmp(entry->name, name, length) != 0)
			continue;
		if (entry->name[length] == '\0')
			return entry;
		if (entry->name[length] == '(' && overloads++ == 0)
			overload = entry;
	}
	return overloads == 1 ? overload : nullptr;
}

/*
 * Returns the mean of the squares of sample weights, given their mean. After the default rate has
 * decayed, a profile mixes two weights, and the mean determines their proportions.
 */
static double estimate_mean_square(const struct kp_view *view, double mean)
{
	constexpr double full_rate_ns = (double)KP_NS_PER_SECOND / KP_DEFAULT_RATE;
	constexpr double decayed_ns = full_rate_ns * KP_RATE_DECAY_FACTOR;

	if (!view->may_have_decayed || mean <= full_rate_ns || mean >= decayed_ns)
		return mean * mean;
	return (full_rate_ns + decayed_ns) * mean - full_rate_ns * decayed_ns;
}

/*
 * Sampling is a Poisson process, so the variance of n samples is n. Using n + 1 keeps it nonzero
 * for a function without samples.
 */
static double estimate_variance(const struct kp_view *view, struct kp_weight weight)
{
	const struct kp_weight typical = weight.samples != 0 ? weight : view->total;
	const double sample_weight = (double)typical.value / (double)KP_MAX(typical.samples, 1);

	return estimate_mean_square(view, sample_weight) * (double)(weight.samples + 1);
}

static struct kp_delta compute_weight_delta(const struct kp_diff *diff,
					    const struct kp_diff_entry *entry,
					    const uint64_t *divisors)
{
	double value[KP_SIDE_COUNT], sum_of_variances = 0;

	for (enum kp_diff_side side = KP_BEFORE; side < KP_SIDE_COUNT; side++) {
		const double divisor = (double)divisors[side];

		value[side] = (double)entry->self[side].value / divisor;
		sum_of_variances += estimate_variance(diff->views[side], entry->self[side]) /
				    (divisor * divisor);
	}

	const double distance = (value[KP_AFTER] - value[KP_BEFORE]) / STANDARD_ERRORS;

	return (struct kp_delta){ value[KP_BEFORE], value[KP_AFTER], true,
				  distance * distance > sum_of_variances };
}

struct kp_delta kp_diff_get_self_delta(const struct kp_diff *diff,
				       const struct kp_diff_entry *entry)
{
	return compute_weight_delta(diff, entry, diff->units);
}

struct kp_delta kp_diff_get_calls_delta(const struct kp_diff *diff,
					const struct kp_diff_entry *entry)
{
	const uint64_t *units = diff->units;
	const double before = (double)entry->calls[KP_BEFORE] / (double)units[KP_BEFORE];
	const double after = (double)entry->calls[KP_AFTER] / (double)units[KP_AFTER];
	const bool is_known = entry->has_calls[KP_BEFORE] && entry->has_calls[KP_AFTER];
	const double margin = diff->per ? before * PER_UNIT_MARGIN : 0;

	return (struct kp_delta){ before, after, is_known,
				  is_known && fabs(after - before) > margin };
}

struct kp_delta kp_diff_get_per_call_delta(const struct kp_diff *diff,
					   const struct kp_diff_entry *entry)
{
	for (enum kp_diff_side side = KP_BEFORE; side < KP_SIDE_COUNT; side++)
		if (entry->calls[side] == 0 || !diff->views[side]->has_per_call)
			return (struct kp_delta){ 0 };
	return compute_weight_delta(diff, entry, entry->calls);
}

static const char *get_calls_verdict(struct kp_delta calls)
{
	if (!calls.is_significant)
		return "";
	if (calls.before == 0 || calls.after == 0)
		return calls.before == 0 ? "new" : "gone";
	return calls.after > calls.before ? "called more often" : "called less often";
}

static const char *get_weight_verdict(const struct kp_diff *diff, const struct kp_diff_entry *entry)
{
	static const char *const verdicts[2][2][2] = {
		{ { "cheaper", "costlier" }, { "cheaper per call", "costlier per call" } },
		{ { "faster", "slower" }, { "faster per call", "slower per call" } },
	};
	const struct kp_delta per_call = kp_diff_get_per_call_delta(diff, entry);
	const struct kp_delta weight =
		per_call.is_known ? per_call : kp_diff_get_self_delta(diff, entry);

	if (!weight.is_significant ||
	    (!per_call.is_known && kp_diff_get_calls_delta(diff, entry).is_significant))
		return "";
	return verdicts[diff->views[KP_AFTER]->is_time][per_call.is_known]
		       [weight.after > weight.before];
}

char *kp_diff_get_verdict(const struct kp_diff *diff, const struct kp_diff_entry *entry)
{
	const char *calls = get_calls_verdict(kp_diff_get_calls_delta(diff, entry));
	const char *weight = get_weight_verdict(diff, entry);
	const struct kp_delta self = kp_diff_get_self_delta(diff, entry);

	if (!*calls && !*weight)
		return kp_xstrdup(self.before == self.after ? "unchanged"
							    : "within sampling error");
	return kp_xasprintf("%s%s%s", calls, *calls && *weight ? ", " : "", weight);
}

static int compare_magnitude_descending(double a, double b)
{
	return (fabs(a) < fabs(b)) - (fabs(a) > fabs(b));
}

/* Sort keys: significance, then the magnitudes of the self and call deltas. */
struct ranked_entry {
	struct kp_diff_entry entry;
	bool is_significant;
	double self, calls;
};

static int compare_ranked_entries(const void *left, const void *right)
{
	const struct ranked_entry *a = left, *b = right;
	int order = b->is_significant - a->is_significant;

	if (order == 0)
		order = compare_magnitude_descending(a->self, b->self);
	if (order == 0)
		order = compare_magnitude_descending(a->calls, b->calls);
	return order != 0 ? order : strcmp(a->entry.name, b->entry.name);
}

void kp_diff_sort(struct kp_diff *diff)
{
	struct ranked_entry *ranked = kp_xcalloc(diff->count, sizeof(*ranked));

	for (size_t i = 0; i < diff->count; i++) {
		const struct kp_diff_entry *entry = &diff->entries[i];
		const struct kp_delta self = kp_diff_get_self_delta(diff, entry);
		const struct kp_delta calls = kp_diff_get_calls_delta(diff, entry);

		ranked[i] = (struct ranked_entry){
			*entry, self.is_significant || calls.is_significant,
			self.is_significant || !calls.is_significant ? self.after - self.before : 0,
			calls.is_known ? calls.after - calls.before : 0
		};
	}
	qsort(ranked, diff->count, sizeof(*ranked), compare_ranked_entries);
	for (size_t i = 0; i < diff->count; i++)
		diff->entries[i] = ranked[i].entry;
	free(ranked);
}
