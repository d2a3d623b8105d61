#include "ctl/collector/dso.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "ctl/base/memory.h"
#include "ctl/proc/maps.h"
#include "lib/elf/identity.h"

static constexpr uint32_t MAX_UNWIND_TABLE_SIZE = 512U << 20;
static constexpr uint32_t MAX_CACHED_TABLE_SIZE = 8U << 20;

struct kp_dso *kp_dso_create(const char *path, uint64_t inode)
{
	struct kp_dso *dso = kp_xcalloc(1, sizeof *dso);

	*dso = (struct kp_dso){ .path = kp_xstrdup(path), .inode = inode, .reference_count = 1 };
	kp_strip_deleted_suffix(dso->path);
	dso->identity.kind = strcmp(path, "[vdso]") == 0 ? KP_OBJECT_VDSO : KP_OBJECT_LIBRARY;
	return dso;
}

void kp_dso_release(struct kp_dso *dso)
{
	if (!dso || --dso->reference_count > 0)
		return;
	free((void *)dso->table.bytes);
	free((void *)dso->table.index);
	kp_elf_close(&dso->elf);
	free(dso->path);
	free(dso);
}

static const Elf64_Phdr *find_load_segment(const struct kp_dso *dso, uint64_t address)
{
	for (size_t i = 0; i < dso->elf.segment_count; i++) {
		const Elf64_Phdr *segment = kp_elf_segment(&dso->elf, i);

		if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz)
			return segment;
	}
	return nullptr;
}

static void copy_table(struct kp_dso *dso, uint64_t start, uint64_t end)
{
	const Elf64_Phdr *segment = find_load_segment(dso, start);

	if (!segment)
		return;
	const uint64_t skipped = start - segment->p_vaddr;
	const uint64_t size = KP_MIN(end - start, segment->p_filesz - skipped);
	void *bytes = size <= KP_MIN(dso->elf.size, MAX_UNWIND_TABLE_SIZE) ? kp_xcalloc(size, 1)
									   : nullptr;
	if (!bytes || !kp_elf_copy(&dso->elf, bytes, segment->p_offset + skipped, size)) {
		free(bytes);
		return;
	}
	dso->table.bytes = bytes;
	dso->table.start = start;
	dso->table.size = size;
}

static void build_index(struct kp_unwind_table *table)
{
	const size_t size = kp_unwind_build_index(table, table->start, table->size, nullptr, 0);
	void *index = kp_xcalloc(size, 1);

	kp_unwind_build_index(table, table->start, table->size, index, size);
	table->index = index;
}

/* The entire vDSO is copied, because the unwinder matches the signal trampoline's instructions. */
static void read_unwind_tables(struct kp_dso *dso)
{
	const Elf64_Phdr *header = kp_elf_segment_of_type(&dso->elf, PT_GNU_EH_FRAME);
	const Elf64_Shdr *frames = kp_elf_find_section(&dso->elf, ".eh_frame");

	dso->table.eh_frame_hdr = header ? header->p_vaddr : 0;
	if (dso->identity.kind == KP_OBJECT_VDSO) {
		copy_table(dso, dso->identity.start, UINT64_MAX);
	} else if (header && frames) {
		copy_table(dso, KP_MIN(header->p_vaddr, frames->sh_addr),
			   KP_MAX(header->p_vaddr + header->p_filesz,
				  frames->sh_addr + frames->sh_size));
	} else if (header && find_load_segment(dso, header->p_vaddr)) {
		copy_table(dso, find_load_segment(dso, header->p_vaddr)->p_vaddr, UINT64_MAX);
	} else if (frames) {
		copy_table(dso, frames->sh_addr, frames->sh_addr + frames->sh_size);
		build_index(&dso->table);
	}
}

/* On overlayfs the kernel may report the inode number of the underlying layer. */
static bool is_mapped_file(const char *path, uint64_t inode, bool is_exact)
{
	struct stat status;
	struct statfs filesystem;

	return stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
	       (status.st_ino == inode || (!is_exact && statfs(path, &filesystem) == 0 &&
					   filesystem.f_type == OVERLAYFS_SUPER_MAGIC));
}

