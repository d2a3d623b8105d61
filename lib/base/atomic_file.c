/*
 * A file is written without a name (O_TMPFILE) and linked into place, so that a writer that is
 * killed leaves nothing behind. Where the file system lacks that, it has a temporary name.
 *
 * The order is fsync, link, rename, fsync of the directory: after a power failure the path has
 * either the old contents or the new.
 */
#include "lib/base/atomic_file.h"

#include <signal.h>
#include <sys/auxv.h>
#include <sys/stat.h>

#include "lib/base/allocator.h"
#include "lib/base/error.h"
#include "lib/base/string_builder.h"
#include "lib/base/syscall.h"

#define MAX_NAME_ATTEMPTS 100
#define MAX_READER_POLLS 200
#define READER_POLL_NS 10000000

/* Upper bounds, since a daemon's umask is often 0. */
#define PRIVATE_FILE_MODE 0600
#define PUBLIC_FILE_MODE 0644
#define DIRECTORY_MODE 0755

static _Atomic bool skips_new_file_sync;

/* Buffers that are too large for a small thread stack. */
struct kp_output_paths {
	char final[PATH_MAX];
	char temporary[PATH_MAX];
	size_t directory_length;
	mode_t mode;
	bool has_temporary_name;
};

/* Returns the open descriptor that `path` stands for, or -1. */
static int parse_descriptor_path(const char *path)
{
	const char *digits = kp_skip_prefix(path, "/dev/fd/");
	uint64_t number;

	if (strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0)
		return 1;
	if (strcmp(path, "/dev/stderr") == 0)
		return 2;
	if (!digits)
		digits = kp_skip_prefix(path, "/proc/self/fd/");
	if (digits)
		digits = kp_scan_number(digits, 10, &number);
	return digits && !*digits && number <= INT_MAX ? (int)number : -1;
}

static int open_descriptor(struct kp_output *output, int fd, bool is_private)
{
	struct stat status = { 0 };

	if (is_private && kp_syscall(fstat, fd, &status) == 0 && S_ISREG(status.st_mode))
		kp_syscall(fchmod, fd, PRIVATE_FILE_MODE);
	output->fd = (int)kp_syscall(fcntl, fd, F_DUPFD_CLOEXEC, 0);
	return KP_MIN(output->fd, 0);
}

/* Starts `temporary` as the path of `name` in the final file's directory. */
static struct kp_string_builder build_sibling_path(struct kp_output_paths *paths, const char *name)
{
	struct kp_string_builder text =
		kp_string_builder_init(paths->temporary, sizeof paths->temporary);

	for (size_t i = 0; i < paths->directory_length; i++)
		kp_string_append_char(&text, paths->final[i]);
	kp_string_append(&text, name);
	return text;
}

static bool choose_temporary_name(struct kp_output_paths *paths)
{
	struct kp_string_builder text = build_sibling_path(paths, ".kernelprof-");

	kp_string_append_hex(&text, kp_read_clock_ns(CLOCK_MONOTONIC) ^ (uintptr_t)&text << 16);
	return !text.overflowed;
}

static int open_unnamed(struct kp_output_paths *paths)
{
	build_sibling_path(paths, ".");
	return (int)kp_syscall(openat, AT_FDCWD, paths->temporary, O_TMPFILE | O_RDWR | O_CLOEXEC,
			       paths->mode);
}

static int open_temporary(struct kp_output_paths *paths)
{
	int fd = -EEXIST;

	for (int attempt = 0; attempt < MAX_NAME_ATTEMPTS && fd == -EEXIST; attempt++) {
		if (!choose_temporary_name(paths))
			return -ENAMETOOLONG;
		fd = (int)kp_syscall(openat, AT_FDCWD, paths->temporary,
				     O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, paths->mode);
	}
	paths->has_temporary_name = fd >= 0;
	return fd;
}

static int open_staged(struct kp_output *output, const char *path, mode_t mode)
{
	const char *slash = strrchr(path, '/');
	const size_t length = strlen(path);

	if (length == 0 || length >= PATH_MAX)
		return length ? -ENAMETOOLONG : -ENOENT;
	output->paths = kp_memory_allocate(sizeof *output->paths);
	if (!output->paths)
		return -ENOMEM;
	memcpy(output->paths->final, path, length + 1);
	output->paths->directory_length = slash ? (size_t)(slash + 1 - path) : 0;
	output->paths->mode = mode;

	int fd = open_unnamed(output->paths);

	if (fd < 0)
		fd = open_temporary(output->paths);
	output->fd = fd;
	if (fd < 0)
		kp_output_abort(output);
	return KP_MIN(fd, 0);
}

