#include "ctl/run/aggregator.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ctl/base/log.h"
#include "ctl/base/memory.h"
#include "ctl/proc/process.h"
#include "ctl/target/source.h"
#include "gmon/model/combine.h"

/* Below this count, exited segments stay linked, so they survive a SIGKILL of the aggregator. */
static constexpr size_t MERGE_THRESHOLD = 16;

/* Above this count, processes with the same name share a row, which bounds the profile's size. */
static constexpr size_t MAX_PROCESS_ROWS = 1024;

struct tracked_segment {
	struct kp_segment_name name;
	int fd;
	enum kp_membership_status membership;
	bool has_exited;
	bool must_keep_file; /* reading it failed with ENOMEM */
};

struct kp_aggregator {
	char *directory;
	uint64_t run;
	int marker_fd;
	const struct kp_collector_thread *collector; /* also writes the segments; or nullptr */
	struct kp_membership membership;
	struct tracked_segment *segments; /* the first `sorted_count` are sorted by name */
	size_t count, sorted_count;
	size_t max_open_count;
	size_t running_count; /* at the last scan, tracked or not */
	bool is_finishing;
	struct kp_aggregator_result result;
};

/* Replaces a stale marker of an aggregator that was killed. */
static int create_marker(const char *directory, uint64_t run)
{
	char path[KP_PATH_BYTES];

	errno = ENAMETOOLONG;
	if (!kp_format_run_marker_path(path, directory, run))
		return -1;
	if (!kp_run_is_collecting(directory, run))
		unlink(path);

	const int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0644);

	if (fd < 0 || (fchmod(fd, 0644) == 0 && kp_mark_alive(fd) == 0))
		return fd;
	unlink(path);
	close(fd);
	errno = ENOLCK;
	return -1;
}

struct kp_aggregator *kp_aggregator_create(const char *directory, uint64_t run,
					   struct kp_error *error)
{
	struct kp_membership membership;

	if (!kp_membership_init(&membership, error))
		return nullptr;

	const int marker_fd = create_marker(directory, run);

	if (marker_fd < 0) {
		kp_error_set(error, "cannot keep segments in %s: %m", directory);
		return nullptr;
	}

	struct kp_aggregator *aggregator = kp_xcalloc(1, sizeof(*aggregator));

	*aggregator = (struct kp_aggregator){
		.directory = kp_xstrdup(directory),
		.run = run,
		.marker_fd = marker_fd,
		.membership = membership,
		.result = { .profile = kp_profile_new(), .was_always_on = true },
	};
	return aggregator;
}

uint64_t kp_aggregator_get_key(const struct kp_aggregator *aggregator)
{
	return aggregator->membership.key;
}

void kp_aggregator_set_collector(struct kp_aggregator *aggregator,
				 const struct kp_collector_thread *collector)
{
	aggregator->collector = collector;
	kp_mark_run_sampling(aggregator->marker_fd, collector);
}

/* A process's last samples reach its segment after it has exited. */
static void flush_collector(const struct kp_aggregator *aggregator)
{
	if (aggregator->collector)
		kp_flush_collector_thread(aggregator->collector);
}

static void remove_marker(struct kp_aggregator *aggregator)
{
	char path[KP_PATH_BYTES];

	if (aggregator->marker_fd < 0)
		return;
	if (kp_format_run_marker_path(path, aggregator->directory, aggregator->run))
		unlink(path);
	close(aggregator->marker_fd);
	aggregator->marker_fd = -1;
}

/* Orders by start time. `name` is the first member of struct tracked_segment. */
static int compare_start_order(const void *left, const void *right)
{
	const struct kp_segment_name *a = left, *b = right;

	if (a->start_ticks != b->start_ticks)
		return a->start_ticks < b->start_ticks ? -1 : 1;
	if (a->pid != b->pid)
		return a->pid < b->pid ? -1 : 1;
	return (a->exec_count > b->exec_count) - (a->exec_count < b->exec_count);
}

static void add_to_sum(struct kp_aggregator *aggregator, const struct kp_profile *addend,
		       bool has_crashed)
{
	struct kp_profile *sum = aggregator->result.profile;
	const bool keeps_own_row = aggregator->is_finishing ||
				   sum->processes.count < MAX_PROCESS_ROWS * (has_crashed ? 2 : 1);

	kp_check_memory(keeps_own_row ? kp_profile_add(sum, addend)
				      : kp_profile_add_collapsed(sum, addend));
}

