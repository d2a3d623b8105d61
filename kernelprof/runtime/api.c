/* The public API that kernelprof.h declares. */
#include <string.h>

#include "gmon/trace/print.h"
#include "kernelprof/core/control.h"
#include "kernelprof/patching/parking.h"
#include "kernelprof/runtime/fork.h"
#include "kernelprof/runtime/profile_output.h"
#include "kernelprof/sampling/sampler.h"
#include "kernelprof/support/stacks.h"
#include "lib/base/string_builder.h"
#include "lib/shm/sampling_control.h"

struct request {
	int (*handler)(struct kp_process_state *, const struct request *);
	int result;
	enum kp_mode mode;
	enum kernelprof_format format;
	const char *path;
	bool should_reset;
	struct kernelprof_stats *stats;
	int fd;
	size_t entries;
};

static void run_request(void *argument)
{
	struct request *request = argument;

	request->result = request->handler(kp_get_process(), request);
}

static int submit_request(struct request *request)
{
	const int saved_errno = errno;

	if (!kp_ensure_process())
		return -ENODEV;
	if (!kp_run_isolated(run_request, request))
		return -ENOMEM;
	errno = saved_errno;
	return request->result;
}

static int switch_mode(struct kp_process_state *process, const struct request *request)
{
	if (request->mode == KP_MODE_ON)
		kp_sampler_flush(process);
	else
		kp_sampler_settle(process);
	kp_switch_own_mode(&process->recorder, request->mode);
	const bool is_applied = kp_unpark() || request->mode != KP_MODE_ON;
	if (request->mode == KP_MODE_ON || kp_sampler.counter.page)
		kp_sampler_sync(process);
	return is_applied ? 0 : -EBUSY;
}

KP_EXPORT int kernelprof_on(void)
{
	return submit_request(&(struct request){ .handler = switch_mode, .mode = KP_MODE_ON });
}

KP_EXPORT int kernelprof_off(void)
{
	return submit_request(&(struct request){ .handler = switch_mode, .mode = KP_MODE_OFF });
}

KP_EXPORT int kernelprof_park(void)
{
	return submit_request(&(struct request){ .handler = switch_mode, .mode = KP_MODE_PARKED });
}

static int set_control_flag(void (*set)(struct kp_segment *, bool), int enable)
{
	const struct kp_process_state *process = kp_ensure_process();

	if (!process)
		return -ENODEV;
	set(process->recorder.segment, enable);
	return 0;
}

KP_EXPORT int kernelprof_debug(int enable)
{
	return set_control_flag(kp_set_debug, enable);
}

KP_EXPORT int kernelprof_trace(int enable)
{
	return set_control_flag(kp_set_tracing, enable);
}

static int dump_profile(struct kp_process_state *process, const struct request *request)
{
	char path[PATH_MAX];
	struct kp_string_builder text = kp_string_builder_init(path, sizeof path);
	struct kp_profile profile;
	const char *error_message;

	if (request->format != KERNELPROF_GMON && request->format != KERNELPROF_KPROF)
		return -EINVAL;
	kp_string_append(&text, request->path ? request->path : "");
	if (text.overflowed || (request->path && !path[0]))
		return text.overflowed ? -ENAMETOOLONG : -ENOENT;
	kp_profile_init(&profile);
	int error =
		kp_snapshot(&profile, kp_get_flushed_self_view(process),
			    request->should_reset ? KP_SNAPSHOT_PREPARE_RESET : 0, &error_message);
	if (!error)
		error = kp_write_self_profile(process, &profile, request->format, path,
					      &error_message);
	if (!error && request->should_reset)
		kp_reset_commit(process->recorder.segment);
	kp_profile_release(&profile);
	return error;
}

/* The file lock excludes kgmonctl. is_resetting excludes other threads, even if open fails. */
static int reset_exclusively(struct kp_process_state *process, const struct request *request)
{
	const int fd = kp_open(process->file.path, O_RDWR | O_NOFOLLOW);
	int error = fd < 0 ? 0 : kp_lock_control(fd);
	const char *error_message;

	if (!error && atomic_exchange(&process->is_resetting, true)) {
		error = -EBUSY;
	} else if (!error) {
		error = request->should_reset
				? dump_profile(process, request)
				: kp_reset(kp_get_flushed_self_view(process), &error_message);
		atomic_store(&process->is_resetting, false);
	}
	if (!error) {
		kp_restore_full_rate(process->recorder.segment);
		kp_wake_collector(process->recorder.segment);
		kp_sampler_sync(process);
	}
	if (fd >= 0) {
		/* Closing is not enough if another thread has forked meanwhile. */
		kp_unlock_control(fd);
		kp_syscall(close, fd);
	}
	return error;
}

KP_EXPORT int kernelprof_reset(void)
{
	return submit_request(&(struct request){ .handler = reset_exclusively });
}

KP_EXPORT int kernelprof_dump(const char *path, enum kernelprof_format format)
{
	return submit_request(
		&(struct request){ .handler = dump_profile, .path = path, .format = format });
}

KP_EXPORT int kernelprof_dump_and_reset(const char *path, enum kernelprof_format format)
{
	return submit_request(&(struct request){ .handler = reset_exclusively,
						 .path = path,
						 .format = format,
						 .should_reset = true });
}

static int collect_stats(struct kp_process_state *process, const struct request *request)
{
	const char *error_message;

	return kp_summarize_window(kp_get_flushed_self_view(process), request->stats,
				   &error_message);
}

KP_EXPORT int kernelprof_stats(struct kernelprof_stats *stats, size_t size)
{
	struct kernelprof_stats current;

	if (!stats)
		return -EINVAL;
	const int error =
		submit_request(&(struct request){ .handler = collect_stats, .stats = &current });
	if (error)
		return error;
	memset(stats, 0, size);
	memcpy(stats, &current, KP_MIN(size, sizeof current));
	return 0;
}

static int print_trace(struct kp_process_state *process, const struct request *request)
{
	const struct kp_segment_view view = kp_get_self_view(process);

	return kp_trace_print_segment(view.segment,
				      (uint32_t)KP_MIN(view.size, atomic_load(&view.segment->used)),
				      request->fd, request->entries);
}

KP_EXPORT int kernelprof_trace_print(int fd, size_t entries)
{
	return submit_request(
		&(struct request){ .handler = print_trace, .fd = fd, .entries = entries });
}
