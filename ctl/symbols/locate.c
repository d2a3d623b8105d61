#include "ctl/symbols/locate.h"

#include <dirent.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ctl/base/memory.h"
#include "ctl/proc/process.h"
#include "lib/elf/identity.h"

#define SYSTEM_DEBUG_DIRECTORY "/usr/lib/debug"

/* What a candidate file must match. */
struct criteria {
	const struct kp_object_identity *identity;
	bool has_checksum; /* from .gnu_debuglink; used if there is no build ID */
	uint32_t checksum;
};

/* Opening a device can have side effects, and a FIFO would block. */
static int open_regular(const char *path, struct stat *status)
{
	if (stat(path, status) != 0 || !S_ISREG(status->st_mode) || status->st_size == 0)
		return -1;

	const int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

	if (fd < 0 || (fstat(fd, status) == 0 && S_ISREG(status->st_mode)))
		return fd;
	close(fd);
	return -1;
}

static bool has_checksum(int fd, uint32_t expected)
{
	bfd_byte block[1 << 16];
	unsigned long checksum = 0;
	ssize_t size;

	for (off_t at = 0; (size = pread(fd, block, sizeof(block), at)) > 0; at += size)
		checksum = bfd_calc_gnu_debuglink_crc32(checksum, block, (size_t)size);
	return checksum == expected;
}

/* Returns `file`, or closes it and returns nullptr if it is another build. */
static struct kp_binary *verify_build(struct kp_binary *file, const struct criteria *criteria)
{
	struct kp_object_identity found = {};

	if (!file)
		return nullptr;
	kp_elf_identify(&file->elf, &found);
	if (criteria->identity->build_id_size == 0) /* it may not have been readable at run time */
		found.build_id_size = 0;
	if (criteria->has_checksum && criteria->identity->build_id_size == 0
		    ? has_checksum(file->elf.fd, criteria->checksum)
		    : kp_is_same_build(&found, criteria->identity))
		return file;
	kp_binary_close(file);
	return nullptr;
}

/* Takes ownership of `fd`, which may be -1. */
static struct kp_binary *try_descriptor(const struct criteria *criteria, const char *path, int fd)
{
	return fd < 0 ? nullptr : verify_build(kp_binary_open(path, fd), criteria);
}

KP_PRINTF(2)
static struct kp_binary *try_path(const struct criteria *criteria, const char *format, ...)
{
	char path[PATH_MAX];
	struct stat status;
	va_list arguments;

	va_start(arguments, format);
	const int length = vsnprintf(path, sizeof(path), format, arguments);
	va_end(arguments);

	return try_descriptor(criteria, path, length < PATH_MAX ? open_regular(path, &status) : -1);
}

static void find_running_processes(struct kp_running_processes *processes)
{
	processes->is_known = true;
	for (kp_id id = 0; id < processes->profile->processes.count; id++) {
		const struct kp_process *process = &processes->profile->processes.at[id];

		if ((pid_t)process->pid > 0 && kill((pid_t)process->pid, 0) == 0)
			*KP_APPEND(processes->pids, processes->count) = process->pid;
	}
}

/*
 * The entries of /proc/PID/map_files whose target begins with `path`, in an array that ends with
 * nullptr; the caller frees all of it. They resolve to deleted files too, but only for root.
 */
static char **list_mappings(uint32_t pid, const char *path)
{
	char directory[64], target[PATH_MAX];
	const size_t length = strlen(path);
	char **paths = nullptr;
	size_t count = 0;

	snprintf(directory, sizeof(directory), "/proc/%u/map_files", pid);

	DIR *mappings = opendir(directory);

	for (const struct dirent *entry; mappings && (entry = readdir(mappings));) {
		const ssize_t size = readlinkat(dirfd(mappings), entry->d_name, target, PATH_MAX);

		if (size >= (ssize_t)length && memcmp(target, path, length) == 0)
			*KP_APPEND(paths, count) = kp_xasprintf("%s/%s", directory, entry->d_name);
	}
	if (mappings)
		closedir(mappings);
	*KP_APPEND(paths, count) = nullptr;
	return paths;
}

static struct kp_binary *try_mappings(const struct criteria *criteria, uint32_t pid,
				      const char *path)
{
	char **paths = list_mappings(pid, path);
	struct kp_binary *file = nullptr;

	for (char **mapping = paths; *mapping; mapping++) {
		if (!file)
			file = try_path(criteria, "%s", *mapping);
		free(*mapping);
	}
	free(paths);
	return file;
}

static bool is_preopened(const struct kp_running_processes *processes,
			 const struct kp_object *object, const struct stat *status)
{
	struct stat other;

	for (size_t i = processes->file_count; i-- > 0 && processes->files[i].object == object;)
		if (fstat(processes->files[i].fd, &other) == 0 && other.st_ino == status->st_ino &&
		    other.st_dev == status->st_dev)
			return true;
	return false;
}

/* O_PATH pins the file, so that it cannot be replaced between the checks and the open. */
static void preopen_file(struct kp_running_processes *processes, const struct kp_object *object,
			 const char *path, const uid_t *required_owner)
{
	const int path_fd = open(path, O_PATH | O_CLOEXEC);
	struct stat status;
	char link[32];

	if (path_fd < 0)
		return;
	snprintf(link, sizeof(link), "/proc/self/fd/%d", path_fd);
	if (fstat(path_fd, &status) == 0 && (!required_owner || status.st_uid == *required_owner) &&
	    !is_preopened(processes, object, &status)) {
		const int fd = open_regular(link, &status);

		if (fd >= 0)
			*KP_APPEND(processes->files, processes->file_count) =
				(struct kp_preopened_file){ object, kp_xstrdup(path), fd };
	}
	close(path_fd);
}

