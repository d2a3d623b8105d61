#include "ctl/autostart/sysroot.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "ctl/base/memory.h"
#include "lib/base/string_builder.h"

static constexpr size_t MAX_FILE_SIZE = 16 << 20;

/* Truncates the absolute `path` in place. Including <libgen.h> would replace GNU basename. */
static char *strip_last_component(char *path)
{
	char *slash = strrchr(path, '/');

	slash[slash == path] = '\0';
	return path;
}

bool kp_sysroot_enter(struct kp_sysroot *sysroot, const char *directory, struct kp_error *error)
{
	sysroot->has_failed = false;
	if (!realpath(directory, sysroot->prefix) || chdir(sysroot->prefix) != 0)
		return kp_error_set(
			error, "cannot enter %s: %m; --root takes the root directory of a system",
			directory);
	if (!sysroot->prefix[1])
		sysroot->prefix[0] = '\0';
	umask(022);
	return kp_sysroot_exists(sysroot, "/") ||
	       kp_error_set(error,
			    "cannot resolve paths in %s: %m; --root needs openat2, from Linux 5.6",
			    directory);
}

bool kp_sysroot_check(const struct kp_sysroot *sysroot, struct kp_error *error)
{
	return !sysroot->has_failed || kp_error_set(error, "%s", sysroot->error.message);
}

static void record_errno(struct kp_sysroot *sysroot, const char *operation, const char *path)
{
	if (!sysroot->has_failed)
		kp_error_set(&sysroot->error, "cannot %s %s%s: %m%s", operation, sysroot->prefix,
			     path, errno == EACCES || errno == EPERM ? "; run this as root" : "");
	sysroot->has_failed = true;
}

bool kp_sysroot_is_host(const struct kp_sysroot *sysroot)
{
	return !*sysroot->prefix;
}

const char *kp_sysroot_strip_prefix(const struct kp_sysroot *sysroot, const char *path)
{
	const char *rest = kp_skip_prefix(path, sysroot->prefix);

	return rest && *rest == '/' ? rest : path;
}

int kp_sysroot_open_file(const struct kp_sysroot *sysroot, const char *path, int flags)
{
	const struct open_how how = { .flags = (unsigned)(flags | O_CLOEXEC),
				      .resolve = RESOLVE_IN_ROOT };
	long fd;

	if (kp_sysroot_is_host(sysroot))
		return open(path, flags | O_CLOEXEC);
	/* EAGAIN: the lookup raced with a rename or a mount. */
	do
		fd = syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof how);
	while (fd < 0 && errno == EAGAIN);
	return (int)fd;
}

bool kp_sysroot_exists(const struct kp_sysroot *sysroot, const char *path)
{
	const int fd = kp_sysroot_open_file(sysroot, path, O_PATH);

	return fd >= 0 && close(fd) == 0;
}

static char *read_text(int fd)
{
	struct stat status;

	if (fstat(fd, &status) != 0)
		return nullptr;

	const size_t size = S_ISREG(status.st_mode) ? (size_t)status.st_size : 0;
	char *text = size <= MAX_FILE_SIZE ? kp_xcalloc(size + 1, 1) : nullptr;

	errno = EFBIG;
	if (text && (!size || read(fd, text, size) >= 0))
		return text;
	free(text);
	return nullptr;
}

char *kp_sysroot_read_file(struct kp_sysroot *sysroot, const char *path)
{
	const int fd = kp_sysroot_open_file(sysroot, path, O_RDONLY | O_NONBLOCK);
	char *text = fd < 0 ? nullptr : read_text(fd);

	if (!text && errno != ENOENT && errno != ENOTDIR)
		record_errno(sysroot, "read", path);
	if (fd >= 0)
		close(fd);
	return text;
}

static int open_parent(const struct kp_sysroot *sysroot, const char *path)
{
	return kp_sysroot_open_file(sysroot, strip_last_component(strdupa(path)),
				    O_PATH | O_DIRECTORY);
}

char *kp_sysroot_read_link(const struct kp_sysroot *sysroot, const char *path)
{
	char target[PATH_MAX];
	const int parent_fd = open_parent(sysroot, path);

	if (parent_fd < 0)
		return nullptr;

	const ssize_t length = readlinkat(parent_fd, basename(path), target, sizeof target);

	close(parent_fd);
	return length < 0 ? nullptr : kp_xasprintf("%.*s", (int)length, target);
}

