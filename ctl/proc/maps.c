#include "ctl/proc/maps.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "ctl/base/memory.h"
#include "ctl/proc/process.h"
#include "lib/base/procfs.h"

static bool has_mappings(pid_t task)
{
	char text[2];

	return kp_read_small_file(kp_make_proc_path(task, 0, "maps").text, text, sizeof text) > 0;
}

pid_t kp_find_task_with_memory(pid_t pid)
{
	size_t count = 0;
	pid_t *tids = has_mappings(pid) ? nullptr : kp_list_tasks(pid, &count);
	pid_t task = pid;

	for (size_t i = 1; i < count && task == pid; i++)
		if (has_mappings(tids[i]))
			task = tids[i];
	free(tids);
	return task;
}

struct maps_parser {
	kp_maps_visitor *visit;
	void *context;
};

/* "START-END PERMISSIONS OFFSET DEVICE INODE PATH" */
static bool parse_line(void *context, char *line)
{
	const struct maps_parser *parser = context;
	struct kp_maps_entry entry;
	int path_offset = 0;

	if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %*s %" SCNu64 " %n", &entry.start,
		   &entry.end, entry.permissions, &entry.offset, &entry.inode, &path_offset) != 5)
		return true;
	entry.path = line + path_offset;
	return parser->visit(parser->context, &entry);
}

void kp_for_each_mapping(pid_t task, kp_maps_visitor *visit, void *context)
{
	kp_for_each_line(kp_make_proc_path(task, 0, "maps").text, parse_line,
			 &(struct maps_parser){ visit, context });
}

char *kp_strip_deleted_suffix(char *path)
{
	char *suffix = strrchr(path, ' ');

	if (suffix && suffix > path && strcmp(suffix, " (deleted)") == 0)
		*suffix = '\0';
	return path;
}

/* `path` is relative to the caller's root under chroot, but to the task's in a mount namespace. */
static char *resolve_directory(pid_t task, const char *path, uint64_t inode)
{
	char *candidates[] = { kp_xstrdup(path), kp_xasprintf("/proc/%d/root%s", task, path) };
	char *directory = nullptr;
	dev_t device = 0;

	for (size_t i = KP_COUNT_OF(candidates); i-- > 0;) {
		struct stat file;

		if (lstat(candidates[i], &file) == 0 && file.st_ino == inode &&
		    (!directory || file.st_dev == device)) {
			free(directory);
			*strrchr(candidates[i], '/') = '\0';
			directory = kp_xstrdup(candidates[i]);
			device = file.st_dev;
		}
		free(candidates[i]);
	}
	return directory;
}

struct segment_search {
	pid_t pid;
	pid_t task;
	struct kp_mapped_segment *segment;
};

static bool match_segment(void *context, const struct kp_maps_entry *entry)
{
	const struct segment_search *search = context;
	struct kp_mapped_segment *segment = search->segment;
	const char *slash = strrchr(entry->path, '/');
	char file_name[NAME_MAX + 1];

	if (!slash || strcmp(entry->permissions, "rw-s") != 0)
		return true;
	snprintf(file_name, sizeof file_name, "%.*s", (int)strcspn(slash + 1, " "), slash + 1);
	/* kgmonctl and its collectors map other processes' segments. */
	if (!kp_parse_segment_name(file_name, &segment->name) ||
	    (segment->name.pid != (uint32_t)search->pid &&
	     segment->name.pid != kp_read_status_number(search->pid, "NStgid")))
		return true;
	segment->directory = resolve_directory(search->task, entry->path, entry->inode);
	segment->mapping = kp_xasprintf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, search->task,
					entry->start, entry->end);
	return false;
}

bool kp_find_mapped_segment(pid_t pid, struct kp_mapped_segment *segment)
{
	struct segment_search search = { pid, kp_find_task_with_memory(pid), segment };

	*segment = (struct kp_mapped_segment){};
	kp_for_each_mapping(search.task, match_segment, &search);
	return segment->mapping != nullptr;
}
