/*
 * The file is mapped rather than read, because counters must be loaded atomically and in order, and
 * because controllers write to it.
 */
#include "gmon/snapshot/segment_reader.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "gmon/snapshot/records.h"
#include "lib/base/error.h"
#include "lib/base/sparse_file.h"

#define GROWTH_RESERVE_BYTES (4U << 20)

static struct sigaction previous_action;
static uintptr_t page_size;
static _Atomic uint64_t truncated_pages;

static void handle_sigbus(int signal_number, siginfo_t *info, void *)
{
	const int saved_errno = errno;
	void *page = (void *)((uintptr_t)info->si_addr / page_size * page_size);

	if (info->si_code == BUS_ADRERR &&
	    mmap(page, page_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
		 -1, 0) != MAP_FAILED) {
		truncated_pages++;
	} else {
		sigaction(signal_number, &previous_action, nullptr);
		raise(signal_number);
	}
	errno = saved_errno;
}

static void install_sigbus_handler(void)
{
	static atomic_flag is_installed = ATOMIC_FLAG_INIT;
	const struct sigaction action = { .sa_sigaction = handle_sigbus, .sa_flags = SA_SIGINFO };

	if (atomic_flag_test_and_set(&is_installed))
		return;
	page_size = (uintptr_t)sysconf(_SC_PAGESIZE);
	sigaction(SIGBUS, &action, &previous_action);
}

static int fail_not_private(const char **error_message)
{
	return kp_return_error(error_message, EPERM,
			       "not a private, regular file, as a segment must be");
}

/*
 * A link count above 1 means that someone has hard-linked another user's file into the directory.
 */
static int check_ownership(const struct stat *status, const char **error_message)
{
	const uid_t effective_uid = geteuid();

	if (effective_uid != 0 && status->st_uid != effective_uid)
		return kp_return_error(error_message, EACCES, "it belongs to another user");
	if (!S_ISREG(status->st_mode) || status->st_nlink > 1 ||
	    (status->st_mode & (S_IWGRP | S_IWOTH)))
		return fail_not_private(error_message);
	if (status->st_size > KP_SEGMENT_MAX_BYTES)
		return kp_return_error(error_message, EBADMSG,
				       "the file is larger than a segment can be");
	if (status->st_size < KP_FIRST_RECORD || status->st_blocks == 0)
		return kp_return_error(error_message, EAGAIN,
				       "the segment is empty or not ready yet");
	return 0;
}

static int map_file(struct kp_segment_reader *reader, const struct stat *status, bool writable,
		    const char **error_message)
{
	const int protection = PROT_READ | (writable ? PROT_WRITE : 0);
	size_t size = (size_t)status->st_size;
	void *mapping = mmap(nullptr, size, protection, MAP_SHARED, reader->fd, 0);

	/* Under RLIMIT_AS, map only the backed part and a reserve for growth. */
	if (mapping == MAP_FAILED && errno == ENOMEM && !reader->is_image) {
		size = KP_MIN(size, kp_get_backed_bytes(status) + GROWTH_RESERVE_BYTES);
		mapping = mmap(nullptr, size, protection, MAP_SHARED, reader->fd, 0);
	}
	if (mapping == MAP_FAILED)
		return kp_return_errno(error_message, errno);
	install_sigbus_handler();
	reader->segment = reader->mapping = mapping;
	reader->mapped = size;
	reader->owner = status->st_uid;
	return 0;
}

int kp_segment_adopt(struct kp_segment_reader *reader, int fd, bool writable,
		     const char **error_message)
{
	struct kp_segment_view view;
	struct stat status;
	int result = fstat(fd, &status) < 0 ? kp_return_errno(error_message, errno)
					    : check_ownership(&status, error_message);

	*reader = (struct kp_segment_reader){ .fd = fd };
	if (result == 0)
		result = map_file(reader, &status, writable, error_message);
	if (result == 0)
		result = kp_segment_reader_view(reader, &view, error_message);
	if (result < 0)
		kp_segment_close(reader);
	return result;
}

static int get_open_flags(bool writable)
{
	return (writable ? O_RDWR : O_RDONLY) | O_CLOEXEC | O_NOCTTY | O_NONBLOCK;
}

int kp_segment_open(struct kp_segment_reader *reader, int directory_fd, const char *path,
		    bool writable, const char **error_message)
{
	const int fd = openat(directory_fd, path, get_open_flags(writable) | O_NOFOLLOW);

	if (fd >= 0)
		return kp_segment_adopt(reader, fd, writable, error_message);
	*reader = (struct kp_segment_reader){ .fd = -1 };
	if (errno == ELOOP || errno == EISDIR || errno == ENXIO)
		return fail_not_private(error_message);
	return kp_return_errno(error_message, errno);
}

