#include "ctl/analysis/group_by.h"

#include <stdlib.h>

#include "ctl/analysis/view_internal.h"

#define ENTRY_LAYOUT KP_ROW_LAYOUT(struct kp_group_entry, calls)

static void add_entry(struct kp_table *entries, struct kp_group_entry addend)
{
	const struct kp_group_entry key = { .group = addend.group, .function = addend.function };
	struct kp_group_entry *entry = kp_find_or_add_row(entries, ENTRY_LAYOUT, &key);

	entry->calls += addend.calls;
	kp_add_weight(&entry->self, addend.self);
}

static void group_by_object(const struct kp_view *view, struct kp_table *entries)
{
	for (uint32_t i = 0; i < view->function_count; i++) {
		const struct kp_view_function *function = &view->functions[i];

		if (function->self.value != 0 || function->calls != 0)
			add_entry(entries,
				  (struct kp_group_entry){ function->object, i, function->calls,
							   function->self });
	}
}

static void group_by_thread(const struct kp_view *view, struct kp_table *entries)
{
	for (size_t i = 0; i < view->stack_count; i++) {
		const struct kp_view_stack *stack = &view->stacks[i];

		add_entry(entries,
			  (struct kp_group_entry){ stack->thread, view->nodes[stack->node].function,
						   0, stack->weight });
	}
}

static uint32_t get_process_group(const struct kp_view *view, enum kp_group_key kind, kp_id row)
{
	return kind == KP_BY_RANK ? (uint32_t)KP_MAX(view->profile->processes.at[row].rank, -1)
				  : view->process_by_id[row];
}

static void group_bins(const struct kp_view *view, enum kp_group_key kind, struct kp_table *entries)
{
	KP_FOR_EACH_ROW (bin, view, bins) {
		const uint32_t cpu = bin->cpu == KP_NO_CPU ? KP_NONE : bin->cpu;
		const uint32_t group =
			kind == KP_BY_CPU ? cpu : get_process_group(view, kind, bin->process);

		add_entry(entries,
			  (struct kp_group_entry){ group, view->function_by_location[bin->location],
						   0, bin->weight });
	}
}

static void group_arcs(const struct kp_view *view, enum kp_group_key kind, struct kp_table *entries)
{
	for (kp_id id = 0; id < view->profile->arcs.count; id++) {
		const struct kp_arc *arc = &view->profile->arcs.at[id];

		add_entry(entries, (struct kp_group_entry){
					   .group = get_process_group(view, kind, arc->process),
					   .function = view->function_by_location[arc->callee],
					   .calls = arc->calls });
	}
}

static void sum_groups(struct kp_grouping *grouping)
{
	struct kp_group_total *group = nullptr;

	for (size_t i = 0; i < grouping->entry_count; i++) {
		const struct kp_group_entry *entry = &grouping->entries[i];

		if (!group || group->group != entry->group) {
			group = KP_APPEND(grouping->groups, grouping->group_count);
			*group = (struct kp_group_total){ .group = entry->group, .entries = entry };
		}
		group->entry_count++;
		group->calls += entry->calls;
		kp_add_weight(&group->self, entry->self);
	}
}

struct kp_grouping kp_view_group_by(const struct kp_view *view, enum kp_group_key kind)
{
	struct kp_grouping grouping = {
		.kind = kind,
		.has_calls = view->has_calls && kind != KP_BY_THREAD && kind != KP_BY_CPU,
	};
	struct kp_table entries = { 0 };

	if (kind == KP_BY_OBJECT)
		group_by_object(view, &entries);
	else if (kind == KP_BY_THREAD)
		group_by_thread(view, &entries);
	else
		group_bins(view, kind, &entries);
	if (kind == KP_BY_PROCESS || kind == KP_BY_RANK)
		group_arcs(view, kind, &entries);
	grouping.entries = kp_detach_rows(&entries, ENTRY_LAYOUT, &grouping.entry_count);
	KP_SORT(grouping.entries, grouping.entry_count, KP_ASCENDING(grouping.entries, group),
		KP_DESCENDING(grouping.entries, self.value),
		KP_DESCENDING(grouping.entries, calls));
	sum_groups(&grouping);
	if (kind != KP_BY_CPU && kind != KP_BY_RANK)
		KP_SORT(grouping.groups, grouping.group_count,
			KP_DESCENDING(grouping.groups, self.value));
	return grouping;
}

void kp_grouping_release(struct kp_grouping *grouping)
{
	free(grouping->groups);
	free(grouping->entries);
}

static void update_spread(struct kp_rank_spread *spread, const struct kp_group_entry *entry)
{
	if (spread->rank_count++ == 0) {
		spread->min = entry->self.value;
		spread->min_calls = entry->calls;
		spread->max_rank = entry->group;
	}
	if (entry->self.value > spread->max)
		spread->max_rank = entry->group;
	spread->sum += entry->self.value;
	spread->min = KP_MIN(spread->min, entry->self.value);
	spread->max = KP_MAX(spread->max, entry->self.value);
	spread->min_calls = KP_MIN(spread->min_calls, entry->calls);
	spread->max_calls = KP_MAX(spread->max_calls, entry->calls);
}

/* Includes ranks without samples or calls. */
static size_t count_ranks(const struct kp_view *view)
{
	const struct kp_row_layout layout = { sizeof(int32_t), sizeof(int32_t) };
	struct kp_table ranks = { 0 };

	for (size_t i = 0; i < view->process_count; i++)
		if (view->processes[i].rank >= 0)
			kp_find_or_add_row(&ranks, layout, &view->processes[i].rank);

	const size_t count = ranks.count;

	kp_table_release(&ranks, layout);
	return count;
}

struct kp_rank_spread *kp_view_compute_rank_spread(const struct kp_view *view, size_t *rank_count)
{
	*rank_count = count_ranks(view);
	if (*rank_count < 2)
		return nullptr;

	struct kp_grouping grouping = kp_view_group_by(view, KP_BY_RANK);
	struct kp_rank_spread *spreads = kp_xcalloc(view->function_count, sizeof(*spreads));

	for (size_t i = 0; i < grouping.entry_count; i++)
		if (grouping.entries[i].group != KP_NONE)
			update_spread(&spreads[grouping.entries[i].function], &grouping.entries[i]);
	for (size_t i = 0; i < view->function_count; i++)
		if (spreads[i].rank_count < *rank_count)
			spreads[i].min = spreads[i].min_calls = 0;
	kp_grouping_release(&grouping);
	return spreads;
}
