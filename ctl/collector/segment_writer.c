#include "ctl/collector/segment_writer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ctl/base/clock.h"
#include "ctl/base/memory.h"
#include "ctl/proc/process.h"
#include "gmon/snapshot/records.h"
#include "kernelprof/core/control.h"
#include "kernelprof/core/records.h"
#include "lib/elf/reader.h"
#include "lib/shm/sampling_control.h"

static constexpr uint64_t ACKNOWLEDGE_TIMEOUT_NS = 10 * KP_NS_PER_SECOND;
#define ACKNOWLEDGE_POLL_US 200

bool kp_read_segment_header(int fd, struct kp_segment *header)
{
	return pread(fd, header, sizeof *header, 0) == sizeof *header &&
	       header->magic == KP_SEGMENT_MAGIC && header->version == KP_SEGMENT_VERSION;
}

/* A search for the newest segment of one process and writer kind. */
struct search {
	uint32_t pid;
	uint64_t start_ticks;
	enum kp_writer kind;
	bool is_active;
	int fd;
	struct kp_segment_name name;
};

/* The directory is world-writable, so a collector's segment must belong to the effective UID. */
static bool is_match(const struct search *search, int fd)
{
	struct kp_segment header;
	struct stat status;

	return fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
	       (search->kind == KP_WRITER_RUNTIME ||
		(status.st_uid == geteuid() && status.st_nlink == 1)) &&
	       kp_is_alive(fd) == search->is_active && kp_read_segment_header(fd, &header) &&
	       header.process.writer == search->kind && header.limit == status.st_size &&
	       header.used <= header.limit;
}

