#include "lib/elf/go.h"

#include <string.h>
#include <sys/auxv.h>

#include "lib/base/procfs.h"
#include "lib/base/syscall.h"
#include "lib/elf/reader.h"

#define MAGIC "\xff Go buildinf:"
#define MAGIC_ALIGNMENT 16U
/* Scanning more data than this costs more than reading the section headers. */
static constexpr uint64_t MAX_CHEAP_SCAN_BYTES = 64 << 10;

static bool contains_magic(const char *bytes, size_t size)
{
	/* The byte after the magic is the pointer size. */
	for (size_t offset = 0; offset + MAGIC_ALIGNMENT <= size; offset += MAGIC_ALIGNMENT)
		if (bytes[offset] == MAGIC[0] && bytes[offset + strlen(MAGIC)] == sizeof(void *) &&
		    memcmp(bytes + offset, MAGIC, strlen(MAGIC)) == 0)
			return true;
	return false;
}

static bool scan_segment(const Elf64_Phdr *segment, kp_segment_read_function *read_segment,
			 const void *context)
{
	const uint64_t end = segment->p_vaddr + segment->p_filesz;

	for (uint64_t address = KP_ROUND_UP(segment->p_vaddr, MAGIC_ALIGNMENT); address < end;) {
		const size_t size =
			KP_MIN(end - address, KP_GO_SCAN_BYTES - address % KP_GO_SCAN_BYTES);
		const char *bytes = read_segment(context, segment, address, size);

		if (!bytes)
			return false;
		if (contains_magic(bytes, size))
			return true;
		address += size;
	}
	return false;
}

/*
 * Whether `segments` are those of this process's executable, and its section headers show that it
 * has no .go.buildinfo. False if they are missing or unreadable, if /proc/self/exe is the dynamic
 * linker, or under a seccomp filter, which may kill the process for these system calls.
 */
static bool own_executable_lacks_go_section(const Elf64_Phdr *segments, size_t segment_count)
{
	if ((uintptr_t)segments != getauxval(AT_PHDR) || kp_count_seccomp_filters() != 0)
		return false;
	const int fd = kp_open("/proc/self/exe", O_RDONLY);
	struct kp_elf_reader reader;

	if (fd < 0)
		return false;
	const bool lacks_section =
		kp_elf_open(&reader, fd) == 0 && reader.segment_count == segment_count &&
		memcmp(kp_elf_segment(&reader, 0), segments, segment_count * sizeof *segments) ==
			0 &&
		kp_elf_find_section(&reader, ".text") &&
		!kp_elf_find_section(&reader, ".go.buildinfo");

	kp_elf_close(&reader);
	kp_syscall(close, fd);
	return lacks_section;
}

bool kp_elf_has_go_runtime(const Elf64_Phdr *segments, size_t segment_count,
			   kp_segment_read_function *read_segment, const void *context)
{
	for (const Elf64_Phdr *segment = segments; segment < segments + segment_count; segment++) {
		if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W))
			continue;
		if (segment->p_filesz > MAX_CHEAP_SCAN_BYTES &&
		    own_executable_lacks_go_section(segments, segment_count))
			return false;
		if (scan_segment(segment, read_segment, context))
			return true;
	}
	return false;
}
