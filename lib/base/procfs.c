#include "lib/base/procfs.h"

#include "lib/base/string_builder.h"
#include "lib/base/syscall.h"

/* The unit of times in /proc, on every architecture that we run on. */
#define NS_PER_USER_TICK (KP_NS_PER_SECOND / 100)

long kp_read_small_file(const char *path, char *bytes, size_t capacity)
{
	const int fd = kp_open(path, O_RDONLY);

	bytes[0] = '\0';
	if (fd < 0)
		return fd;
	const long length = kp_syscall(read, fd, bytes, capacity - 1);
	kp_syscall(close, fd);
	if (length > 0)
		bytes[length] = '\0';
	return length;
}

int kp_read_lines(const char *path, char *line, size_t capacity,
		  bool (*visit)(void *context, const char *line), void *context)
{
	const int fd = kp_open(path, O_RDONLY);
	struct kp_string_builder text = kp_string_builder_init(line, capacity);
	char block[1024] = { 0 };
	bool should_continue = true;
	long length = 0;

	if (fd < 0)
		return fd;
	while (should_continue && (length = kp_syscall(read, fd, block, sizeof block)) > 0) {
		for (long i = 0; should_continue && i < length; i++) {
			if (block[i] != '\n') {
				kp_string_append_char(&text, block[i]);
				continue;
			}
			should_continue = visit(context, line);
			text = kp_string_builder_init(line, capacity);
		}
	}
	kp_syscall(close, fd);
	return length < 0 ? (int)length : 0;
}

static bool visit_status_line(void *count, const char *line)
{
	const char *digits = kp_skip_prefix(line, "Seccomp_filters:\t");

	return !digits || !kp_scan_number(digits, 10, count);
}

uint32_t kp_count_seccomp_filters(void)
{
	char line[64];
	uint64_t count = 0;

	kp_read_lines("/proc/thread-self/status", line, sizeof line, visit_status_line, &count);
	return (uint32_t)count;
}

static bool scan_fields(const char *next, int64_t fields[KP_PROC_FIELDS])
{
	for (int field = KP_PROC_STATE + 1; field < KP_PROC_FIELDS; field++) {
		if (*next++ != ' ')
			return false;
		const bool is_negative = *next == '-';
		uint64_t magnitude;

		if (!(next = kp_scan_number(next + is_negative, 10, &magnitude)))
			return false;
		fields[field] = (int64_t)(is_negative ? -magnitude : magnitude);
	}
	return true;
}

bool kp_read_proc_stat(uint32_t pid, struct kp_proc_stat *stat)
{
	char line[1024];
	char path[32];
	struct kp_string_builder text = kp_string_builder_init(path, sizeof path);
	long name = 0;

	kp_string_append(&text, pid ? "/proc/" : "/proc/self");
	if (pid)
		kp_string_append_decimal(&text, pid);
	kp_string_append(&text, "/stat");
	const long length = kp_read_small_file(path, line, sizeof line);
	long name_end = length;

	/* "PID (NAME) STATE ...", where the name may hold anything. */
	while (name_end > 0 && line[name_end] != ')')
		name_end--;
	if (name_end <= 0 || name_end + 3 > length ||
	    !scan_fields(line + name_end + 3, stat->fields))
		return false;
	while (name < name_end && line[name++] != '(')
		;
	line[name_end] = '\0';
	text = kp_string_builder_init(stat->name, sizeof stat->name);
	kp_string_append(&text, line + name);
	/* After pthread_exit in main, the first thread is a zombie and the others run on. */
	stat->has_exited = (line[name_end + 2] == 'Z' || line[name_end + 2] == 'X') &&
			   stat->fields[KP_PROC_THREADS] <= 1;
	return true;
}

uint64_t kp_read_boot_ticks(void)
{
	return kp_read_clock_ns(CLOCK_BOOTTIME) / NS_PER_USER_TICK;
}

bool kp_read_process_origin(uint32_t pid, uint32_t *parent_pid, uint64_t *start_ticks)
{
	struct kp_proc_stat stat;

	if (!kp_read_proc_stat(pid, &stat))
		return false;
	*parent_pid = (uint32_t)stat.fields[KP_PROC_PARENT];
	*start_ticks = (uint64_t)stat.fields[KP_PROC_START_TICKS];
	return true;
}
