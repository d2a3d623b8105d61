/* Determines from an executable whether the dynamic linker will preload the runtime. */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "ctl/collector/collector.h"
#include "lib/elf/go.h"
#include "lib/elf/reader.h"

#define MAX_INTERPRETER_DEPTH 5
#define SCRIPT_HEAD_BYTES 256

static bool is_executable_file(const char *path)
{
	struct stat status;

	return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

static bool find_program(const char *command, char path[PATH_MAX])
{
	const char *directory = getenv("PATH") ?: "/bin:/usr/bin";

	if (strchr(command, '/'))
		return snprintf(path, PATH_MAX, "%s", command) < PATH_MAX &&
		       is_executable_file(path);
	for (;;) {
		const int length = (int)strcspn(directory, ":");

		snprintf(path, PATH_MAX, "%.*s%s%s", length, directory, length ? "/" : "", command);
		if (is_executable_file(path))
			return true;
		if (!directory[length])
			return false;
		directory += length + 1;
	}
}

/* Replaces the path of a script with that of its interpreter. */
static bool read_interpreter(int fd, char path[PATH_MAX])
{
	char head[SCRIPT_HEAD_BYTES] = {};

	if (pread(fd, head, sizeof head - 1, 0) < 2 || strncmp(head, "#!", 2) != 0)
		return false;
	const char *name = head + 2 + strspn(head + 2, " \t");
	snprintf(path, PATH_MAX, "%.*s", (int)strcspn(name, " \t\n"), name);
	return true;
}

static bool contains_string(const struct kp_elf_reader *elf, uint64_t offset, uint64_t size,
			    const char *text)
{
	struct kp_buffer part = {};
	const bool found = kp_elf_read_part(elf, &part, offset, size) &&
			   memmem(part.bytes, size, text, strlen(text));

	kp_buffer_release(&part);
	return found;
}

/* Like a static executable, ld.so has no PT_INTERP, but it exports _rtld_global. */
static bool is_dynamic_linker(const struct kp_elf_reader *elf)
{
	const Elf64_Shdr *names = kp_elf_find_section(elf, ".dynstr");

	return names && contains_string(elf, names->sh_offset, names->sh_size, "_rtld_global");
}

static const void *read_file_segment(const void *elf, const Elf64_Phdr *segment, uint64_t address,
				     size_t size)
{
	static char bytes[KP_GO_SCAN_BYTES];
	const uint64_t offset = segment->p_offset + (address - segment->p_vaddr);

	return kp_elf_copy(elf, bytes, offset, size) ? bytes : nullptr;
}

static const char *check_elf_contents(const struct kp_elf_reader *elf)
{
	const Elf64_Phdr *linker = kp_elf_segment_of_type(elf, PT_INTERP);

	if (kp_elf_has_go_runtime(kp_elf_segment(elf, 0), elf->segment_count, read_file_segment,
				  elf))
		return "is a Go program";
	if (!linker)
		return is_dynamic_linker(elf) || kp_elf_find_section(elf, ".note.kernelprof")
			       ? nullptr
			       : "is statically linked";
	if (contains_string(elf, linker->p_offset, linker->p_filesz, "ld-musl"))
		return "uses another C library";
	return nullptr;
}

static const char *check_privileges(int fd, const struct stat *status)
{
	if (status->st_mode & S_ISUID && status->st_uid != getuid())
		return "is set-uid";
	if (status->st_mode & S_ISGID && status->st_gid != getgid())
		return "is set-gid";
	if (getuid() != 0 && fgetxattr(fd, "security.capability", nullptr, 0) > 0)
		return "has file capabilities";
	return nullptr;
}

static const char *check_binary(int fd)
{
	struct kp_elf_reader elf;
	struct stat status;

	if (fstat(fd, &status) != 0)
		return nullptr;
	const char *obstacle = nullptr;

	if (kp_elf_open(&elf, fd) == 0 && kp_elf_is_native(&elf) && elf.segment_count != 0)
		obstacle = check_privileges(fd, &status) ?: check_elf_contents(&elf);
	else if (memcmp(elf.header.e_ident, ELFMAG, SELFMAG) == 0)
		obstacle = "is built for another architecture";
	kp_elf_close(&elf);
	return obstacle;
}

const char *kp_get_preload_obstacle(const char *command)
{
	char path[PATH_MAX];
	bool is_script = find_program(command, path);
	const char *obstacle = nullptr;

	for (int depth = 0; is_script && depth < MAX_INTERPRETER_DEPTH; depth++) {
		const int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

		if (fd < 0)
			return nullptr;
		is_script = read_interpreter(fd, path);
		obstacle = is_script ? nullptr : check_binary(fd);
		close(fd);
	}
	return obstacle;
}
