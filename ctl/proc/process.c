#include "ctl/proc/process.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "ctl/base/memory.h"
#include "lib/base/procfs.h"
#include "lib/base/string_builder.h"

/* From the kernel's include/linux/sched.h. */
static constexpr int64_t PF_EXITING = 0x4;
static constexpr int64_t PF_KTHREAD = 0x200000;

struct kp_proc_path kp_make_proc_path(pid_t pid, pid_t tid, const char *file)
{
	struct kp_proc_path path;

	if (tid)
		snprintf(path.text, sizeof path.text, "/proc/%d/task/%d/%s", pid, tid, file);
	else
		snprintf(path.text, sizeof path.text, "/proc/%d/%s", pid, file);
	return path;
}

bool kp_read_task_info(pid_t id, struct kp_process_info *info)
{
	struct kp_proc_stat status;
	struct stat directory;
	const int64_t *fields = status.fields;

	if (stat(kp_make_proc_path(id, 0, "").text, &directory) != 0 ||
	    !kp_read_proc_stat((uint32_t)id, &status))
		return false;
	*info = (struct kp_process_info){
		.pid = id,
		.parent_pid = (pid_t)fields[KP_PROC_PARENT],
		.user = directory.st_uid,
		.start_ticks = (uint64_t)fields[KP_PROC_START_TICKS],
		.cpu_ticks = (uint64_t)(fields[KP_PROC_USER_TICKS] + fields[KP_PROC_SYSTEM_TICKS]),
		.minor_faults = (uint64_t)fields[KP_PROC_MINOR_FAULTS],
		.major_faults = (uint64_t)fields[KP_PROC_MAJOR_FAULTS],
		.has_exited = status.has_exited,
		.is_leader_exiting = fields[KP_PROC_FLAGS] & PF_EXITING,
		.is_kernel_thread = fields[KP_PROC_FLAGS] & PF_KTHREAD,
		.is_secondary_thread = fields[KP_PROC_EXIT_SIGNAL] == -1,
	};
	memcpy(info->name, status.name, sizeof info->name);
	return true;
}

bool kp_read_process_info(pid_t pid, struct kp_process_info *info)
{
	if (!kp_read_task_info(pid, info) || info->has_exited)
		return false;
	return !info->is_secondary_thread ||
	       (kp_read_task_info((pid_t)kp_read_status_number(pid, "Tgid"), info) &&
		!info->has_exited);
}

pid_t *kp_list_tasks(pid_t pid, size_t *count)
{
	DIR *directory = opendir(pid ? kp_make_proc_path(pid, 0, "task").text : "/proc");
	pid_t *ids = nullptr;

	*count = 0;
	if (!directory)
		return nullptr;
	for (const struct dirent *entry; (entry = readdir(directory));) {
		uint64_t id;

		if (kp_scan_number(entry->d_name, 10, &id))
			*KP_APPEND(ids, *count) = (pid_t)id;
	}
	closedir(directory);
	return ids;
}

struct pid_list {
	pid_t *pids;
	size_t count;
};

static bool parse_children(void *context, char *line)
{
	struct pid_list *children = context;

	for (long child; (child = strtol(line, &line, 10)) > 0;)
		*KP_APPEND(children->pids, children->count) = (pid_t)child;
	return true;
}

pid_t *kp_list_children(pid_t pid, size_t *count)
{
	size_t thread_count;
	pid_t *tids = kp_list_tasks(pid, &thread_count);
	struct pid_list children = {};

	for (size_t i = 0; i < thread_count; i++)
		kp_for_each_line(kp_make_proc_path(pid, tids[i], "children").text, parse_children,
				 &children);
	free(tids);
	*count = children.count;
	return children.pids;
}

struct status_search {
	const char *key;
	uint64_t number;
};

static bool parse_status_line(void *context, char *line)
{
	struct status_search *search = context;
	const char *value = kp_skip_prefix(line, search->key);

	if (!value || *value != ':')
		return true;
	search->number = strtoull(strrchr(value, '\t') ?: value + 1, nullptr, 10);
	return false;
}

uint64_t kp_read_status_number(pid_t pid, const char *key)
{
	struct status_search search = { .key = key };

	kp_for_each_line(kp_make_proc_path(pid, 0, "status").text, parse_status_line, &search);
	return search.number;
}

void kp_read_thread_name(pid_t pid, pid_t tid, char name[KP_THREAD_NAME_BYTES])
{
	char text[KP_NAME_BYTES];
	const long length =
		kp_read_small_file(kp_make_proc_path(pid, tid, "comm").text, text, sizeof text);

	if (length > 0)
		snprintf(name, KP_THREAD_NAME_BYTES, "%.*s",
			 (int)KP_MIN(length, KP_THREAD_NAME_BYTES) - 1, text);
}

uint64_t kp_read_executable_inode(pid_t pid)
{
	struct stat status;

	return stat(kp_make_proc_path(pid, 0, "exe").text, &status) == 0 ? status.st_ino : 0;
}

int kp_read_schedstat(pid_t pid, pid_t tid, struct kp_schedstat *schedstat)
{
	char text[96];
	char *next = text;
	const long length = kp_read_small_file(kp_make_proc_path(pid, tid, "schedstat").text, text,
					       sizeof text);

	if (length <= 0)
		return length ? (int)length : -ENOENT;
	schedstat->running_ns = strtoull(next, &next, 10);
	schedstat->runnable_ns = strtoull(next, &next, 10);
	schedstat->timeslice_count = strtoull(next, &next, 10);
	return 0;
}

long kp_read_kernel_sysctl(const char *name, long fallback)
{
	char path[128], text[32];

	snprintf(path, sizeof path, "/proc/sys/kernel/%s", name);
	return kp_read_small_file(path, text, sizeof text) > 0 ? strtol(text, nullptr, 10)
							       : fallback;
}

bool kp_for_each_line(const char *path, bool (*visit)(void *context, char *line), void *context)
{
	FILE *file = fopen(path, "re");
	char *line = nullptr;
	size_t capacity = 0;

	if (!file)
		return false;
	while (getline(&line, &capacity, file) > 0) {
		line[strcspn(line, "\n")] = '\0';
		if (!visit(context, line))
			break;
	}
	free(line);
	fclose(file);
	return true;
}

uint64_t kp_raise_descriptor_limit(void)
{
	struct rlimit limit = {};

	getrlimit(RLIMIT_NOFILE, &limit);
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
	getrlimit(RLIMIT_NOFILE, &limit);
	return limit.rlim_cur;
}
