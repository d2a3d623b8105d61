/* A view's processes and threads. */
#include "ctl/analysis/view_internal.h"

#include <stdlib.h>

/* Merges the rows that a wall-time collector or a re-exec of the same program adds. */
struct process_key {
	uint64_t start_ticks;
	const char *name;
	const char *host;
	uint32_t pid;
	int32_t rank;
	uint64_t index;
};

struct thread_key {
	uint64_t tid;
	uint64_t process;
	const char *name; /* only if tid is 0 */
	uint64_t index;
};

static uint32_t intern_process(struct kp_view *view, struct kp_table *keys,
			       const struct kp_process *row)
{
	const struct process_key key = { row->start_ticks, row->name, row->host,
					 row->pid,         row->rank, view->process_count };
	const struct process_key *found =
		kp_find_or_add_row(keys, KP_ROW_LAYOUT(struct process_key, index), &key);

	if (found->index == view->process_count)
		view->processes[view->process_count++] = (struct kp_view_process){
			.name = row->name, .host = row->host, .pid = row->pid, .rank = row->rank
		};
	return (uint32_t)found->index;
}

void kp_view_add_processes(struct kp_view *view)
{
	const struct kp_profile *profile = view->profile;
	struct kp_table keys = { 0 };

	view->processes = kp_xcalloc(profile->processes.count + 1, sizeof(*view->processes));
	view->process_by_id = kp_alloc_index_map(profile->processes.count);
	for (kp_id id = 0; id < profile->processes.count; id++)
		view->process_by_id[id] = intern_process(view, &keys, &profile->processes.at[id]);
	kp_table_release(&keys, KP_ROW_LAYOUT(struct process_key, index));
	KP_FOR_EACH_ROW (bin, view, bins)
		kp_add_weight(&view->processes[view->process_by_id[bin->process]].self,
			      bin->weight);
}

uint32_t *kp_view_add_threads(struct kp_view *view)
{
	const struct kp_row_layout layout = KP_ROW_LAYOUT(struct thread_key, index);
	const struct kp_profile *profile = view->profile;
	uint32_t *thread_by_id = kp_alloc_index_map(profile->threads.count);
	struct kp_table keys = { 0 };

	view->threads = kp_xcalloc(profile->threads.count, sizeof(*view->threads));
	KP_FOR_EACH_ROW (stack, view, stacks) {
		const struct kp_thread *row = &profile->threads.at[stack->thread];
		const uint32_t process = view->process_by_id[row->process];
		const struct thread_key key = { row->tid, process, row->tid ? nullptr : row->name,
						view->thread_count };
		const struct thread_key *found = kp_find_or_add_row(&keys, layout, &key);

		if (found->index == view->thread_count)
			view->threads[view->thread_count++] = (struct kp_view_thread){
				.name = row->name, .tid = row->tid, .process = process
			};
		thread_by_id[stack->thread] = (uint32_t)found->index;
		kp_add_weight(&view->threads[found->index].self, stack->weight);
	}
	kp_table_release(&keys, layout);
	return thread_by_id;
}
