#include "ctl/collector/tracee.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ctl/base/memory.h"
#include "ctl/collector/session.h"
#include "lib/base/procfs.h"

struct kp_tracee *kp_tracee_create(struct kp_collector *collector, pid_t pid, pid_t parent)
{
	struct kp_tracee *tracee = kp_xcalloc(1, sizeof *tracee);
	const struct kp_tracee *creator = kp_id_map_find(&collector->tracees, parent);
	struct kp_process_info info;

	/* A short-lived child may have been reaped before its fork record is read. */
	if (!kp_read_task_info(pid, &info))
		info = (struct kp_process_info){ .start_ticks = kp_read_boot_ticks() };
	*tracee = (struct kp_tracee){ .collector = collector,
				      .pid = pid,
				      .parent_pid = parent ?: info.parent_pid,
				      .start_ticks = info.start_ticks,
				      .mode = creator ? creator->mode : collector->settings.start,
				      .space = { .pid = pid, .dso_cache = &collector->dso_cache },
				      .exec_time_ns = collector->now_ns,
				      .mirror.fd = -1 };
	if (creator)
		memcpy(tracee->name, creator->name, sizeof tracee->name);
	else
		kp_read_thread_name(pid, 0, tracee->name);
	kp_id_map_insert(&collector->tracees, pid, tracee);
	return tracee;
}

struct kp_tracee_thread *kp_tracee_get_thread(struct kp_tracee *tracee, pid_t tid)
{
	struct kp_tracee_thread *thread = kp_id_map_find(&tracee->threads, tid);

	if (thread)
		return thread;
	thread = kp_xcalloc(1, sizeof *thread);
	thread->tid = tid;
	memcpy(thread->name, tracee->name, sizeof thread->name);
	kp_id_map_insert(&tracee->threads, tid, thread);
	return thread;
}

void kp_tracee_remove_thread(struct kp_tracee *tracee, pid_t tid)
{
	struct kp_tracee_thread *thread = kp_id_map_find(&tracee->threads, tid);

	if (!thread)
		return;
	kp_flush_off_cpu(tracee, thread);
	kp_id_map_remove(&tracee->threads, tid);
	free(thread->off_cpu.stack.addresses);
	free(thread->events.primary_ids);
	free(thread);
}

static int compare_ids(const void *left, const void *right)
{
	return *(const pid_t *)left - *(const pid_t *)right;
}

void kp_tracee_refresh_threads(struct kp_tracee *tracee)
{
	size_t count;
	pid_t *tids = kp_list_tasks(tracee->pid, &count);

	if (!count)
		return;
	qsort(tids, count, sizeof *tids, compare_ids);
	for (size_t i = tracee->threads.count; i-- > 0;)
		if (!bsearch(&tracee->threads.entries[i].id, tids, count, sizeof *tids,
			     compare_ids))
			kp_tracee_remove_thread(tracee, tracee->threads.entries[i].id);
	for (size_t i = 0; i < count; i++)
		if (!kp_id_map_find(&tracee->threads, tids[i]))
			kp_read_thread_name(tracee->pid, tids[i],
					    kp_tracee_get_thread(tracee, tids[i])->name);
	free(tids);
}

static void release_exec_state(struct kp_tracee *tracee)
{
	while (tracee->threads.count)
		kp_tracee_remove_thread(tracee,
					tracee->threads.entries[tracee->threads.count - 1].id);
	kp_tracee_close_writer(tracee);
	free(tracee->runtime.path);
	tracee->runtime = (struct kp_runtime_segment){};
	kp_address_space_clear(&tracee->space);
}

void kp_tracee_destroy(struct kp_tracee *tracee)
{
	release_exec_state(tracee);
	kp_id_map_remove(&tracee->collector->tracees, tracee->pid);
	free(tracee);
}

void kp_tracee_handle_exec(struct kp_tracee *tracee, const char *name)
{
	struct kp_collector *collector = tracee->collector;
	const bool had_own_segment =
		tracee->writer && !tracee->has_runtime && !kp_delegates_sampling(tracee);
	const bool is_first = tracee->awaits_exec;
	/* A thread that calls exec takes over the PID, but keeps its events. */
	const struct kp_tracee_thread *caller =
		tracee->threads.count == 1 ? tracee->threads.entries[0].value : nullptr;
	const bool is_sampled = caller && caller->events.is_sampled;

	release_exec_state(tracee);
	snprintf(tracee->name, sizeof tracee->name, "%s", name);
	tracee->exec_time_ns = collector->now_ns;
	tracee->maps_read_ns = 0;
	tracee->awaits_exec = false;
	tracee->has_runtime &= is_first;
	tracee->has_called_exec = true;
	kp_tracee_get_thread(tracee, tracee->pid)->events.is_sampled = is_sampled;
	collector->period.has_unsampled_threads |= !is_sampled;
	/* Open the segment now, so that a controller never finds the root process without one. */
	if (tracee->pid == collector->root_pid && tracee->is_sampled && !tracee->has_runtime &&
	    ((is_first && collector->root_lacks_runtime) ||
	     (had_own_segment && !collector->follows_children)))
		kp_tracee_ensure_writer(tracee);
}

void kp_tracee_set_has_runtime(struct kp_tracee *tracee)
{
	if (tracee->has_runtime)
		return;
	kp_flush_pending_samples(tracee);
	kp_tracee_close_writer(tracee);
	tracee->has_runtime = true;
}