static void visit_segment(void *context, int directory_fd, const char *file,
			  const struct kp_segment_name *name)
{
	struct search *search = context;

	if (name->pid != search->pid || name->start_ticks != search->start_ticks ||
	    (search->fd >= 0 && name->exec_count < search->name.exec_count))
		return;
	const int fd = openat(directory_fd, file, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	const bool matches = fd >= 0 && is_match(search, fd);
	const int unused_fd = matches ? search->fd : fd;

	if (unused_fd >= 0)
		close(unused_fd);
	if (matches) {
		search->fd = fd;
		search->name = *name;
	}
}

int kp_open_active_segment(const char *directory, pid_t pid, uint64_t start_ticks,
			   enum kp_writer kind)
{
	struct search search = { (uint32_t)pid, start_ticks, kind, .is_active = true, .fd = -1 };

	kp_list_segments(directory, visit_segment, &search);
	return search.fd;
}

bool kp_has_active_segment(const char *directory, pid_t pid, uint64_t start_ticks,
			   enum kp_writer kind)
{
	const int fd = kp_open_active_segment(directory, pid, start_ticks, kind);

	return fd >= 0 && close(fd) == 0;
}

static bool map_segment(struct kp_segment_writer *writer, const char *path, int fd)
{
	if (kp_segment_file_resume(&writer->file, &writer->recorder, path, fd) != 0)
		return false;
	writer->sampling = kp_get_sampling_record(writer->recorder.segment);
	if (!writer->sampling)
		kp_segment_file_close(&writer->file);
	return writer->sampling;
}

static bool resume_segment(struct kp_segment_writer *writer, const char *directory,
			   const struct kp_process_identity *process)
{
	struct search search = { process->pid, process->start_ticks, process->writer, .fd = -1 };
	char path[KP_PATH_BYTES];
	struct kp_segment header;

	kp_list_segments(directory, visit_segment, &search);
	if (search.fd < 0)
		return false;
	const bool resumed = kp_read_segment_header(search.fd, &header) &&
			     strncmp(header.process.name, process->name, KP_NAME_BYTES) == 0 &&
			     kp_format_segment_path(path, directory, &search.name) &&
			     kp_mark_alive(search.fd) == 0 && map_segment(writer, path, search.fd);
	close(search.fd);
	return resumed;
}

static int create_segment(struct kp_segment_writer *writer, const struct kp_settings *settings,
			  const struct kp_process_identity *process)
{
	struct kp_segment_name name = { process->pid, process->exec_count, process->start_ticks,
					settings->run };
	const int error_number =
		kp_segment_file_create(&writer->file, &writer->recorder,
				       settings->segment_directory, &name, settings->memory_limit);
	if (error_number)
		return error_number;
	struct kp_segment *header = writer->recorder.segment;
	writer->sampling = kp_get_sampling_record(header);
	header->machine = KP_NATIVE_MACHINE;
	header->process = *process;
	header->process.exec_count = name.exec_count;
	header->process.rank = settings->rank;
	header->process.started_realtime_ns = kp_read_clock(CLOCK_REALTIME);
	gethostname(header->process.host, sizeof header->process.host - 1);
	return 0;
}

static void index_thread_records(struct kp_segment_writer *writer)
{
	const uint32_t used = KP_MIN(writer->header->used, writer->file.backed);
	const struct kp_segment_view view = { kp_record_at(&writer->recorder, 0, used), used };

	for (struct kp_record_iterator iterator = {}; kp_next_record(view, &iterator);) {
		const struct kp_thread_record *thread = iterator.record;

		if (iterator.kind == KP_RECORD_THREAD &&
		    !kp_id_map_find(&writer->threads, (pid_t)thread->tid))
			kp_id_map_insert(&writer->threads, (pid_t)thread->tid,
					 (void *)(uintptr_t)iterator.ref);
	}
}

void kp_writer_set_event(struct kp_segment_writer *writer, const struct kp_event *event)
{
	kp_request_event(writer->header, event);
	writer->header->adopted_serial = writer->header->event_serial;
}

struct kp_segment_writer *kp_writer_open(const struct kp_settings *settings,
					 const struct kp_process_identity *process, bool resume,
					 struct kp_error *error)
{
	struct kp_segment_writer *writer = kp_xcalloc(1, sizeof *writer);
	const bool resumed = resume && resume_segment(writer, settings->segment_directory, process);
	const int error_number = resumed ? 0 : create_segment(writer, settings, process);

	if (error_number) {
		free(writer);
		kp_error_set(
			error,
			"cannot create a segment in %s: %s; run 'kgmonctl clean', or set KERNELPROF_DIR to another directory",
			settings->segment_directory, strerror(-error_number));
		return nullptr;
	}
	writer->header = writer->recorder.segment;
	index_thread_records(writer);
	writer->header->writer_pid = (uint32_t)getpid();
	writer->header->finished = false;
	writer->header->perf_error = 0;
	kp_writer_set_event(writer, &settings->event);
	kp_switch_mode(writer->header, settings->start);
	return writer;
}

struct kp_segment_writer *kp_writer_share(int fd, const char *path, pid_t pid)
{
	struct kp_segment_writer *writer = kp_xcalloc(1, sizeof *writer);

	if (!map_segment(writer, path, fd)) {
		free(writer);
		return nullptr;
	}
	writer->is_shared = true;
	writer->header = writer->recorder.segment;
	index_thread_records(writer);
	writer->header->writer_pid = (uint32_t)getpid();
	writer->sampling->collector_pid =
		writer->header->process.pid == (uint32_t)pid ? getpid() : 0;
	return writer;
}

void kp_writer_publish_event(struct kp_segment_writer *writer, const struct kp_event *event,
			     bool is_sampled)
{
	writer->metric = kp_add_metric(&writer->recorder, event);
	writer->header->metric = writer->metric;
	writer->header->source = !is_sampled                    ? KP_SOURCE_NONE
				 : event->kind == KP_EVENT_PERF ? KP_SOURCE_PERF_COUNTER
								: KP_SOURCE_PERF_CLOCK;
	writer->header->source_rate =
		event->period || !is_sampled ? 0 : (uint32_t)kp_get_event_rate(event);
	kp_recorder_publish(&writer->recorder);
}

void kp_writer_close(struct kp_segment_writer *writer)
{
	if (!writer)
		return;
	if (!writer->is_shared)
		writer->header->finished = true;
	kp_segment_file_close(&writer->file);
	free(writer->threads.entries);
	free(writer);
}

bool kp_writer_is_unlinked(const struct kp_segment_writer *writer)
{
	return access(writer->file.path, F_OK) != 0 && errno == ENOENT;
}

bool kp_writer_get_event_request(const struct kp_segment_writer *writer, struct kp_event *event,
				 uint32_t *serial)
{
	return kp_get_requested_event(writer->header, event, serial) &&
	       *serial != writer->header->adopted_serial;
}

void kp_writer_complete_request(struct kp_segment_writer *writer, uint32_t serial, int error_number,
				const struct kp_event *old)
{
	writer->header->perf_error = -error_number;
	if (error_number)
		kp_writer_set_event(writer, old);
	else
		writer->header->adopted_serial = serial;
}

bool kp_is_same_event(const struct kp_event *a, const struct kp_event *b)
{
	return memcmp(a, b, offsetof(struct kp_event, name)) == 0;
}

void kp_writer_acknowledge(struct kp_segment_writer *writer, uint64_t time_ns)
{
	writer->sampling->acknowledged_ns = time_ns;
}

/* The PID comes from a segment that another user may own, in another PID namespace. */
static bool is_collector_process(pid_t pid)
{
	struct kp_process_info info;

	return pid > 0 && kp_read_process_info(pid, &info) &&
	       (strcmp(info.name, "kgmonctl") == 0 || strcmp(info.name, "kgmon") == 0);
}

bool kp_has_collector(const struct kp_segment *segment)
{
	const struct kp_sampling_record *sampling = kp_get_sampling_record(segment);

	if (!kp_is_delegated(segment))
		return sampling && segment->process.writer != KP_WRITER_RUNTIME;
	/* The PID may be unset or of another namespace, and a stopped collector is unresponsive. */
	return kp_is_collector_responsive(sampling) ||
	       is_collector_process((pid_t)segment->writer_pid);
}

bool kp_wait_for_collector(const struct kp_segment *segment, int segment_fd)
{
	const struct kp_sampling_record *sampling = kp_get_sampling_record(segment);
	const uint64_t request_ns = kp_read_clock(CLOCK_MONOTONIC);
	const pid_t collector_pid = (pid_t)segment->writer_pid;

	if (is_collector_process(collector_pid))
		kill(collector_pid, KP_COLLECTOR_WAKE_SIGNAL);
	while (kp_is_alive(segment_fd) && kp_has_collector(segment) &&
	       sampling->acknowledged_ns < request_ns) {
		if (kp_read_clock(CLOCK_MONOTONIC) - request_ns > ACKNOWLEDGE_TIMEOUT_NS)
			return false;
		usleep(ACKNOWLEDGE_POLL_US);
	}
	return true;
}

kp_ref kp_writer_add_thread(struct kp_segment_writer *writer, pid_t tid, const char *name)
{
	kp_ref ref = (kp_ref)(uintptr_t)kp_id_map_find(&writer->threads, tid);

	if (ref)
		return ref;
	ref = kp_add_thread(&writer->recorder, (uint64_t)tid, name);
	if (ref && ref != writer->recorder.other_threads)
		kp_id_map_insert(&writer->threads, tid, (void *)(uintptr_t)ref);
	return ref;
}

kp_location kp_writer_add_label(struct kp_segment_writer *writer, const char *name)
{
	const struct kp_object_identity identity = { .text_end = 1, .kind = KP_OBJECT_LIBRARY };

	return kp_location_of(kp_add_object(&writer->recorder, &identity, name), 0);
}
