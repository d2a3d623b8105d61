#include "ctl/collector/perf_records.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "ctl/base/memory.h"
#include "ctl/collector/process_scan.h"
#include "ctl/collector/sample_unwind.h"
#include "ctl/collector/session.h"

/* Record layouts from perf_event_open(2). Strings are NUL-terminated. */
struct task_record {
	struct perf_event_header header;
	pid_t pid, parent_pid;
	pid_t tid, parent_tid;
	uint64_t time;
};

struct comm_record {
	struct perf_event_header header;
	pid_t pid, tid;
	char name[];
};

struct mmap2_record {
	struct perf_event_header header;
	pid_t pid, tid;
	uint64_t start, size, offset;
	uint32_t major, minor;
	uint64_t inode, inode_generation;
	uint32_t protection, flags;
	char path[];
};

/* The PERF_RECORD_FORK may have been lost. */
static struct kp_tracee *find_or_create_tracee(struct kp_collector *collector, pid_t pid)
{
	struct kp_tracee *tracee = kp_id_map_find(&collector->tracees, pid);
	struct kp_process_info info;

	if (tracee || !collector->follows_children || !kp_read_task_info(pid, &info) ||
	    info.is_leader_exiting)
		return tracee;
	tracee = kp_tracee_create(collector, pid, info.parent_pid);
	kp_detect_exec(tracee);
	tracee->is_sampled = true;
	kp_find_runtime_segment(tracee);
	kp_tracee_refresh_threads(tracee);
	kp_address_space_load(&tracee->space);
	return tracee;
}

/* A thread created during the attach may have both an inherited and a direct event. */
static bool is_duplicate(const struct kp_collector *collector, struct kp_tracee_thread *thread,
			 const struct kp_ring_buffer *ring, uint64_t event_id)
{
	const struct kp_ring_set *rings = &collector->sampler.rings;

	if (!thread->events.primary_ids)
		thread->events.primary_ids =
			kp_xcalloc(rings->count, sizeof *thread->events.primary_ids);
	uint64_t *primary_id = &thread->events.primary_ids[ring - rings->buffers];
	*primary_id = *primary_id ?: event_id;
	return *primary_id != event_id;
}

static void handle_sample(struct kp_collector *collector, const struct perf_event_header *record,
			  const struct kp_ring_buffer *ring)
{
	struct kp_perf_sample sample;

	if (!kp_perf_sampler_parse(&collector->sampler, record, &sample))
		return;
	struct kp_tracee *tracee = find_or_create_tracee(collector, sample.sample_id.pid);
	if (!tracee)
		return;
	kp_open_runtime_segment(tracee);

	struct kp_tracee_thread *thread = kp_tracee_get_thread(tracee, sample.sample_id.tid);

	thread->events.is_sampled = true;
	if (is_duplicate(collector, thread, ring, sample.sample_id.event_id))
		return;
	collector->period.sampled_ns += (double)sample.period;
	if (!kp_admit_sample(tracee, sample.sample_id.time, sample.period, ring->cpu) ||
	    (tracee->has_runtime && !thread->off_cpu.preempted_ns))
		return;

	uint64_t addresses[KP_MAX_STACK_DEPTH];
	struct kp_tracee_sample attributed = { .stack.addresses = addresses,
					       .activity = sample.in_kernel ? KP_ACTIVITY_SYSTEM
									    : KP_ACTIVITY_USER,
					       .cpu = ring->cpu,
					       .weight = sample.period,
					       .sample_count = 1 };

	kp_unwind_sample(&tracee->space, &sample, collector->unwind_cache, &attributed.stack);
	if (!tracee->has_runtime)
		kp_attribute_sample(tracee, thread, &attributed);
	kp_attribute_preemption(tracee, thread, &attributed.stack);
}

static struct kp_tracee *add_child(struct kp_collector *collector, pid_t pid,
				   const struct kp_tracee *parent)
{
	struct kp_tracee *child = kp_id_map_find(&collector->tracees, pid);

	if (child && child->is_sampled)
		return child;
	if (child)
		kp_tracee_destroy(child);
	child = kp_tracee_create(collector, pid, parent->pid);
	child->is_sampled = true;
	child->has_runtime = parent->has_runtime;
	kp_address_space_copy(&child->space, &parent->space);
	return child;
}

static void handle_fork(struct kp_collector *collector, const struct task_record *record)
{
	struct kp_tracee *parent = kp_id_map_find(&collector->tracees, record->parent_pid);

	if (!parent || (record->pid != parent->pid && !collector->follows_children))
		return;
	if (record->pid != parent->pid)
		kp_open_runtime_segment(parent);
	struct kp_tracee_thread *creator = kp_id_map_find(&parent->threads, record->parent_tid);
	struct kp_tracee_thread *thread = kp_tracee_get_thread(
		record->pid == parent->pid ? parent : add_child(collector, record->pid, parent),
		record->tid);
	if (creator && creator != thread)
		memcpy(thread->name, creator->name, sizeof thread->name);
	collector->last_fork_ns = record->time;
	kp_inherit_events(collector, creator, thread, record->time);
	if (kp_is_wall_event(collector))
		kp_off_cpu_handle_fork(thread, record->time);
}