/* The first two paths can open a deleted file, the third one in another mount namespace. */
static int open_mapped_file(const struct kp_dso *dso, pid_t pid, uint64_t start, uint64_t end)
{
	char *paths[] = { kp_xasprintf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, start, end),
			  kp_xasprintf("/proc/%d/exe", pid),
			  kp_xasprintf("/proc/%d/root%s", pid, dso->path), kp_xstrdup(dso->path) };
	int fd = -1;

	for (size_t i = 0; i < KP_COUNT_OF(paths); i++) {
		if (fd < 0 && is_mapped_file(paths[i], dso->inode, i != 2))
			fd = open(paths[i], O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
		free(paths[i]);
	}
	return fd;
}

static void parse_elf(struct kp_dso *dso)
{
	if (!kp_elf_is_native(&dso->elf) || dso->elf.segment_count == 0) {
		kp_elf_close(&dso->elf);
		return;
	}
	kp_elf_identify(&dso->elf, &dso->identity);
	read_unwind_tables(dso);
}

void kp_dso_cache_release(struct kp_dso_cache *cache)
{
	for (size_t i = 0; i < KP_DSO_CACHE_ENTRIES; i++)
		kp_dso_release(cache->entries[i]);
}

/* A rebuilt file can have the same path and inode number, but not the same change time. */
static struct kp_dso *find_cached(const struct kp_dso_cache *cache, const struct kp_dso *dso)
{
	struct stat status;

	if (stat(dso->path, &status) != 0 || status.st_ino != dso->inode)
		return nullptr;
	for (size_t i = 0; i < KP_DSO_CACHE_ENTRIES && cache->entries[i]; i++) {
		struct kp_dso *cached = cache->entries[i];

		if (cached->inode == dso->inode && cached->elf.size == (uint64_t)status.st_size &&
		    cached->change_time.tv_sec == status.st_ctim.tv_sec &&
		    cached->change_time.tv_nsec == status.st_ctim.tv_nsec &&
		    strcmp(cached->path, dso->path) == 0)
			return cached;
	}
	return nullptr;
}

static void add_to_cache(struct kp_dso_cache *cache, struct kp_dso *dso)
{
	struct kp_dso **entry = &cache->entries[cache->insert_count++ % KP_DSO_CACHE_ENTRIES];

	kp_dso_release(*entry);
	*entry = dso;
	dso->reference_count++;
}

struct kp_dso *kp_dso_load(struct kp_dso *dso, struct kp_dso_cache *cache, pid_t pid,
			   uint64_t start, uint64_t end)
{
	struct stat status;

	if (dso->is_loaded)
		return dso;

	struct kp_dso *cached = find_cached(cache, dso);

	if (cached) {
		cached->reference_count++;
		kp_dso_release(dso);
		return cached;
	}
	dso->is_loaded = true;
	/* All 64-bit processes have the same vDSO. */
	if (dso->identity.kind == KP_OBJECT_VDSO) {
		kp_elf_open_vdso(&dso->elf, getauxval(AT_SYSINFO_EHDR));
		parse_elf(dso);
		return dso;
	}

	const int fd = open_mapped_file(dso, pid, start, end);
	if (fd < 0)
		return dso;
	kp_elf_open(&dso->elf, fd);
	parse_elf(dso);
	if (dso->table.size <= MAX_CACHED_TABLE_SIZE && fstat(fd, &status) == 0) {
		dso->change_time = status.st_ctim;
		add_to_cache(cache, dso);
	}
	close(fd);
	return dso;
}

bool kp_dso_offset_to_address(const struct kp_dso *dso, uint64_t offset, uint64_t *address)
{
	const uint64_t page_mask = ~(uint64_t)(getpagesize() - 1);

	for (size_t i = 0; i < dso->elf.segment_count; i++) {
		const Elf64_Phdr *segment = kp_elf_segment(&dso->elf, i);

		if (segment->p_type == PT_LOAD && segment->p_flags & PF_X &&
		    offset >= (segment->p_offset & page_mask) &&
		    offset < segment->p_offset + segment->p_filesz) {
			*address = segment->p_vaddr - segment->p_offset + offset;
			return true;
		}
	}
	return false;
}