void kp_preopen_object(const struct kp_object *object, uid_t uid,
		       struct kp_running_processes *processes)
{
	struct kp_process_info process_info;

	if (!processes->is_known)
		find_running_processes(processes);
	if (object->path[0] != '/')
		return;
	preopen_file(processes, object, object->path, &uid);
	for (size_t i = 0; i < processes->count; i++) {
		if (!kp_read_process_info((pid_t)processes->pids[i], &process_info) ||
		    process_info.user != uid)
			continue;

		char **paths = list_mappings(processes->pids[i], object->path);

		for (char **mapping = paths; *mapping; mapping++) {
			preopen_file(processes, object, *mapping, nullptr);
			free(*mapping);
		}
		free(paths);
	}
}

static struct kp_binary *try_process(const struct criteria *criteria, uint32_t pid,
				     const char *path)
{
	struct kp_binary *file = try_path(criteria, "/proc/%u/root%s", pid, path);

	if (!file && criteria->identity->kind == KP_OBJECT_EXECUTABLE)
		file = try_path(criteria, "/proc/%u/exe", pid);
	return file ? file : try_mappings(criteria, pid, path);
}

/*
 * The user's directories and then the system's, with colons between them. The caller frees the
 * result.
 */
static char *get_symbol_directories(void)
{
	const char *directories = getenv("KERNELPROF_SYMBOL_PATH");

	return kp_xasprintf("%s:%s", directories ? directories : "", SYSTEM_DEBUG_DIRECTORY);
}

static struct kp_binary *try_symbol_directories(const struct criteria *criteria, const char *name)
{
	char *directories = get_symbol_directories(), *rest = directories;
	const char *directory;
	struct kp_binary *file = nullptr;

	while (!file && (directory = strtok_r(rest, ":", &rest)))
		file = try_path(criteria, "%s/%s", directory, name);
	free(directories);
	return file;
}

struct kp_binary *kp_open_object(const struct kp_object *object,
				 struct kp_running_processes *processes)
{
	const struct criteria criteria = { .identity = &object->identity };
	const char *slash = strrchr(object->path, '/');
	const char *name = slash ? slash + 1 : object->path;

	/* The vDSO has no file, but all processes under one kernel have the same. */
	if (object->identity.kind == KP_OBJECT_VDSO)
		return object->identity.build_id_size != 0
			       ? verify_build(kp_binary_open_vdso(), &criteria)
			       : nullptr;

	struct kp_binary *file = try_path(&criteria, "%s", object->path);

	if (!file && !processes->is_known)
		find_running_processes(processes);
	for (size_t i = 0; !file && i < processes->count; i++)
		file = try_process(&criteria, processes->pids[i], object->path);
	for (size_t i = 0; !file && i < processes->file_count; i++)
		if (processes->files[i].object == object)
			file = try_descriptor(&criteria, processes->files[i].path,
					      fcntl(processes->files[i].fd, F_DUPFD_CLOEXEC, 0));
	if (!file)
		file = try_symbol_directories(&criteria, name);
	return file ? file : try_path(&criteria, "./%s", name);
}

/*
 * The caller frees the result. The key of an object that has a build ID is that ID in hexadecimal.
 */
static char *format_build_id_path(const struct kp_object *object)
{
	if (object->identity.build_id_size < 2)
		return nullptr;
	return kp_xasprintf(".build-id/%.2s/%s.debug", object->key, object->key + 2);
}

/* Searches the same directories as gdb. */
static struct kp_binary *try_debug_link(const struct criteria *criteria, const char *object_path,
					const char *link)
{
	char *copy = kp_xstrdup(object_path);
	const char *directory = dirname(copy);
	char *mirrored = kp_xasprintf("%s/%s", directory, link);
	struct kp_binary *file = try_path(criteria, "%s", mirrored);

	if (!file)
		file = try_path(criteria, "%s/.debug/%s", directory, link);
	if (!file)
		file = try_symbol_directories(criteria, mirrored);
	if (!file)
		file = try_symbol_directories(criteria, link);
	free(mirrored);
	free(copy);
	return file;
}

/* The section holds a file name, padding, and that file's checksum in its last four bytes. */
struct kp_binary *kp_follow_debug_link(const struct kp_object *object, const struct kp_binary *file)
{
	const Elf64_Shdr *section = kp_elf_find_section(&file->elf, ".gnu_debuglink");
	const size_t size = section ? section->sh_size : 0;
	struct criteria criteria = { .identity = &object->identity, .has_checksum = true };
	char link[NAME_MAX + 9];

	if (size < 8 || size > sizeof(link) ||
	    !kp_elf_copy(&file->elf, link, section->sh_offset, size))
		return nullptr;
	memcpy(&criteria.checksum, link + size - 4, 4);
	link[size - 4] = '\0';
	return try_debug_link(&criteria, object->path, link);
}

struct kp_binary *kp_open_debug_file(const struct kp_object *object)
{
	const struct criteria criteria = { .identity = &object->identity };
	char *name = format_build_id_path(object);
	struct kp_binary *debug_file = name ? try_symbol_directories(&criteria, name) : nullptr;

	free(name);
	return debug_file;
}
