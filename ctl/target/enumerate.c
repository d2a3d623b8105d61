#include "ctl/target/enumerate.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ctl/base/memory.h"
#include "ctl/proc/maps.h"
#include "ctl/proc/process.h"

static constexpr size_t RAISE_LIMIT_TARGET_COUNT = 50;

struct segment_scan {
	pid_t pid;
	bool skips_exited;
	struct kp_segment_name *names;
	size_t count;
};

static struct kp_target *create_target(const struct kp_process_info *process)
{
	struct kp_target *target = kp_xcalloc(1, sizeof(*target));

	target->pid = process->pid;
	target->start_ticks = process->start_ticks;
	target->owner = process->user;
	target->is_running = true;
	strcpy(target->name, process->name);
	return target;
}

struct kp_target *kp_open_running_target(pid_t pid)
{
	struct kp_process_info process;

	if (!kp_read_process_info(pid, &process))
		return nullptr;

	struct kp_target *target = create_target(&process);

	kp_target_refresh(target);
	return target;
}

struct kp_target *kp_open_kernel_target(void)
{
	struct kp_target *target = create_target(&(struct kp_process_info){ .name = "kernel" });

	target->is_kernel = true;
	kp_target_refresh(target);
	return target;
}

static void visit_segment(void *context, int directory_fd, const char *file,
			  const struct kp_segment_name *name)
{
	struct segment_scan *scan = context;

	if (name->pid > INT32_MAX || (scan->pid && name->pid != (uint32_t)scan->pid))
		return;
	if (!scan->skips_exited || getpgid((pid_t)name->pid) >= 0 ||
	    !kp_is_stale_file(directory_fd, file))
		*KP_APPEND(scan->names, scan->count) = *name;
}

static bool is_same_process(const struct kp_segment_name *a, const struct kp_segment_name *b)
{
	return a->pid == b->pid && (!a->pid || a->start_ticks == b->start_ticks);
}

static bool has_mapped_segment(pid_t pid, const struct kp_segment_name *name)
{
	struct kp_mapped_segment mapped;

	if (kp_read_status_number(pid, "NStgid") != name->pid ||
	    !kp_find_mapped_segment(pid, &mapped))
		return false;
	free(mapped.directory);
	free(mapped.mapping);
	return is_same_process(&mapped.name, name);
}

/* In another PID or time namespace, a process names its segments with that namespace's values. */
static void translate_namespace_identity(struct kp_target *target,
					 const struct kp_segment_name *name)
{
	size_t count;
	pid_t *pids = kp_list_tasks(0, &count);
	struct kp_process_info process;

	for (size_t i = count; i-- > 0;) {
		if (has_mapped_segment(pids[i], name) && kp_read_process_info(pids[i], &process)) {
			target->pid = process.pid;
			target->start_ticks = process.start_ticks;
			kp_target_add_mapped_segments(target);
			break;
		}
	}
	target->is_running = true;
	free(pids);
}

static struct kp_target *open_process_segments(const struct kp_segment_name *names, size_t count)
{
	const struct kp_process_info name_identity = { .pid = (pid_t)names->pid,
						       .start_ticks = names->start_ticks };
	const struct kp_segment_directories directories = kp_get_search_directories();
	struct kp_process_info process;

	if (!names->pid)
		return kp_open_kernel_target();

	const bool is_running = kp_read_process_info(name_identity.pid, &process) &&
				process.pid == name_identity.pid &&
				process.start_ticks == name_identity.start_ticks;
	struct kp_target *target = create_target(is_running ? &process : &name_identity);

	target->is_running = is_running;
	for (size_t directory = 0; directory < directories.count; directory++)
		for (size_t i = 0; i < count; i++)
			kp_target_add_segment(target, directories.paths[directory], &names[i]);

	const struct kp_target_segment *writer = kp_target_get_writer(target);

	if (is_running && !writer)
		kp_target_add_mapped_segments(target);
	else if (!is_running && writer && writer->writer == KP_WRITER_RUNTIME)
		translate_namespace_identity(target, names);
	return target;
}

static void append_or_close(bool should_append, struct kp_target_list *targets,
			    struct kp_target *target)
{
	/* kgmonctl itself is profiled when it runs in a script under `run`. */
	if (!should_append || (target->is_running && target->pid == getpid())) {
		kp_target_close(target);
		return;
	}
	if (targets->count == RAISE_LIMIT_TARGET_COUNT)
		kp_raise_descriptor_limit();
	*KP_APPEND(targets->at, targets->count) = target;
}

static void scan_segments(struct kp_target_list *targets, struct segment_scan scan)
{
	const struct kp_segment_directories directories = kp_get_search_directories();

	for (size_t i = 0; i < directories.count; i++)
		kp_list_segments(directories.paths[i], visit_segment, &scan);
	if (scan.count)
		qsort(scan.names, scan.count, sizeof(*scan.names), kp_compare_segment_names);
	for (size_t first = 0, end = 0; first < scan.count; first = end) {
		while (end < scan.count && is_same_process(&scan.names[first], &scan.names[end]))
			end++;

		struct kp_target *target = open_process_segments(&scan.names[first], end - first);

		append_or_close(target->segment_count || target->open_error, targets, target);
	}
	free(scan.names);
}

void kp_enumerate_segments(struct kp_target_list *targets, pid_t pid)
{
	scan_segments(targets, (struct segment_scan){ .pid = pid });
}

void kp_enumerate_live_segments(struct kp_target_list *targets)
{
	scan_segments(targets, (struct segment_scan){ .skips_exited = true });
}

static bool contains_running_pid(const struct kp_target_list *targets, pid_t pid)
{
	for (size_t i = 0; i < targets->count; i++)
		if (targets->at[i]->pid == pid && targets->at[i]->is_running)
			return true;
	return false;
}

void kp_enumerate_processes(struct kp_target_list *targets, const char *name)
{
	const uid_t caller_uid = geteuid();
	size_t count;
	pid_t *pids = kp_list_tasks(0, &count);

	for (size_t i = 0; i < count; i++) {
		struct kp_process_info process;

		/* The kernel truncates process names. */
		if (contains_running_pid(targets, pids[i]) ||
		    !kp_read_process_info(pids[i], &process) ||
		    (name ? strncmp(process.name, name, sizeof(process.name) - 1) != 0
			  : caller_uid && process.user != caller_uid))
			continue;

		struct kp_target *target = create_target(&process);

		kp_target_add_mapped_segments(target);
		append_or_close(name || target->segment_count, targets, target);
	}
	free(pids);
}

bool kp_is_enumeration_confined(void)
{
	return kp_get_search_directories().count == 1;
}

void kp_target_list_close(struct kp_target_list *targets)
{
	for (size_t i = 0; i < targets->count; i++)
		kp_target_close(targets->at[i]);
	free(targets->at);
	*targets = (struct kp_target_list){ 0 };
}
