#include "ctl/target/target.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ctl/base/clock.h"
#include "ctl/base/memory.h"
#include "ctl/proc/maps.h"
#include "ctl/proc/process.h"
#include "lib/shm/sampling_control.h"

/* At this many segments, the default RLIMIT_NOFILE is close to exhaustion. */
static constexpr size_t RAISE_LIMIT_SEGMENT_COUNT = 200;

struct kp_segment_directories kp_get_search_directories(void)
{
	struct kp_settings settings;

	kp_settings_load(&settings, environ, nullptr);
	return kp_get_segment_directories(&settings);
}

const char *kp_get_primary_segment_directory(void)
{
	return kp_get_search_directories().paths[0];
}

bool kp_is_stale_file(int directory_fd, const char *file)
{
	const int fd = openat(directory_fd, file, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	const bool is_stale = fd >= 0 && !kp_is_alive(fd);

	if (fd >= 0)
		close(fd);
	return is_stale;
}

void kp_target_close(struct kp_target *target)
{
	if (!target)
		return;
	for (size_t i = 0; i < target->segment_count; i++) {
		kp_segment_close(&target->segments[i].reader);
		free(target->segments[i].path);
	}
	free(target->segments);
	free(target->open_error_text);
	free(target);
}

/* By inode, since one directory can be reached by several paths. */
static bool is_open(const struct kp_target *target, const struct stat *file)
{
	for (size_t i = 0; i < target->segment_count; i++)
		if (target->segments[i].inode == file->st_ino &&
		    target->segments[i].device == file->st_dev)
			return true;
	return false;
}

static void update_identity(struct kp_target *target)
{
	const struct kp_target_segment *newest = kp_target_get_newest_segment(target);

	memcpy(target->name, newest->reader.segment->process.name, sizeof(target->name) - 1);
	if (!target->is_running)
		target->owner = newest->reader.owner;
}

/* Any user can create a file with any name, so the owner must be root, the target or the caller. */
static bool has_untrusted_owner(const struct kp_target *target,
				const struct kp_segment_reader *reader)
{
	return target->is_running && reader->owner != 0 && reader->owner != target->owner &&
	       reader->owner != geteuid();
}

/* How a segment was found, which determines how far it is trusted. */
enum discovery_method : uint8_t {
	FOUND_BY_NAME,    /* its name matches */
	FOUND_BY_INODE,   /* it is the file that the process has mapped */
	FOUND_BY_MAPPING, /* likewise, and its path is the kernel's link in map_files */
};

static int open_reader(struct kp_segment_reader *reader, const char *path,
		       enum discovery_method method, const char **error_message)
{
	if (method != FOUND_BY_MAPPING)
		return kp_segment_open(reader, AT_FDCWD, path, true, error_message);

	const int fd = open(path, O_RDWR | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);

	*error_message =
		"its file was removed or is inaccessible, and only root can open the mapping";
	if (fd < 0)
		return errno == ENOENT ? -ENOENT : -ENOLINK;
	return kp_segment_adopt(reader, fd, true, error_message);
}

static void record_open_error(struct kp_target *target, const char *path,
			      enum discovery_method method, int error, const char *error_message)
{
	const bool is_transient = error == -ENOENT || (error == -EAGAIN && method == FOUND_BY_NAME);

	if (is_transient || target->open_error)
		return;
	target->open_error = error;
	target->open_error_text = kp_xasprintf("%s: %s", path, error_message);
}

static void open_segment(struct kp_target *target, const char *path,
			 const struct kp_segment_name *name, enum discovery_method method)
{
	struct kp_target_segment segment = { .name = *name };
	struct stat file = { 0 };
	const char *error_message = "";

	if (fstatat(AT_FDCWD, path, &file, method == FOUND_BY_MAPPING ? 0 : AT_SYMLINK_NOFOLLOW) ==
		    0 &&
	    is_open(target, &file))
		return;
	if (target->segment_count == RAISE_LIMIT_SEGMENT_COUNT)
		kp_raise_descriptor_limit();

	const int error = open_reader(&segment.reader, path, method, &error_message);

	if (error) {
		record_open_error(target, path, method, error, error_message);
	} else if (method == FOUND_BY_NAME && has_untrusted_owner(target, &segment.reader)) {
		kp_segment_close(&segment.reader);
	} else {
		/* An idle process cannot notice that the holder of its lease was killed. */
		kp_expire_lease(segment.reader.segment, kp_read_clock(CLOCK_MONOTONIC));
		segment.path = kp_xstrdup(path);
		segment.device = file.st_dev;
		segment.inode = file.st_ino;
		segment.writer = segment.reader.segment->process.writer;
		segment.is_alive = kp_is_alive(segment.reader.fd);
		*KP_APPEND(target->segments, target->segment_count) = segment;
		update_identity(target);
	}
}

void kp_target_add_segment(struct kp_target *target, const char *directory,
			   const struct kp_segment_name *name)
{
	char path[KP_PATH_BYTES];

	if (kp_format_segment_path(path, directory, name))
		open_segment(target, path, name, FOUND_BY_NAME);
}

struct process_segment_names {
	uint32_t pid;
	uint64_t start_ticks;
	struct kp_segment_name *names;
	size_t count;
};

static void collect_matching_name(void *context, int, const char *,
				  const struct kp_segment_name *name)
{
	struct process_segment_names *matches = context;

	if (name->pid == matches->pid && (!name->pid || name->start_ticks == matches->start_ticks))
		*KP_APPEND(matches->names, matches->count) = *name;
}

int kp_compare_segment_names(const void *left, const void *right)
{
	const struct kp_segment_name *a = left, *b = right;

	if (a->pid != b->pid)
		return a->pid < b->pid ? -1 : 1;
	if (a->start_ticks != b->start_ticks)
		return a->start_ticks < b->start_ticks ? -1 : 1;
	return (a->exec_count > b->exec_count) - (a->exec_count < b->exec_count);
}

static void add_process_segments(struct kp_target *target, const char *directory, uint32_t pid,
				 uint64_t start_ticks)
{
	struct process_segment_names matches = { .pid = pid, .start_ticks = start_ticks };

	kp_list_segments(directory, collect_matching_name, &matches);
	if (matches.count)
		qsort(matches.names, matches.count, sizeof(*matches.names),
		      kp_compare_segment_names);
	for (size_t i = 0; i < matches.count; i++)
		kp_target_add_segment(target, directory, &matches.names[i]);
	free(matches.names);
}

static bool has_running_runtime(const struct kp_target *target)
{
	const struct kp_target_segment *writer = kp_target_get_writer(target);

	return writer && writer->writer == KP_WRITER_RUNTIME;
}

void kp_target_add_mapped_segments(struct kp_target *target)
{
	struct kp_mapped_segment mapped;
	char path[KP_PATH_BYTES];

	if (!kp_find_mapped_segment(target->pid, &mapped))
		return;
	if (mapped.directory && kp_format_segment_path(path, mapped.directory, &mapped.name)) {
		add_process_segments(target, mapped.directory, mapped.name.pid,
				     mapped.name.start_ticks);
		open_segment(target, path, &mapped.name, FOUND_BY_INODE);
	} else {
		open_segment(target, mapped.mapping, &mapped.name, FOUND_BY_MAPPING);
	}
	free(mapped.directory);
	free(mapped.mapping);
}

bool kp_target_is_visible(const struct kp_target *target)
{
	struct kp_process_info process;

	return kp_read_process_info(target->pid, &process) &&
	       process.start_ticks == target->start_ticks;
}

void kp_target_refresh(struct kp_target *target)
{
	const struct kp_segment_directories directories = kp_get_search_directories();

	for (size_t i = 0; i < target->segment_count; i++)
		target->segments[i].is_alive = kp_is_alive(target->segments[i].reader.fd);
	if (target->is_running && !target->is_kernel)
		target->is_running = has_running_runtime(target) || kp_target_is_visible(target);
	for (size_t i = 0; i < directories.count; i++)
		add_process_segments(target, directories.paths[i], (uint32_t)target->pid,
				     target->start_ticks);
	if (target->is_running && !target->is_kernel && !kp_target_get_writer(target))
		kp_target_add_mapped_segments(target);
}

static struct kp_target_segment *find_newest_primary_segment(const struct kp_target *target,
							     bool is_alive)
{
	for (size_t i = target->segment_count; i-- > 0;)
		if (target->segments[i].is_alive == is_alive &&
		    target->segments[i].writer != KP_WRITER_WALL)
			return &target->segments[i];
	return nullptr;
}

struct kp_target_segment *kp_target_get_writer(const struct kp_target *target)
{
	return find_newest_primary_segment(target, true);
}

struct kp_target_segment *kp_target_get_newest_segment(const struct kp_target *target)
{
	struct kp_target_segment *segment = kp_target_get_writer(target);

	if (!segment)
		segment = find_newest_primary_segment(target, false);
	return segment ? segment : target->segments;
}

struct kp_target_label kp_format_target(const struct kp_target *target)
{
	struct kp_target_label label = { "the kernel" };

	if (!target->is_kernel && target->name[0])
		snprintf(label.text, sizeof(label.text), "%s (PID %d)", target->name, target->pid);
	else if (!target->is_kernel)
		snprintf(label.text, sizeof(label.text), "PID %d", target->pid);
	return label;
}

struct kp_target_label kp_format_target_operand(const struct kp_target *target)
{
	struct kp_target_label label = { "kernel" };

	if (!target->is_kernel)
		snprintf(label.text, sizeof(label.text), "%d", target->pid);
	return label;
}

const char *kp_target_get_state(const struct kp_target *target)
{
	const struct kp_target_segment *segment = kp_target_get_newest_segment(target);

	if (!segment)
		return "off";

	const struct kp_segment *header = segment->reader.segment;

	if (!segment->is_alive && !target->is_running)
		return "dead";
	if (!segment->is_alive)
		return segment->writer != KP_WRITER_RUNTIME && header->finished ? "off" : "stopped";
	if (header->state.mode == KP_MODE_ON)
		return header->state.sites_parked ? "starting" : "on";
	return header->state.mode == KP_MODE_PARKED ? "parked" : "off";
}