void kp_sysroot_glob(const struct kp_sysroot *, const char *pattern,
		     void (*visit)(void *context, const char *path), void *context)
{
	char *relative = kp_xasprintf(".%s", pattern);
	glob_t matches;

	if (glob(relative, 0, nullptr, &matches) == 0)
		for (size_t i = 0; i < matches.gl_pathc; i++)
			visit(context, matches.gl_pathv[i] + 1);
	globfree(&matches);
	free(relative);
}

unsigned kp_sysroot_count_missing_directories(const struct kp_sysroot *sysroot,
					      const char *directory)
{
	if (strcmp(directory, "/") == 0 || kp_sysroot_exists(sysroot, directory))
		return 0;
	return 1 + kp_sysroot_count_missing_directories(sysroot,
							strip_last_component(strdupa(directory)));
}

/* Returns a descriptor of the parent directory, or -1 once an error is recorded. */
static int create_parent(struct kp_sysroot *sysroot, const char *path)
{
	const char *parent = strip_last_component(strdupa(path));
	const int grandparent_fd = kp_sysroot_count_missing_directories(sysroot, parent)
					   ? create_parent(sysroot, parent)
					   : -1;

	if (grandparent_fd >= 0) {
		if (mkdirat(grandparent_fd, basename(parent), 0755) != 0 && errno != EEXIST)
			record_errno(sysroot, "create", parent);
		close(grandparent_fd);
	}

	const int fd = sysroot->has_failed
			       ? -1
			       : kp_sysroot_open_file(sysroot, parent, O_RDONLY | O_DIRECTORY);

	if (fd < 0)
		record_errno(sysroot, "open", parent);
	return fd;
}

/* EINVAL: the file system does not support fsync. */
static bool sync_file(int fd)
{
	return fsync(fd) == 0 || errno == EINVAL;
}

/* Not kp_write_file, which follows a link to a device and so could write outside the sysroot. */
void kp_sysroot_write_file(struct kp_sysroot *sysroot, const char *path, const void *bytes,
			   size_t size)
{
	const int parent_fd = create_parent(sysroot, path);

	if (parent_fd < 0)
		return;

	char *temporary = kp_xasprintf(".kernelprof.%d", getpid());
	const int fd = openat(parent_fd, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
	FILE *file = fd < 0 ? nullptr : kp_check_alloc(fdopen(fd, "w"));

	if (!file || fwrite(bytes, 1, size, file) != size || fflush(file) != 0 || !sync_file(fd) ||
	    renameat(parent_fd, temporary, parent_fd, basename(path)) != 0 ||
	    !sync_file(parent_fd)) {
		record_errno(sysroot, "write", path);
		unlinkat(parent_fd, temporary, 0);
	}
	if (file)
		fclose(file);
	free(temporary);
	close(parent_fd);
}

void kp_sysroot_symlink(struct kp_sysroot *sysroot, const char *path, const char *target)
{
	kp_sysroot_unlink(sysroot, path);

	const int parent_fd = create_parent(sysroot, path);

	if (parent_fd < 0)
		return;
	if (symlinkat(target, parent_fd, basename(path)) != 0 || !sync_file(parent_fd))
		record_errno(sysroot, "create", path);
	close(parent_fd);
}

static bool unlink_path(const struct kp_sysroot *sysroot, const char *path, int flags)
{
	const int parent_fd = sysroot->has_failed ? -1 : open_parent(sysroot, path);
	const bool is_unlinked = parent_fd >= 0 && unlinkat(parent_fd, basename(path), flags) == 0;

	if (parent_fd >= 0)
		close(parent_fd);
	return is_unlinked;
}

void kp_sysroot_unlink(struct kp_sysroot *sysroot, const char *path)
{
	if (!unlink_path(sysroot, path, 0) && errno != ENOENT)
		record_errno(sysroot, "remove", path);
}

void kp_sysroot_remove_directories(const struct kp_sysroot *sysroot, const char *directory,
				   unsigned count)
{
	if (count != 0 && unlink_path(sysroot, directory, AT_REMOVEDIR))
		kp_sysroot_remove_directories(sysroot, strip_last_component(strdupa(directory)),
					      count - 1);
}
