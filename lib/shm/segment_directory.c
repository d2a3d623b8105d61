#include "lib/shm/segment_directory.h"

#include <dirent.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "lib/base/string_builder.h"
#include "lib/base/syscall.h"

#define FILE_PREFIX "kernelprof."
#define TMPFS_BYTES_PER_ENTRY 20
#define ALIVE_BYTE 0
#define CONTROL_BYTE 1
#define SAMPLING_BYTE 2
#define CONTROL_TIMEOUT_NS (10 * KP_NS_PER_SECOND)
/* systemd's default; logind leaves the files of system users alone. */
#define MAX_SYSTEM_UID 999
#define MIN_FREE_BYTES (1U << 20)

/*
 * A page that has been backed must stay writable. A copy-on-write or network file system allocates
 * again after each writeback, and raises SIGBUS if that fails.
 */
static bool can_hold_segments(const char *directory)
{
	struct statfs status = { 0 };

	return kp_syscall(statfs, directory, &status) == 0 &&
	       (status.f_type == TMPFS_MAGIC || status.f_type == EXT4_SUPER_MAGIC ||
		status.f_type == XFS_SUPER_MAGIC) &&
	       (!status.f_blocks || status.f_bavail * (uint64_t)status.f_bsize >= MIN_FREE_BYTES) &&
	       kp_syscall(faccessat, AT_FDCWD, directory, R_OK | W_OK | X_OK) == 0;
}

const char *kp_select_default_segment_directory(void)
{
	return kp_syscall(geteuid) > MAX_SYSTEM_UID && can_hold_segments(KP_USER_SEGMENT_DIRECTORY)
		       ? KP_USER_SEGMENT_DIRECTORY
		       : KP_DEFAULT_SEGMENT_DIRECTORY;
}

/* systemd-tmpfiles removes old files from /tmp, mapped or not, unless they have the sticky bit. */
unsigned kp_get_segment_mode(const char *directory)
{
	const char *rest = kp_skip_prefix(directory, KP_USER_SEGMENT_DIRECTORY);

	return rest && !*rest ? S_ISVTX | 0600 : 0600;
}

bool kp_format_segment_path(char path[KP_PATH_BYTES], const char *directory,
			    const struct kp_segment_name *name)
{
	const uint64_t fields[] = { name->pid, name->start_ticks, name->exec_count, name->run };
	struct kp_string_builder text = kp_string_builder_init(path, KP_PATH_BYTES);

	kp_string_append(&text, directory);
	kp_string_append(&text, "/" FILE_PREFIX);
	for (size_t i = 0; i < KP_COUNT_OF(fields); i++) {
		kp_string_append(&text, i ? "." : "");
		kp_string_append_decimal(&text, fields[i]);
	}
	return !text.overflowed;
}

bool kp_parse_segment_name(const char *file, struct kp_segment_name *name)
{
	const char *next = kp_skip_prefix(file, FILE_PREFIX);
	uint64_t fields[4];

	for (size_t i = 0; i < KP_COUNT_OF(fields); i++) {
		if (!next || !(next = kp_scan_number(next, 10, &fields[i])) ||
		    *next++ != (i + 1 < KP_COUNT_OF(fields) ? '.' : '\0'))
			return false;
	}
	if (fields[0] > UINT32_MAX || fields[2] > UINT32_MAX)
		return false;
	*name = (struct kp_segment_name){ .pid = (uint32_t)fields[0],
					  .start_ticks = fields[1],
					  .exec_count = (uint32_t)fields[2],
					  .run = fields[3] };
	return true;
}

int kp_list_segments(const char *directory,
		     void (*visit)(void *context, int directory_fd, const char *file,
				   const struct kp_segment_name *name),
		     void *context)
{
	const int fd = kp_open(directory, O_RDONLY | O_DIRECTORY);
	alignas(struct dirent64) char entries[4096] = { 0 };
	long length;

	if (fd < 0)
		return fd;
	while ((length = kp_syscall(getdents64, fd, entries, sizeof entries)) > 0) {
		for (long offset = 0; offset < length;) {
			const struct dirent64 *entry = (const struct dirent64 *)(entries + offset);
			struct kp_segment_name name;

			if (kp_parse_segment_name(entry->d_name, &name))
				visit(context, fd, entry->d_name, &name);
			offset += entry->d_reclen;
		}
	}
	kp_syscall(close, fd);
	return (int)length;
}

long kp_count_directory_entries(const char *directory)
{
	struct stat status = { 0 };

	if (kp_syscall(newfstatat, AT_FDCWD, directory, &status, 0) < 0 ||
	    status.st_size % TMPFS_BYTES_PER_ENTRY)
		return -1;
	return status.st_size / TMPFS_BYTES_PER_ENTRY - 2; /* . and .. */
}

static int lock_byte(int fd, off_t byte, short type)
{
	struct flock lock = { .l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1 };

	return (int)kp_syscall(fcntl, fd, F_OFD_SETLK, &lock);
}

int kp_mark_alive(int fd)
{
	return lock_byte(fd, ALIVE_BYTE, F_RDLCK);
}

static bool has_conflicting_lock(int fd, off_t byte, short type)
{
	struct flock lock = { .l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1 };

	return kp_syscall(fcntl, fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

bool kp_is_alive(int fd)
{
	return has_conflicting_lock(fd, ALIVE_BYTE, F_WRLCK);
}

/* It polls, because a holder that has been stopped must not block the caller forever. */
int kp_lock_control(int fd)
{
	const struct timespec pause = { .tv_nsec = 500000 };
	uint64_t deadline = 0;
	int error;

	while ((error = lock_byte(fd, CONTROL_BYTE, F_WRLCK)) == -EAGAIN || error == -EACCES) {
		const uint64_t now = kp_read_clock_ns(CLOCK_MONOTONIC);

		if (!deadline)
			deadline = now + CONTROL_TIMEOUT_NS;
		if (now >= deadline)
			return -EBUSY;
		kp_syscall(nanosleep, &pause, 0);
	}
	return error;
}

void kp_unlock_control(int fd)
{
	lock_byte(fd, CONTROL_BYTE, F_UNLCK);
}

bool kp_format_run_marker_path(char path[KP_PATH_BYTES], const char *directory, uint64_t run)
{
	struct kp_string_builder text = kp_string_builder_init(path, KP_PATH_BYTES);

	kp_string_append(&text, directory);
	kp_string_append(&text, "/" KP_RUN_MARKER_PREFIX);
	kp_string_append_decimal(&text, run);
	return !text.overflowed;
}

/* A write lock, since every user can take a read lock on a marker. */
int kp_mark_run_sampling(int marker_fd, bool is_sampling)
{
	return lock_byte(marker_fd, SAMPLING_BYTE, is_sampling ? F_WRLCK : F_UNLCK);
}

enum kp_run_state kp_get_run_state(const char *directory, uint64_t run)
{
	char path[KP_PATH_BYTES];

	if (!run || !kp_format_run_marker_path(path, directory, run))
		return KP_RUN_ENDED;
	const int fd = kp_open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
	if (fd < 0)
		return KP_RUN_ENDED;
	const enum kp_run_state state = has_conflicting_lock(fd, SAMPLING_BYTE, F_RDLCK)
						? KP_RUN_SAMPLING
					: kp_is_alive(fd) ? KP_RUN_COLLECTING
							  : KP_RUN_ENDED;
	kp_syscall(close, fd);
	return state;
}