/* Reads into a temporary profile, so that a corrupt segment cannot corrupt the sum. */
static int read_into_sum(struct kp_aggregator *aggregator, const struct kp_segment_reader *reader,
			 const char **reason)
{
	const struct kp_segment *header = reader->segment;
	struct kp_profile *addend = kp_profile_new();
	const int error = kp_read_segment(reader, addend, 0, reason);

	if (!error)
		add_to_sum(aggregator, addend, header->crashed_tid != 0);
	if (header->state.mode != KP_MODE_ON || header->switches > 1 || header->resets)
		aggregator->result.was_always_on = false;
	kp_profile_free(addend);
	return error;
}

/* Closes segment->fd. */
static void merge_segment(struct kp_aggregator *aggregator, struct tracked_segment *segment)
{
	struct kp_segment_reader reader;
	const char *reason = "";
	int error = kp_segment_adopt(&reader, segment->fd, false, &reason);

	segment->fd = -1;
	if (!error) {
		error = read_into_sum(aggregator, &reader, &reason);
		kp_segment_close(&reader);
	}
	segment->must_keep_file = error == -ENOMEM;
	if (error && (aggregator->is_finishing || !segment->must_keep_file))
		kp_warn("the profile of PID %u is omitted: %s", segment->name.pid, reason);
}

static void release_segment(const struct kp_aggregator *aggregator,
			    const struct tracked_segment *segment, bool unlinks_file)
{
	char path[KP_PATH_BYTES];

	if (unlinks_file && !segment->must_keep_file &&
	    kp_format_segment_path(path, aggregator->directory, &segment->name))
		unlink(path);
	if (segment->fd >= 0)
		close(segment->fd);
}

static bool is_header_field_set(const struct tracked_segment *segment, size_t field_offset)
{
	uint32_t field;

	return pread(segment->fd, &field, sizeof(field), (off_t)field_offset) == sizeof(field) &&
	       field;
}

static bool has_writer_exited(const struct kp_aggregator *aggregator,
			      const struct tracked_segment *segment)
{
	if (segment->membership != KP_MEMBERSHIP_ACCEPTED)
		return false;
	/* A process that has set `finished` no longer writes its segment, though it is still
	 * exiting. */
	if (kp_is_alive(segment->fd))
		return aggregator->is_finishing &&
		       is_header_field_set(segment, offsetof(struct kp_segment, finished));
	/* The writer creates the file, then locks it, and then stores the magic. */
	return is_header_field_set(segment, offsetof(struct kp_segment, magic)) &&
	       !kp_is_alive(segment->fd);
}

static bool is_running(const struct tracked_segment *segment)
{
	return segment->membership == KP_MEMBERSHIP_ACCEPTED && !segment->has_exited &&
	       kp_is_alive(segment->fd);
}

static void update_membership(struct kp_aggregator *aggregator, struct tracked_segment *segment)
{
	if (segment->membership != KP_MEMBERSHIP_ACCEPTED)
		segment->membership =
			kp_check_membership(&aggregator->membership, segment->fd, &segment->name);
	if (segment->membership == KP_MEMBERSHIP_REJECTED && aggregator->is_finishing)
		kp_warn("ignoring another user's segment for PID %u: it lacks this run's key",
			segment->name.pid);
}

static void track_segment(struct kp_aggregator *aggregator, struct tracked_segment *segment)
{
	/* Raised only now, because the command must inherit the original limit. */
	if (!aggregator->max_open_count)
		aggregator->max_open_count = kp_raise_descriptor_limit() / 4;
	update_membership(aggregator, segment);
	if (segment->membership == KP_MEMBERSHIP_REJECTED) {
		release_segment(aggregator, segment, false);
	} else if (aggregator->count < aggregator->max_open_count) {
		*KP_APPEND(aggregator->segments, aggregator->count) = *segment;
	} else if (has_writer_exited(aggregator, segment)) {
		flush_collector(aggregator);
		merge_segment(aggregator, segment);
		release_segment(aggregator, segment, true);
	} else {
		aggregator->running_count += is_running(segment);
		release_segment(aggregator, segment, false);
	}
}