/* A FIFO without a reader must not hang a program at its exit. */
static int open_in_place(struct kp_output *output, const char *path)
{
	const struct timespec pause = { .tv_nsec = READER_POLL_NS };
	int polls = 0;

	while ((output->fd = kp_open(path, O_WRONLY | O_NONBLOCK)) == -ENXIO &&
	       polls++ < MAX_READER_POLLS)
		kp_syscall(nanosleep, &pause, 0);
	if (output->fd < 0)
		return output->fd == -ENXIO ? -EPIPE : output->fd;
	kp_syscall(fcntl, output->fd, F_SETFL, 0);
	return 0;
}

/*
 * Another user may have planted a pipe or a link, and a set-uid program's caller picks its
 * directory.
 */
static bool may_follow(const struct stat *name)
{
	return !getauxval(AT_SECURE) &&
	       (S_ISCHR(name->st_mode) || name->st_uid == 0 || name->st_uid == kp_syscall(geteuid));
}

int kp_output_open(struct kp_output *output, const char *path, bool is_private)
{
	const int fd = parse_descriptor_path(path);
	const mode_t mode = is_private ? PRIVATE_FILE_MODE : PUBLIC_FILE_MODE;
	struct stat status = { 0 };

	*output = (struct kp_output){ .fd = -1 };
	if (fd >= 0)
		return open_descriptor(output, fd, is_private);
	if (kp_syscall(newfstatat, AT_FDCWD, path, &status, AT_SYMLINK_NOFOLLOW) < 0)
		return open_staged(output, path, mode);
	if (!S_ISREG(status.st_mode) && may_follow(&status)) {
		kp_syscall(newfstatat, AT_FDCWD, path, &status, 0);
		if (S_ISCHR(status.st_mode) || S_ISFIFO(status.st_mode))
			return open_in_place(output, path);
	}
	if (!S_ISREG(status.st_mode) && !S_ISLNK(status.st_mode))
		return S_ISDIR(status.st_mode) ? -EISDIR : -EEXIST;
	/* The new file is no more readable than the old one. */
	return open_staged(output, path, mode & (status.st_mode | 0600));
}

static int link_as(int fd, const char *path)
{
	char bytes[sizeof "/proc/thread-self/fd/2147483647"];
	struct kp_string_builder descriptor = kp_string_builder_init(bytes, sizeof bytes);

	kp_string_append(&descriptor, "/proc/thread-self/fd/");
	kp_string_append_decimal(&descriptor, (uint64_t)fd);
	return (int)kp_syscall(linkat, AT_FDCWD, bytes, AT_FDCWD, path, AT_SYMLINK_FOLLOW);
}

/* Reports only lost data. A file system or a seccomp filter may also refuse fsync itself. */
static int sync_file(int fd)
{
	long result;

	do
		result = kp_syscall(fsync, fd);
	while (result == -EINTR);
	return result == -EIO || result == -ENOSPC || result == -EDQUOT || result == -EROFS
		       ? (int)result
		       : 0;
}

/* A directory without read permission cannot be opened, and so cannot be synced. */
static int sync_directory(struct kp_output_paths *paths)
{
	build_sibling_path(paths, ".");

	const int fd = kp_open(paths->temporary, O_RDONLY | O_DIRECTORY);

	if (fd < 0)
		return 0;

	const int result = sync_file(fd);

	kp_syscall(close, fd);
	return result;
}

/* For when a nameless file cannot be linked after all, as in a chroot without /proc. */
static int copy_to_temporary(struct kp_output *output)
{
	const int copy = open_temporary(output->paths);
	off_t offset = 0;
	long sent;

	if (copy < 0)
		return copy;
	do
		sent = kp_syscall(sendfile, copy, output->fd, &offset, 1U << 30);
	while (sent > 0 || sent == -EINTR);
	kp_syscall(close, output->fd);
	output->fd = copy;
	return sent < 0 ? (int)sent : sync_file(copy);
}

