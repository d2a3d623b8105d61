#include "kernelprof/runtime/exec_history.h"

#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/procfs.h"

#define MAX_ANCESTORS 16
/* `kgmonctl run` may already have collected an ancestor's first segments. */
#define MAX_EXECS_SEARCHED 3
#define MAX_LISTED_ENTRIES 64

/* Processes in other PID namespaces can have the same PID and start time, and so the same names. */
static bool is_sibling(const struct kp_process_state *process, int fd, struct kp_segment *header)
{
	struct stat status = {};

	return kp_syscall(fstat, fd, &status) == 0 &&
	       (status.st_mode & ~(mode_t)S_ISVTX) == (S_IFREG | 0600) &&
	       status.st_uid == (uid_t)kp_syscall(geteuid) &&
	       kp_syscall(pread64, fd, header, sizeof *header, 0) == sizeof *header &&
	       header->magic == KP_SEGMENT_MAGIC && header->version == KP_SEGMENT_VERSION &&
	       (header->process.writer != KP_WRITER_RUNTIME ||
		header->process.pid_namespace == process->recorder.segment->process.pid_namespace);
}

int kp_open_sibling_segment(const struct kp_process_state *process, uint32_t exec_count,
			    char path[KP_PATH_BYTES], struct kp_segment *header)
{
	struct kp_segment_name name = process->name;

	name.exec_count = exec_count;
	if (!kp_format_segment_path(path, kp_runtime.settings.segment_directory, &name))
		return -1;
	const int fd = kp_open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
	if (fd < 0 || is_sibling(process, fd, header))
		return fd;
	kp_syscall(close, fd);
	return -1;
}

static bool read_previous_header(const struct kp_process_state *process, struct kp_segment *header)
{
	char path[KP_PATH_BYTES];

	for (uint32_t count = process->name.exec_count; count-- > 0;) {
		const int fd = kp_open_sibling_segment(process, count, path, header);
		if (fd < 0)
			continue;
		kp_syscall(close, fd);
		if (header->process.writer != KP_WRITER_WALL)
			return true;
	}
	return false;
}

/* An ancestor with another UID may use the other default directory. */
static bool has_segment(struct kp_segment_name name)
{
	const struct kp_segment_directories directories =
		kp_get_segment_directories(&kp_runtime.settings);
	char path[KP_PATH_BYTES];

	for (; name.exec_count < (name.run ? MAX_EXECS_SEARCHED : 1); name.exec_count++)
		for (size_t i = 0; i < directories.count; i++)
			if (kp_format_segment_path(path, directories.paths[i], &name) &&
			    kp_syscall(faccessat, AT_FDCWD, path, F_OK) == 0)
				return true;
	return false;
}

static void count_segment(void *count, int, const char *, const struct kp_segment_name *)
{
	++*(size_t *)count;
}

/* Listing a small directory is faster than reading one ancestor's /proc entry. */
static bool is_only_segment(void)
{
	const struct kp_segment_directories directories =
		kp_get_segment_directories(&kp_runtime.settings);
	size_t segments = 0;

	for (size_t i = 0; i < directories.count; i++) {
		const long entries = kp_count_directory_entries(directories.paths[i]);

		if (entries < 0 || entries > MAX_LISTED_ENTRIES ||
		    kp_list_segments(directories.paths[i], count_segment, &segments) != 0)
			return false;
	}
	return segments == 1;
}

/* Intermediate ancestors, such as the shell of system(), need not be profiled. */
static bool has_profiled_ancestor(const struct kp_process_state *process)
{
	uint32_t pid = process->recorder.segment->process.parent_pid;

	if (!process->name.run && process->file.path[0] && is_only_segment())
		return false;
	for (int depth = 0; pid && depth < MAX_ANCESTORS; depth++) {
		struct kp_segment_name name = { .pid = pid, .run = process->name.run };

		if (!kp_read_process_origin(name.pid, &pid, &name.start_ticks))
			return false;
		if (has_segment(name))
			return true;
	}
	return false;
}

static void init_counter(struct kp_counter *counter, uint64_t value)
{
	atomic_store(&counter->value, value);
	atomic_store(&counter->baseline[0], value);
}

void kp_load_exec_history(struct kp_process_state *process)
{
	struct kp_segment *segment = process->recorder.segment;
	struct kp_segment previous = {};
	const bool has_previous = read_previous_header(process, &previous);
	const bool ran_runtime = has_previous && previous.process.writer == KP_WRITER_RUNTIME;
	/* The CPU clock survives exec. A collector or `run` accounts for the time before it. */
	const uint64_t accounted_ns =
		ran_runtime ? previous.cpu_observed_ns.value
		: has_previous || process->name.run ||
				atomic_load(&segment->state.mode) != KP_MODE_ON
			? kp_read_clock_ns(CLOCK_PROCESS_CPUTIME_ID)
			: 0;

	init_counter(&segment->cpu_observed_ns, accounted_ns);
	init_counter(&segment->cpu_accounted_ns, accounted_ns);
	segment->process.is_descendant =
		ran_runtime ? previous.process.is_descendant : has_profiled_ancestor(process);
}
