#include "ctl/collector/address_space.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "ctl/base/memory.h"
#include "ctl/proc/process.h"

#ifdef __x86_64__
#include "kernelprof/arch/x86_64/trampoline.h"
#else
#define KP_TRAMPOLINE_CODE_BYTES 0
#define KP_TRAMPOLINE_BYTES 1
#define KP_TRAMPOLINE_LINE 1
#endif

static constexpr uint64_t MAX_ENTRY_CODE_BYTES = 128;

/* The index of the first mapping that ends after `address`. */
static size_t find_lower_bound(const struct kp_address_space *space, uint64_t address)
{
	size_t low = 0;

	for (size_t high = space->count; low < high;) {
		const size_t middle = low + (high - low) / 2;

		if (space->mappings[middle].end <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static struct kp_code_mapping *find_mapping(const struct kp_address_space *space, uint64_t address)
{
	const size_t index = find_lower_bound(space, address);

	return index < space->count && space->mappings[index].start <= address
		       ? &space->mappings[index]
		       : nullptr;
}

static void insert_mapping(struct kp_address_space *space, struct kp_code_mapping mapping)
{
	const size_t index = find_lower_bound(space, mapping.start);

	mapping.trampoline_sites = nullptr;
	space->mappings = kp_xgrow(space->mappings, space->count, sizeof mapping);
	memmove(space->mappings + index + 1, space->mappings + index,
		(space->count++ - index) * sizeof mapping);
	space->mappings[index] = mapping;
}

static void release_mapping(struct kp_code_mapping *mapping)
{
	kp_dso_release(mapping->dso);
	free(mapping->trampoline_sites);
}

/* Makes `address` a boundary between mappings. */
static void split_mapping(struct kp_address_space *space, uint64_t address)
{
	struct kp_code_mapping *lower = find_mapping(space, address);

	if (!lower || lower->start == address)
		return;
	struct kp_code_mapping upper = *lower;
	upper.offset += address - upper.start;
	upper.start = lower->end = address;
	if (upper.dso)
		upper.dso->reference_count++;
	insert_mapping(space, upper);
}

static void unmap_range(struct kp_address_space *space, uint64_t start, uint64_t end)
{
	split_mapping(space, start);
	split_mapping(space, end);

	const size_t first = find_lower_bound(space, start);
	const size_t last = find_lower_bound(space, end);

	if (first == last)
		return;
	for (size_t i = first; i < last; i++)
		release_mapping(&space->mappings[i]);
	memmove(space->mappings + first, space->mappings + last,
		(space->count - last) * sizeof *space->mappings);
	space->count -= last - first;
}

/* JIT compilers keep their code in anonymous memory, shared memory or a memfd. */
static bool is_file_backed(const char *path)
{
	return strcmp(path, "[vdso]") == 0 ||
	       (path[0] == '/' && path[1] != '/' && strncmp(path, "/dev/zero", 9) != 0 &&
		strncmp(path, "/anon_hugepage", 14) != 0);
}

static bool is_trampoline_area(const struct kp_code_mapping *mapping)
{
	return mapping && !mapping->dso &&
	       mapping->end - mapping->start == (uint64_t)KP_TRAMPOLINE_CODE_BYTES;
}

/* The runtime reuses the trampolines of an unloaded library for the next one. */
static void forget_trampoline_sites(struct kp_address_space *space)
{
	for (size_t i = 0; i < space->count; i++) {
		free(space->mappings[i].trampoline_sites);
		space->mappings[i].trampoline_sites = nullptr;
	}
}

/* mprotect reports a part of a mapping again, as when the runtime patches a page. */
static bool is_part_of_mapping(const struct kp_address_space *space,
			       const struct kp_maps_entry *entry)
{
	const struct kp_code_mapping *old = find_mapping(space, entry->start);

	if (!old || entry->end > old->end)
		return false;
	if (!old->dso)
		return !is_file_backed(entry->path);
	/* A whole mapping may be a new load of a rebuilt file. */
	return entry->inode && entry->inode == old->dso->inode &&
	       entry->start - entry->offset == old->start - old->offset &&
	       entry->end - entry->start < old->end - old->start;
}

void kp_address_space_map(struct kp_address_space *space, const struct kp_maps_entry *entry)
{
	if (is_part_of_mapping(space, entry))
		return;

	const struct kp_code_mapping mapping = {
		.start = entry->start,
		.end = entry->end,
		.offset = entry->path[0] == '[' ? 0 : entry->offset,
		.dso = is_file_backed(entry->path) ? kp_dso_create(entry->path, entry->inode)
						   : nullptr,
	};

	if (!space->executable && mapping.dso)
		space->executable = kp_xstrdup(mapping.dso->path);
	if (mapping.dso)
		forget_trampoline_sites(space);
	unmap_range(space, entry->start, entry->end);
	insert_mapping(space, mapping);
}

static bool is_mapped(const struct kp_address_space *space, const struct kp_maps_entry *entry)
{
	const struct kp_code_mapping *mapping = find_mapping(space, entry->start);

	return mapping && mapping->start == entry->start && mapping->end == entry->end &&
	       (mapping->dso ? mapping->dso->inode : 0) == entry->inode;
}

static bool add_executable_mapping(void *space, const struct kp_maps_entry *entry)
{
	if (strchr(entry->permissions, 'x') && !is_mapped(space, entry))
		kp_address_space_map(space, entry);
	return true;
}

void kp_address_space_load(struct kp_address_space *space)
{
	const pid_t task = kp_find_task_with_memory(space->pid);
	char path[PATH_MAX] = {};

	if (readlink(kp_make_proc_path(task, 0, "exe").text, path, sizeof path - 1) <= 0)
		return;
	free(space->executable);
	space->executable = kp_strip_deleted_suffix(kp_xstrdup(path));
	kp_for_each_mapping(task, add_executable_mapping, space);
}

void kp_address_space_copy(struct kp_address_space *child, const struct kp_address_space *parent)
{
	for (size_t i = 0; i < parent->count; i++) {
		insert_mapping(child, parent->mappings[i]);
		if (parent->mappings[i].dso)
			parent->mappings[i].dso->reference_count++;
	}
	child->executable = parent->executable ? kp_xstrdup(parent->executable) : nullptr;
	child->runtime_start = parent->runtime_start;
	child->runtime_end = parent->runtime_end;
	kp_reset_object_refs(child);
}

void kp_address_space_clear(struct kp_address_space *space)
{
	for (size_t i = 0; i < space->count; i++)
		release_mapping(&space->mappings[i]);
	free(space->mappings);
	free(space->executable);
	*space = (struct kp_address_space){ .pid = space->pid, .dso_cache = space->dso_cache };
}

static void relocate_mapping(const struct kp_address_space *space, struct kp_code_mapping *mapping)
{
	static _Atomic uint32_t last_generation;
	uint64_t address = mapping->offset;

	mapping->dso = kp_dso_load(mapping->dso, space->dso_cache, space->pid, mapping->start,
				   mapping->end);
	if (kp_dso_offset_to_address(mapping->dso, mapping->offset, &address))
		mapping->table = mapping->dso->table;
	mapping->load_bias = mapping->start - address;
	mapping->table.start += mapping->load_bias;
	if (mapping->table.eh_frame_hdr)
		mapping->table.eh_frame_hdr += mapping->load_bias;
	mapping->table.generation = ++last_generation;
	mapping->is_relocated = true;
}

static struct kp_code_mapping *find_relocated_mapping(const struct kp_address_space *space,
						      uint64_t address)
{
	struct kp_code_mapping *mapping = find_mapping(space, address);

	if (!mapping || !mapping->dso)
		return nullptr;
	if (!mapping->is_relocated)
		relocate_mapping(space, mapping);
	return mapping;
}

bool kp_is_code_address(const struct kp_address_space *space, uint64_t address)
{
	return find_mapping(space, address) != nullptr;
}

/* Each line of a trampoline ends with the displacement of a jump back to its site. */
static uint64_t read_trampoline_site(pid_t pid, uint64_t address)
{
	const uint64_t line_end = (address | (KP_TRAMPOLINE_LINE - 1)) + 1;
	int32_t displacement;
	const struct iovec local = { &displacement, sizeof displacement };
	const struct iovec remote = { (void *)(line_end - sizeof displacement),
				      sizeof displacement };

	return process_vm_readv(pid, &local, 1, &remote, 1, 0) == sizeof displacement &&
			       displacement
		       ? line_end + (uint64_t)(int64_t)displacement
		       : 0;
}

uint64_t kp_find_trampoline_site(struct kp_address_space *space, uint64_t address)
{
	struct kp_code_mapping *mapping =
		space->runtime_end ? find_mapping(space, address) : nullptr;

	if (!is_trampoline_area(mapping))
		return 0;
	if (!mapping->trampoline_sites)
		mapping->trampoline_sites = kp_xcalloc(
			KP_TRAMPOLINE_CODE_BYTES / KP_TRAMPOLINE_BYTES, sizeof(uint64_t));

	uint64_t *site =
		&mapping->trampoline_sites[(address - mapping->start) / KP_TRAMPOLINE_BYTES];

	*site = *site ?: read_trampoline_site(space->pid, address);
	return *site;
}

bool kp_is_runtime_address(const struct kp_address_space *space, uint64_t address)
{
	const struct kp_code_mapping *mapping = find_mapping(space, address);

	if (address >= space->runtime_start && address < space->runtime_end)
		return true;
	if (mapping && mapping->dso)
		return strstr(mapping->dso->path, "/libkernelprof.so") != nullptr;
	return is_trampoline_area(mapping);
}

bool kp_is_entry_code(struct kp_address_space *space, uint64_t address)
{
	const struct kp_code_mapping *mapping = find_relocated_mapping(space, address);

	return mapping && mapping->dso->elf.header.e_entry &&
	       address - mapping->load_bias - mapping->dso->elf.header.e_entry <
		       MAX_ENTRY_CODE_BYTES;
}

const struct kp_unwind_table *kp_find_unwind_table(struct kp_address_space *space, uint64_t address)
{
	const struct kp_code_mapping *mapping = find_relocated_mapping(space, address);

	return mapping && mapping->table.size ? &mapping->table : nullptr;
}

static bool is_executable(const struct kp_address_space *space, const struct kp_dso *dso)
{
	return dso && space->executable && strcmp(dso->path, space->executable) == 0;
}

static kp_ref add_object(const struct kp_address_space *space,
			 const struct kp_code_mapping *mapping, struct kp_recorder *recorder)
{
	struct kp_object_identity identity = mapping->dso->identity;

	identity.load_bias = mapping->load_bias;
	if (is_executable(space, mapping->dso))
		identity.kind = KP_OBJECT_EXECUTABLE;
	if (!identity.text_end) {
		/* Unreadable file. No ELF file has size 1, so no other build can match. */
		identity.start = identity.text_start = 0;
		identity.text_end = mapping->end - mapping->load_bias;
		identity.file_size = 1;
	}
	return kp_add_object(recorder, &identity, mapping->dso->path);
}

kp_location kp_resolve_address(struct kp_address_space *space, struct kp_recorder *recorder,
			       uint64_t address)
{
	struct kp_code_mapping *mapping = find_relocated_mapping(space, address);

	if (mapping && !mapping->object)
		mapping->object = add_object(space, mapping, recorder);
	if (!mapping || !mapping->object)
		return kp_location_of(KP_OBJECT_UNKNOWN, 0);
	const struct kp_object_identity *identity = &mapping->dso->identity;
	return kp_location_of(mapping->object, address - mapping->load_bias -
						       (identity->text_end ? identity->start : 0));
}

kp_ref kp_add_executable_object(struct kp_address_space *space, struct kp_recorder *recorder)
{
	for (size_t i = 0; i < space->count; i++)
		if (is_executable(space, space->mappings[i].dso))
			return kp_location_object(
				kp_resolve_address(space, recorder, space->mappings[i].start));
	return 0;
}

void kp_reset_object_refs(struct kp_address_space *space)
{
	for (size_t i = 0; i < space->count; i++)
		space->mappings[i].object = 0;
}
