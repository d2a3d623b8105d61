#include "kernelprof/runtime/exit.h"

#include <sys/stat.h>
#include <unistd.h>

#include "kernelprof/runtime/exec_history.h"
#include "kernelprof/runtime/fork.h"
#include "kernelprof/runtime/profile_output.h"
#include "kernelprof/support/log.h"
#include "kernelprof/support/real_functions.h"
#include "kernelprof/support/stacks.h"

typedef void sibling_visitor(void *context, int fd, const char *path);

/* Visits the segments from before an exec, and a collector's off-CPU segment, which may follow. */
static void visit_siblings(const struct kp_process_state *process, sibling_visitor *visit,
			   void *context)
{
	char path[KP_PATH_BYTES];
	struct kp_segment header;

	for (uint32_t exec_count = 0; process->file.path[0]; exec_count++) {
		const int fd =
			exec_count == process->name.exec_count
				? -1
				: kp_open_sibling_segment(process, exec_count, path, &header);

		if (fd >= 0) {
			visit(context, fd, path);
			kp_syscall(close, fd);
		} else if (exec_count > process->name.exec_count) {
			return;
		}
	}
}

/* Uses pread, not mmap, so that truncating the file cannot raise SIGBUS. */
static void add_sibling(void *profile, int fd, const char *)
{
	struct stat status = {};
	const char *error_message;

	if (kp_syscall(fstat, fd, &status) < 0)
		return;
	const size_t size = KP_MIN((size_t)status.st_blocks * 512, KP_SEGMENT_MAX_BYTES);
	struct kp_segment *copy = kp_map_memory(size);
	if (!copy)
		return;
	const long length = kp_syscall(pread64, fd, copy, size, 0);
	const struct kp_segment_view view = { copy, (size_t)KP_MAX(length, 0) };
	if (kp_segment_check(view, &error_message) == 0)
		kp_snapshot(profile, view, 0, &error_message);
	kp_syscall(munmap, copy, size);
}

static void remove_sibling(void *, int, const char *path)
{
	kp_syscall(unlinkat, AT_FDCWD, path, 0);
}

static bool write_files(struct kp_process_state *process)
{
	static const enum kernelprof_format formats[] = { KERNELPROF_KPROF, KERNELPROF_GMON };
	char path[PATH_MAX] = "";
	struct kp_profile profile;
	const char *error_message;

	kp_profile_init(&profile);
	visit_siblings(process, add_sibling, &profile);
	int error = kp_snapshot(&profile, kp_get_flushed_self_view(process), 0, &error_message);
	for (size_t i = 0; !error && i < KP_COUNT_OF(formats); i++) {
		path[0] = '\0';
		error = kp_write_self_profile(process, &profile, formats[i], path, &error_message);
		if (!error)
			kp_log_debug("wrote ", path);
	}
	kp_profile_release(&profile);
	const char *name = path[0] ? path : "the profile";

	if (error && process->file.path[0])
		kp_log_warning("cannot write ", name, ": ", error_message,
			       "; the profile is kept, and 'kgmonctl dump ",
			       KP_DECIMAL(process->name.pid), "' writes it");
	else if (error)
		kp_log_warning("cannot write ", name, ": ", error_message,
			       "; set KERNELPROF_OUTPUT to a writable directory with free space");
	return !error;
}

static bool has_collector(const struct kp_process_state *process)
{
	return process->file.path[0] &&
	       kp_run_is_collecting(kp_runtime.settings.segment_directory, process->name.run);
}

static void write_uncollected_profile(void *process)
{
	if (!has_collector(process))
		write_files(process);
}

void kp_write_profile_now(void)
{
	const int saved_errno = errno;

	if (kp_ensure_process())
		kp_run_isolated(write_uncollected_profile, kp_get_process());
	errno = saved_errno;
}

/* unlink can fail after the process drops privileges. The segment is then invalidated. */
static void remove_segment(struct kp_process_state *process)
{
	const struct kp_segment_view view = kp_get_self_view(process);

	if (kp_syscall(unlinkat, AT_FDCWD, process->file.path, 0) == 0)
		return;
	atomic_store(&view.segment->magic, 0);
	if (view.size > kp_runtime.page_size)
		kp_syscall(madvise, (char *)view.segment + kp_runtime.page_size,
			   view.size - kp_runtime.page_size, MADV_REMOVE);
}

static void finalize_profile(void *argument)
{
	struct kp_process_state *process = argument;

	if (kp_runtime.settings.trace_at_exit && kp_can_write_stderr(0))
		kernelprof_trace_print(STDERR_FILENO, kp_runtime.settings.trace_at_exit);
	atomic_store(&process->recorder.segment->finished, 1);
	if (has_collector(process)) {
		kp_get_self_view(process);
	} else if (write_files(process) && process->file.path[0]) {
		visit_siblings(process, remove_sibling, nullptr);
		remove_segment(process);
	}
}

static void run_last_exit_handler(void *)
{
	if (kp_ensure_process() && kp_is_own_process())
		kp_run_isolated(finalize_profile, kp_get_process());
}

/* An exit handler runs the destructors, so a handler registered here runs after all of them. */
[[gnu::destructor]] static void register_exit_handler(void)
{
	if (kp_get_process() && __cxa_atexit(run_last_exit_handler, nullptr, nullptr) != 0)
		run_last_exit_handler(nullptr);
}