/* Searches only where the file has data: on tmpfs, reading a hole would allocate it. */
static int search_image(struct kp_segment_reader *reader, const char **error_message)
{
	struct kp_segment_view view;
	off_t start;

	for (off_t end = 0; (start = lseek(reader->fd, end, SEEK_DATA)) >= 0 &&
			    (end = lseek(reader->fd, start, SEEK_HOLE)) > start &&
			    (size_t)end <= reader->mapped;) {
		const size_t aligned = (size_t)start / 8 * 8;

		if (kp_find_segment((char *)reader->mapping + aligned, (size_t)end - aligned,
				    reader->mapped - aligned, &view)) {
			reader->segment = view.segment;
			return 0;
		}
	}
	return kp_return_error(error_message, ENOMSG, "it holds no profiling segment");
}

int kp_segment_open_image(struct kp_segment_reader *reader, const char *path, bool writable,
			  const char **error_message)
{
	struct stat status;
	int result;

	*reader = (struct kp_segment_reader){ .fd = open(path, get_open_flags(writable)),
					      .is_image = true };
	if (reader->fd < 0 || fstat(reader->fd, &status) < 0)
		result = kp_return_errno(error_message, errno);
	else if (!S_ISREG(status.st_mode) || status.st_size == 0)
		result = kp_return_error(error_message, ENOMSG, "not a memory image file");
	else
		result = map_file(reader, &status, writable, error_message);
	if (result == 0)
		result = search_image(reader, error_message);
	if (result < 0)
		kp_segment_close(reader);
	return result;
}

void kp_segment_close(struct kp_segment_reader *reader)
{
	if (reader->mapping)
		munmap(reader->mapping, reader->mapped);
	if (reader->fd >= 0)
		close(reader->fd);
	*reader = (struct kp_segment_reader){ .fd = -1 };
}

/* On tmpfs, reading a hole would allocate it. */
static bool extends_into_holes(int fd, const struct stat *status, size_t used)
{
	struct statfs filesystem;

	return used > kp_get_max_content_bytes(status) ||
	       (used > kp_get_backed_bytes(status) && fstatfs(fd, &filesystem) == 0 &&
		filesystem.f_type == TMPFS_MAGIC);
}

static int fail_truncated(const char **error_message)
{
	return kp_return_error(error_message, EBADMSG, "the segment is truncated");
}

int kp_segment_reader_view(const struct kp_segment_reader *reader, struct kp_segment_view *view,
			   const char **error_message)
{
	const size_t offset = (size_t)((char *)reader->segment - (char *)reader->mapping);
	struct stat status;

	*view = (struct kp_segment_view){ reader->segment, reader->mapped - offset };

	const int result = kp_segment_check(*view, error_message);
	/* Bytes are backed before they are used, so `used` is read before the file's size. */
	const size_t used = reader->segment->used;

	if (fstat(reader->fd, &status) < 0)
		return kp_return_errno(error_message, errno);
	if ((size_t)status.st_size < offset + KP_FIRST_RECORD)
		return fail_truncated(error_message);
	if (result < 0)
		return result;
	if (offset + used > (size_t)status.st_size ||
	    (!reader->is_image && extends_into_holes(reader->fd, &status, used)))
		return fail_truncated(error_message);
	if (used > view->size)
		return kp_return_error(
			error_message, ENOMEM,
			"the segment exceeds the address space limit; raise `ulimit -v`");
	view->size = used;
	return 0;
}

int kp_segment_snapshot(const struct kp_segment_reader *reader, struct kp_profile *profile,
			unsigned flags, struct kp_baseline *baseline, const char **error_message)
{
	const uint64_t truncated_before = truncated_pages;
	struct kp_segment_view view;
	int result = kp_segment_reader_view(reader, &view, error_message);

	if (result == 0)
		result = kp_snapshot_since(profile, view, flags, baseline, error_message);
	return truncated_before == truncated_pages ? result : fail_truncated(error_message);
}

int kp_segment_reset(const struct kp_segment_reader *reader, const char **error_message)
{
	const uint64_t truncated_before = truncated_pages;
	struct kp_segment_view view;
	int result = kp_segment_reader_view(reader, &view, error_message);

	if (result == 0)
		result = kp_reset(view, error_message);
	return truncated_before == truncated_pages ? result : fail_truncated(error_message);
}

int kp_segment_summarize(const struct kp_segment_reader *reader, struct kernelprof_stats *stats,
			 const char **error_message)
{
	const uint64_t truncated_before = truncated_pages;
	struct kp_segment_view view;
	int result = kp_segment_reader_view(reader, &view, error_message);

	if (result == 0)
		result = kp_summarize_window(view, stats, error_message);
	return truncated_before == truncated_pages ? result : fail_truncated(error_message);
}