/* Gives a nameless file its final name if that is free, and otherwise a temporary one. */
static int link_unnamed(struct kp_output *output)
{
	struct kp_output_paths *paths = output->paths;
	const int result = link_as(output->fd, paths->final);

	if (result == 0)
		return 0;
	paths->has_temporary_name = result == -EEXIST && choose_temporary_name(paths) &&
				    link_as(output->fd, paths->temporary) == 0;
	return paths->has_temporary_name ? 0 : copy_to_temporary(output);
}

void kp_output_abort(struct kp_output *output)
{
	if (output->paths && output->paths->has_temporary_name)
		kp_syscall(unlinkat, AT_FDCWD, output->paths->temporary, 0);
	if (output->fd >= 0)
		kp_syscall(close, output->fd);
	kp_memory_free(output->paths, sizeof *output->paths);
	*output = (struct kp_output){ .fd = -1 };
}

static int rename_to_final(struct kp_output_paths *paths)
{
	const int result =
		(int)kp_syscall(renameat, AT_FDCWD, paths->temporary, AT_FDCWD, paths->final);

	paths->has_temporary_name = result < 0;
	return result;
}

/* A network file system reports a full disk only at close. */
static int close_output(struct kp_output *output)
{
	const int result = (int)kp_syscall(close, output->fd);

	output->fd = -1;
	return result;
}

static int commit_durably(struct kp_output *output)
{
	struct kp_output_paths *paths = output->paths;
	int result = sync_file(output->fd);

	if (result == 0 && !paths->has_temporary_name)
		result = link_unnamed(output);
	if (result == 0)
		result = close_output(output);
	if (result == 0 && paths->has_temporary_name)
		result = rename_to_final(paths);
	return result == 0 ? sync_directory(paths) : result;
}

/* linkat never replaces a file, so if it succeeds there was nothing to lose. */
static bool try_link_without_sync(const struct kp_output *output)
{
	return skips_new_file_sync && !output->paths->has_temporary_name &&
	       link_as(output->fd, output->paths->final) == 0;
}

void kp_output_skip_new_file_sync(void)
{
	skips_new_file_sync = true;
}

int kp_output_commit(struct kp_output *output)
{
	const int result = !output->paths || try_link_without_sync(output) ? close_output(output)
									   : commit_durably(output);

	kp_output_abort(output);
	return result;
}

/* Consumes the signal that accompanies EFBIG or EPIPE, which would kill the program. */
static int write_without_signals(int fd, const void *bytes, size_t size)
{
	const uint64_t sigxfsz_mask = 1ULL << (SIGXFSZ - 1);
	const uint64_t sigpipe_mask = 1ULL << (SIGPIPE - 1);
	const uint64_t blocked_mask = sigxfsz_mask | sigpipe_mask;
	const struct kp_string_builder text = { .bytes = (char *)bytes, .length = size };
	const struct timespec zero_timeout = { 0 };
	uint64_t saved_mask = 0;

	kp_syscall(rt_sigprocmask, SIG_BLOCK, &blocked_mask, &saved_mask, sizeof blocked_mask);

	const int result = kp_string_write(&text, fd);

	if (result == -EFBIG || result == -EPIPE)
		kp_syscall(rt_sigtimedwait, result == -EFBIG ? &sigxfsz_mask : &sigpipe_mask, 0,
			   &zero_timeout, sizeof blocked_mask);
	kp_syscall(rt_sigprocmask, SIG_SETMASK, &saved_mask, 0, sizeof blocked_mask);
	return result;
}

int kp_write_file(const char *path, const void *bytes, size_t size, bool is_private,
		  const char **error_message)
{
	struct kp_output output;
	int result = kp_output_open(&output, path, is_private);

	if (result == 0)
		result = write_without_signals(output.fd, bytes, size);
	if (result == 0)
		result = kp_output_commit(&output);
	else
		kp_output_abort(&output);
	return result < 0 ? kp_return_errno(error_message, -result) : 0;
}

void kp_create_parent_directories(char *path)
{
	for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
		*slash = '\0';
		kp_syscall(mkdirat, AT_FDCWD, path, DIRECTORY_MODE);
		*slash = '/';
	}
}