static void handle_exit(struct kp_collector *collector, const struct task_record *record)
{
	struct kp_tracee *tracee = kp_id_map_find(&collector->tracees, record->pid);

	if (!tracee)
		return;
	if (tracee->threads.count == 1)
		kp_account_cpu_time(tracee);
	kp_tracee_remove_thread(tracee, record->tid);
}

static void handle_comm(struct kp_collector *collector, const struct comm_record *record)
{
	struct kp_tracee *tracee = kp_id_map_find(&collector->tracees, record->pid);

	if (!tracee)
		return;
	if (record->header.misc & PERF_RECORD_MISC_COMM_EXEC) {
		kp_tracee_handle_exec(tracee, record->name);
		return;
	}
	struct kp_tracee_thread *thread = kp_tracee_get_thread(tracee, record->tid);
	snprintf(thread->name, sizeof thread->name, "%s", record->name);
	if (tracee->writer)
		kp_rename_thread(&tracee->writer->recorder, thread->ref, thread->name);
}

static void handle_mmap(struct kp_collector *collector, const struct mmap2_record *record)
{
	struct kp_tracee *tracee = kp_id_map_find(&collector->tracees, record->pid);
	const struct kp_maps_entry entry = { .start = record->start,
					     .end = record->start + record->size,
					     .offset = record->offset,
					     .inode = record->inode,
					     .path = record->path };

	if (!tracee)
		return;
	if (record->protection & PROT_EXEC)
		kp_address_space_map(&tracee->space, &entry);
	else if (record->flags & MAP_SHARED)
		kp_note_shared_mapping(tracee, record->path, record->inode);
}

static const struct kp_sample_id *get_sample_id(const struct perf_event_header *record)
{
	return (const struct kp_sample_id *)((const char *)record + record->size) - 1;
}

static void handle_switch(struct kp_collector *collector, const struct perf_event_header *record)
{
	const struct kp_sample_id *sample_id = get_sample_id(record);
	const struct kp_tracee *tracee = kp_id_map_find(&collector->tracees, sample_id->pid);
	struct kp_tracee_thread *thread =
		tracee ? kp_id_map_find(&tracee->threads, sample_id->tid) : nullptr;

	if (!thread)
		return;
	if (record->misc & PERF_RECORD_MISC_SWITCH_OUT)
		kp_off_cpu_switch_out(thread, sample_id->time,
				      record->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT);
	else
		kp_off_cpu_switch_in(thread, sample_id->time);
}

/* The owner of lost records is unknown. Assume the thread that ran next. */
static void handle_lost(struct kp_collector *collector, const struct perf_event_header *record,
			struct kp_ring_buffer *ring)
{
	const struct kp_tracee *tracee =
		kp_id_map_find(&collector->tracees, get_sample_id(record)->pid);
	const uint64_t lost_count = kp_count_lost_samples(&collector->sampler, ring, record);

	if (tracee && tracee->writer && !tracee->has_runtime && tracee->mode == KP_MODE_ON)
		kp_record_statistic(&tracee->writer->recorder, ring->cpu, KP_STAT_LOST_SAMPLES,
				    lost_count);
	collector->lost_records |= record->type == PERF_RECORD_LOST;
}

static void handle_record(void *context, const struct perf_event_header *record,
			  struct kp_ring_buffer *ring)
{
	switch (record->type) {
	case PERF_RECORD_SAMPLE:
		handle_sample(context, record, ring);
		break;
	case PERF_RECORD_FORK:
		handle_fork(context, (const struct task_record *)record);
		break;
	case PERF_RECORD_EXIT:
		handle_exit(context, (const struct task_record *)record);
		break;
	case PERF_RECORD_COMM:
		handle_comm(context, (const struct comm_record *)record);
		break;
	case PERF_RECORD_MMAP2:
		handle_mmap(context, (const struct mmap2_record *)record);
		break;
	case PERF_RECORD_SWITCH:
		handle_switch(context, record);
		break;
	case PERF_RECORD_LOST:
	case PERF_RECORD_THROTTLE:
	case PERF_RECORD_UNTHROTTLE:
		handle_lost(context, record, ring);
		break;
	default:
		break;
	}
}

void kp_read_perf_records(struct kp_collector *collector)
{
	kp_ring_set_consume(&collector->sampler.rings, handle_record, collector);
	if (!collector->lost_records)
		return;
	KP_ID_MAP_FOR_EACH (struct kp_tracee, tracee, collector->tracees) {
		kp_find_runtime_segment(tracee);
		kp_tracee_refresh_threads(tracee);
		kp_address_space_load(&tracee->space);
		KP_ID_MAP_FOR_EACH (struct kp_tracee_thread, thread, tracee->threads)
			thread->off_cpu.switch_state = (struct kp_switch_state){};
	}
	collector->lost_records = false;
	collector->period.has_unsampled_threads = true;
}
