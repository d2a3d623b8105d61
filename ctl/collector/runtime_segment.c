#include "ctl/collector/runtime_segment.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "ctl/base/memory.h"
#include "ctl/collector/session.h"
#include "gmon/snapshot/segment_reader.h"
#include "kernelprof/core/records.h"
#include "lib/shm/sampling_control.h"

bool kp_delegates_sampling(const struct kp_tracee *tracee)
{
	return tracee->writer && tracee->writer->is_shared;
}

/* In another PID namespace the PID differs, but the start time matches. */
static bool is_own_segment(const struct kp_tracee *tracee, const char *file)
{
	struct kp_segment_name name;

	return kp_parse_segment_name(file, &name) &&
	       (name.pid == (uint32_t)tracee->pid || name.start_ticks == tracee->start_ticks);
}

/* `path` is relative to the tracee's root. A runtime that can delegate uses our directory. */
void kp_note_shared_mapping(struct kp_tracee *tracee, const char *path, uint64_t inode)
{
	const char *slash = strrchr(path, '/');

	if (tracee->runtime.inode || !slash || !is_own_segment(tracee, slash + 1))
		return;
	tracee->runtime.inode = inode;
	tracee->runtime.path =
		kp_xasprintf("%s%s", tracee->collector->settings.segment_directory, slash);
}

static bool visit_mapping(void *context, const struct kp_maps_entry *entry)
{
	struct kp_tracee *tracee = context;
	const char *slash = strrchr(entry->path, '/');

	if (!strchr(entry->permissions, 's') || !slash || !is_own_segment(tracee, slash + 1))
		return true;
	/* Another segment means that the record of an exec was lost. */
	if (tracee->runtime.inode && tracee->runtime.inode != entry->inode) {
		char name[KP_THREAD_NAME_BYTES] = "";

		kp_read_thread_name(tracee->pid, 0, name);
		kp_tracee_handle_exec(tracee, name);
	}
	kp_note_shared_mapping(tracee, entry->path, entry->inode);
	return false;
}

void kp_find_runtime_segment(struct kp_tracee *tracee)
{
	kp_for_each_mapping(kp_find_task_with_memory(tracee->pid), visit_mapping, tracee);
}

/* Under a nested `run`, the process delegates to the inner collector. */
static bool is_delegated_to(const struct kp_tracee *tracee, const struct kp_segment_reader *reader)
{
	const uint64_t run_key = tracee->collector->settings.run_key;
	struct stat status;

	return kp_is_delegated(reader->segment) &&
	       (!run_key || reader->segment->run_key == run_key) &&
	       fstat(reader->fd, &status) == 0 && status.st_ino == tracee->runtime.inode &&
	       status.st_size == reader->segment->limit;
}

/* A segment starts with the event of its environment. Only a different one is a request. */
static void adopt_event(struct kp_tracee *tracee)
{
	const struct kp_collector *collector = tracee->collector;
	struct kp_segment *header = tracee->writer->header;

	if (!header->event_serial && kp_is_same_event(&header->event, &collector->initial_event))
		kp_writer_set_event(tracee->writer, &collector->settings.event);
	else
		header->adopted_serial = header->event_serial - 2;
	kp_writer_publish_event(tracee->writer, &collector->settings.event, true);
}

static void start_shared_writer(struct kp_tracee *tracee, struct kp_segment_writer *writer)
{
	kp_tracee_release_writer(tracee);
	tracee->writer = writer;
	tracee->has_runtime = false;
	tracee->mode = writer->header->state.mode;
	tracee->space.runtime_start = writer->sampling->runtime_text_start;
	tracee->space.runtime_end = writer->sampling->runtime_text_end;
	tracee->cpu_times.total_ns = writer->header->cpu_observed_ns.value;
	kp_count(&writer->header->cpu_accounted_ns, tracee->attribution.exec_surplus_ns);
	adopt_event(tracee);
	kp_inherit_full_rate(tracee);
	kp_flush_pending_samples(tracee);
}

void kp_open_runtime_segment(struct kp_tracee *tracee)
{
	char *path = tracee->runtime.path;
	struct kp_segment_writer *writer = nullptr;
	struct kp_segment_reader reader;
	const char *reason;

	if (!path)
		return;

	/* The reader checks the owner and mode, and survives the truncation of any mapping. */
	const int error_number = kp_segment_open(&reader, AT_FDCWD, path, true, &reason);

	if (error_number == -EAGAIN)
		return;
	if (!error_number) {
		if (is_delegated_to(tracee, &reader))
			writer = kp_writer_share(reader.fd, path, tracee->pid);
		kp_segment_close(&reader);
	}
	tracee->runtime.path = nullptr;
	free(path);
	if (writer)
		start_shared_writer(tracee, writer);
	else
		kp_tracee_set_has_runtime(tracee);
}
