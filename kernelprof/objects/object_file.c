/* Properties of a loaded object that require its file: path, size, mtime and section headers. */
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>

#include "kernelprof/objects/object_layout.h"
#include "kernelprof/runtime/runtime.h"
#include "kernelprof/support/helper_task.h"
#include "kernelprof/support/paths.h"
#include "kernelprof/support/real_functions.h"
#include "lib/base/procfs.h"
#include "lib/base/string_builder.h"

#define DELETED_SUFFIX " (deleted)"

struct mapping_search {
	uintptr_t address;
	struct kp_string_builder path;
};

static bool visit_mapping(void *context, const char *line)
{
	struct mapping_search *search = context;
	uint64_t start, end;

	if (!(line = kp_scan_number(line, 16, &start)) ||
	    !(line = kp_scan_number(line + 1, 16, &end)) || search->address - start >= end - start)
		return true;
	while (*line && *line != '/')
		line++;
	kp_string_append(&search->path, line);
	return false;
}

static void search_mappings(void *search)
{
	char line[KP_PATH_BYTES];

	kp_read_lines("/proc/thread-self/maps", line, sizeof line, visit_mapping, search);
}

static bool find_mapped_file(uintptr_t address, char path[KP_PATH_BYTES])
{
	struct mapping_search search = { address, kp_string_builder_init(path, KP_PATH_BYTES) };

	return kp_run_in_helper_task(search_mappings, &search) && path[0];
}

static bool find_executable(char path[KP_PATH_BYTES])
{
	/* Run as `ld.so PROGRAM`, the process's executable is the dynamic linker. */
	if (!kp_is_static() && !getauxval(AT_BASE))
		return false;
	const long length =
		kp_syscall(readlinkat, AT_FDCWD, "/proc/self/exe", path, KP_PATH_BYTES - 1);
	path[KP_MAX(length, 0)] = '\0';
	return length > 0;
}

static void find_path(const struct kp_object_layout *layout, char path[KP_PATH_BYTES])
{
	const bool is_executable = layout->identity.kind == KP_OBJECT_EXECUTABLE;
	const char *name =
		is_executable ? (const char *)getauxval(AT_EXECFN) : layout->link_map->l_name;

	/* Prefer the kernel's path: a relative name may predate a chdir. */
	if ((is_executable && find_executable(path)) ||
	    ((is_executable || name[0] != '/' || kp_skip_prefix(name, "/proc/")) &&
	     find_mapped_file(layout->map_start, path))) {
		const size_t length = strlen(path) - KP_MIN(strlen(path), strlen(DELETED_SUFFIX));

		if (kp_skip_prefix(path + length, DELETED_SUFFIX))
			path[length] = '\0';
		return;
	}
	kp_make_absolute_path(path, name ? name : "");
}

void kp_identify_file(struct kp_object_layout *layout, char path[KP_PATH_BYTES])
{
	struct stat status = {};

	if (layout->identity.kind == KP_OBJECT_VDSO) {
		memcpy(path, "[vdso]", sizeof "[vdso]");
		return;
	}
	find_path(layout, path);
	if (layout->identity.build_id_size ||
	    kp_syscall(newfstatat, AT_FDCWD, path, &status, 0) < 0)
		return;
	layout->identity.file_size = (uint64_t)status.st_size;
	layout->identity.file_mtime_ns = kp_timespec_to_ns(status.st_mtim);
}

static bool read_at(int fd, uint64_t offset, void *bytes, size_t size)
{
	return kp_syscall(pread64, fd, bytes, size, offset) == (long)size;
}

static bool find_eh_frame(int fd, ElfW(Shdr) * section)
{
	ElfW(Ehdr) file = {};
	ElfW(Shdr) first = {}, names = {};
	char name[sizeof ".eh_frame"];

	if (!read_at(fd, 0, &file, sizeof file) || !file.e_shoff ||
	    !read_at(fd, file.e_shoff, &first, sizeof first))
		return false;
	/* Section 0 holds the values that are too large for the ELF header. */
	const size_t names_index = file.e_shstrndx == SHN_XINDEX ? first.sh_link : file.e_shstrndx;
	const size_t section_count = file.e_shnum ?: first.sh_size;

	if (!read_at(fd, file.e_shoff + names_index * sizeof names, &names, sizeof names))
		return false;
	for (size_t i = 0; i < section_count; i++)
		if (read_at(fd, file.e_shoff + i * sizeof *section, section, sizeof *section) &&
		    read_at(fd, names.sh_offset + section->sh_name, name, sizeof name) &&
		    memcmp(name, ".eh_frame", sizeof name) == 0)
			return true;
	return false;
}

static void read_eh_frame_header(void *result)
{
	const int fd = kp_open("/proc/thread-self/exe", O_RDONLY);
	ElfW(Shdr) section = {};

	if (fd < 0)
		return;
	if (find_eh_frame(fd, &section))
		*(ElfW(Shdr) *)result = section;
	kp_syscall(close, fd);
}

void kp_index_unwind_tables(struct kp_object_layout *layout)
{
	ElfW(Shdr) section = {};

	kp_run_in_helper_task(read_eh_frame_header, &section);
	const uint64_t start = layout->identity.load_bias + section.sh_addr;
	if (!section.sh_size || !kp_locate_unwind_tables(layout, start))
		return;
	const size_t size =
		kp_unwind_build_index(&layout->unwind, start, section.sh_size, nullptr, 0);
	void *index = kp_arena_allocate(&kp_runtime.memory, size);
	if (!index)
		return;
	kp_unwind_build_index(&layout->unwind, start, section.sh_size, index, size);
	__atomic_store_n(&layout->unwind.index, index, __ATOMIC_RELEASE);
}