static void visit_segment(void *context, int directory_fd, const char *file,
			  const struct kp_segment_name *name)
{
	struct kp_aggregator *aggregator = context;
	struct tracked_segment segment = { .name = *name };

	if (name->run != aggregator->run)
		return;

	struct tracked_segment *tracked =
		aggregator->sorted_count
			? bsearch(name, aggregator->segments, aggregator->sorted_count,
				  sizeof(segment), compare_start_order)
			: nullptr;

	if (tracked && tracked->membership == KP_MEMBERSHIP_ACCEPTED)
		return;
	segment.fd = openat(directory_fd, file,
			    O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (segment.fd >= 0 && tracked) {
		/* Another user's file may have had this name before the run's segment. */
		close(tracked->fd);
		*tracked = segment;
	} else if (segment.fd >= 0) {
		track_segment(aggregator, &segment);
	} else if (aggregator->is_finishing && errno != ENOENT) {
		kp_warn("%s/%s is omitted: %m", aggregator->directory, file);
	}
}

/* Returns the number of tracked segments whose process has exited. */
static size_t scan_segments(struct kp_aggregator *aggregator)
{
	size_t exited_count = 0;

	aggregator->running_count = 0;
	kp_list_segments(aggregator->directory, visit_segment, aggregator);
	if (aggregator->sorted_count != aggregator->count)
		qsort(aggregator->segments, aggregator->count, sizeof(struct tracked_segment),
		      compare_start_order);
	aggregator->sorted_count = aggregator->count;
	for (size_t i = 0; i < aggregator->count; i++) {
		struct tracked_segment *segment = &aggregator->segments[i];

		update_membership(aggregator, segment);
		segment->has_exited = segment->has_exited || has_writer_exited(aggregator, segment);
		exited_count += segment->has_exited;
		aggregator->running_count += is_running(segment);
	}
	return exited_count;
}

static void merge_exited_segments(struct kp_aggregator *aggregator)
{
	size_t kept_count = 0;

	flush_collector(aggregator);
	for (size_t i = 0; i < aggregator->count; i++) {
		struct tracked_segment *segment = &aggregator->segments[i];

		if (segment->has_exited) {
			merge_segment(aggregator, segment);
			release_segment(aggregator, segment, true);
		} else {
			aggregator->segments[kept_count++] = *segment;
		}
	}
	aggregator->count = aggregator->sorted_count = kept_count;
}

size_t kp_aggregator_poll(struct kp_aggregator *aggregator)
{
	if (scan_segments(aggregator) >= MERGE_THRESHOLD)
		merge_exited_segments(aggregator);
	return aggregator->running_count;
}

struct kp_aggregator_result kp_aggregator_finish(struct kp_aggregator *aggregator)
{
	remove_marker(aggregator);
	aggregator->is_finishing = true;
	scan_segments(aggregator);
	for (size_t i = 0; i < aggregator->count; i++)
		if (aggregator->segments[i].has_exited)
			merge_segment(aggregator, &aggregator->segments[i]);
	aggregator->result.running_count = aggregator->running_count;
	return aggregator->result;
}

static void add_unmerged_segment(struct kp_profile *sum, const struct tracked_segment *segment)
{
	struct kp_segment_reader reader;
	const char *reason = "";

	if (kp_segment_adopt(&reader, fcntl(segment->fd, F_DUPFD_CLOEXEC, 0), false, &reason))
		return;

	struct kp_profile *addend = kp_profile_new();

	if (kp_read_segment(&reader, addend, 0, &reason) == 0)
		kp_check_memory(kp_profile_add(sum, addend));
	else
		kp_warn("the profile of PID %u is omitted: %s", segment->name.pid, reason);
	kp_profile_free(addend);
	kp_segment_close(&reader);
}

struct kp_profile *kp_aggregator_snapshot(const struct kp_aggregator *aggregator)
{
	struct kp_profile *sum = kp_profile_new();

	kp_check_memory(kp_profile_add(sum, aggregator->result.profile));
	for (size_t i = 0; i < aggregator->count; i++)
		if (aggregator->segments[i].fd >= 0 &&
		    aggregator->segments[i].membership == KP_MEMBERSHIP_ACCEPTED)
			add_unmerged_segment(sum, &aggregator->segments[i]);
	return sum;
}

/* Whether the process was killed while creating the segment. */
static bool is_uninitialized(const struct tracked_segment *segment)
{
	struct kp_process_info process;

	return !is_header_field_set(segment, offsetof(struct kp_segment, magic)) &&
	       !kp_is_alive(segment->fd) &&
	       !kp_read_process_info((pid_t)segment->name.pid, &process);
}

void kp_aggregator_destroy(struct kp_aggregator *aggregator, bool is_saved)
{
	remove_marker(aggregator);
	for (size_t i = 0; i < aggregator->count; i++) {
		const struct tracked_segment *segment = &aggregator->segments[i];

		release_segment(aggregator, segment,
				is_saved && aggregator->is_finishing &&
					(segment->has_exited || is_uninitialized(segment)));
	}
	kp_profile_free(aggregator->result.profile);
	free(aggregator->membership.member_uids);
	free(aggregator->segments);
	free(aggregator->directory);
	free(aggregator);
}
