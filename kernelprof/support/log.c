#include "kernelprof/support/log.h"

#include <poll.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kernelprof/runtime/process.h"
#include "lib/base/string_builder.h"

#define MAX_PART_BYTES 200

static struct {
	bool was_open;
	dev_t device;
	ino_t inode;
} original_stderr;

void kp_save_stderr_identity(void)
{
	struct stat status = {};

	original_stderr.was_open = kp_syscall(fstat, STDERR_FILENO, &status) == 0;
	original_stderr.device = status.st_dev;
	original_stderr.inode = status.st_ino;
}

bool kp_can_write_stderr(uint64_t size)
{
	struct pollfd readiness = { .fd = STDERR_FILENO, .events = POLLOUT };
	struct rlimit limit = { .rlim_cur = RLIM_INFINITY };
	struct stat status = {};

	/* A daemon may have closed it, and reused the descriptor for a data file. */
	if (!original_stderr.was_open || kp_syscall(fstat, STDERR_FILENO, &status) < 0 ||
	    status.st_dev != original_stderr.device || status.st_ino != original_stderr.inode)
		return false;
	if (S_ISREG(status.st_mode)) {
		kp_syscall(prlimit64, 0, RLIMIT_FSIZE, 0, &limit);
		return (uint64_t)status.st_size + size <= limit.rlim_cur;
	}
	kp_syscall(ppoll, &readiness, 1, &(struct timespec){}, 0, 0);
	return readiness.revents == POLLOUT;
}

void kp_log_parts(const char *const *parts)
{
	char line[640];
	struct kp_string_builder text = kp_string_builder_init(line, sizeof line - 1);

	kp_string_append(&text, "kernelprof: ");
	for (; *parts; parts++)
		kp_string_append_printable(&text, *parts, MAX_PART_BYTES);
	line[text.length++] = '\n';
	if (kp_can_write_stderr(text.length))
		kp_string_write(&text, STDERR_FILENO);
}

bool kp_is_debugging(void)
{
	const struct kp_process_state *process = kp_get_process();

	return process ? atomic_load(&process->recorder.segment->debug) : kp_runtime.settings.debug;
}

const char *kp_format_decimal_string(char digits[24], uint64_t number)
{
	struct kp_string_builder text = kp_string_builder_init(digits, 24);

	kp_string_append_decimal(&text, number);
	return digits;
}

const char *kp_describe_errno(int error)
{
	const char *text = strerrordesc_np(error < 0 ? -error : error);

	return text ? text : "unknown error";
}
