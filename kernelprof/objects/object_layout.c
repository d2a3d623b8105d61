#include "kernelprof/objects/object_layout.h"

#include <string.h>
#include <sys/auxv.h>

#include "kernelprof/core/index.h"
#include "kernelprof/support/real_functions.h"
#include "lib/base/syscall.h"
#include "lib/elf/go.h"

#define NOTE_OWNER "kernelprof"

/* This note tells a preloaded runtime, and kgmonctl, that a program has a runtime linked in. */
static const struct {
	ElfW(Nhdr) header;
	char owner[KP_ROUND_UP(sizeof NOTE_OWNER, 4)];
} runtime_note __attribute__((section(".note.kernelprof"), aligned(4), used)) = {
	{ .n_namesz = sizeof NOTE_OWNER, .n_type = KP_SEGMENT_VERSION }, NOTE_OWNER
};

static struct {
	const struct link_map *link_map;
	const ElfW(Phdr) * headers;
	size_t header_count;
} executable;
static uintptr_t vdso;

static bool has_note_name(const ElfW(Nhdr) * note, const char *owner)
{
	return note->n_namesz == strlen(owner) + 1 && memcmp(note + 1, owner, note->n_namesz) == 0;
}

static void read_notes(struct kp_object_layout *layout, const ElfW(Phdr) * segment)
{
	const char *notes = (const char *)(layout->identity.load_bias + segment->p_vaddr);
	const size_t alignment = segment->p_align == 8 ? 8 : 4;

	for (size_t offset = 0; offset + sizeof(ElfW(Nhdr)) <= segment->p_filesz;) {
		const ElfW(Nhdr) *note = (const ElfW(Nhdr) *)(notes + offset);
		const size_t body = KP_ROUND_UP(offset + sizeof *note + note->n_namesz, alignment);

		if (body + note->n_descsz > segment->p_filesz)
			return;
		if (note->n_type == NT_GNU_BUILD_ID && has_note_name(note, "GNU")) {
			layout->identity.build_id_size =
				KP_MIN(note->n_descsz, KP_BUILD_ID_MAX_BYTES);
			memcpy(layout->identity.build_id, notes + body,
			       layout->identity.build_id_size);
		}
		layout->has_runtime |= has_note_name(note, NOTE_OWNER);
		offset = KP_ROUND_UP(body + note->n_descsz, alignment);
	}
}

static const ElfW(Phdr) *
	find_readable_segment(const struct kp_object_layout *layout, uint64_t address)
{
	for (size_t i = 0; i < layout->header_count; i++) {
		const ElfW(Phdr) *segment = &layout->headers[i];

		if (segment->p_type == PT_LOAD && segment->p_flags & PF_R &&
		    address - segment->p_vaddr < segment->p_filesz)
			return segment;
	}
	return nullptr;
}

bool kp_locate_unwind_tables(struct kp_object_layout *layout, uintptr_t address)
{
	const uint64_t bias = layout->identity.load_bias;
	const ElfW(Phdr) *segment = find_readable_segment(layout, address - bias);

	if (!segment)
		return false;
	layout->unwind.start = bias + segment->p_vaddr;
	layout->unwind.bytes = (const uint8_t *)layout->unwind.start;
	layout->unwind.size = segment->p_filesz;
	return true;
}

static void read_headers(struct kp_object_layout *layout)
{
	struct kp_object_identity *identity = &layout->identity;
	uint64_t end = 0;

	identity->start = identity->text_start = UINT64_MAX;
	for (size_t i = 0; i < layout->header_count; i++) {
		const ElfW(Phdr) *segment = &layout->headers[i];
		const uint64_t address = segment->p_vaddr;

		if (segment->p_type == PT_LOAD) {
			identity->start = KP_MIN(identity->start, address);
			end = KP_MAX(end, address + segment->p_memsz);
		}
		if (segment->p_type == PT_LOAD && segment->p_flags & PF_X) {
			identity->text_start = KP_MIN(identity->text_start, address);
			identity->text_end = KP_MAX(identity->text_end, address + segment->p_memsz);
		}
		if (segment->p_type == PT_NOTE && find_readable_segment(layout, address))
			read_notes(layout, segment);
		if (segment->p_type == PT_GNU_EH_FRAME &&
		    kp_locate_unwind_tables(layout, identity->load_bias + address))
			layout->unwind.eh_frame_hdr = identity->load_bias + address;
	}
	layout->map_start = identity->load_bias + identity->start;
	layout->map_end = identity->load_bias + end;
}

static bool find_headers(struct kp_object_layout *layout, uintptr_t start)
{
	const ElfW(Ehdr) *file = (const ElfW(Ehdr) *)start;

	if (layout->link_map == executable.link_map) {
		layout->identity.kind = KP_OBJECT_EXECUTABLE;
		layout->headers = executable.headers;
		layout->header_count = executable.header_count;
		return true;
	}
	if (memcmp(file->e_ident, ELFMAG, SELFMAG) != 0)
		return false;
	/* Tools such as patchelf move the headers out of the first page, perhaps out of memory. */
	const size_t end = file->e_phoff + file->e_phnum * sizeof(ElfW(Phdr));
	if (end > KP_MIN_PAGE_SIZE &&
	    !(kp_is_readable(start + file->e_phoff) && kp_is_readable(start + end - 8)))
		return false;
	layout->identity.kind = start == vdso ? KP_OBJECT_VDSO : KP_OBJECT_LIBRARY;
	layout->headers = (const ElfW(Phdr) *)(start + file->e_phoff);
	layout->header_count = file->e_phnum;
	return true;
}

static uint64_t compute_fingerprint(const struct kp_object_layout *layout)
{
	uint64_t hash = kp_hash_mix(kp_hash_mix(0, layout->map_start), layout->map_end);

	for (size_t i = 0; i < layout->identity.build_id_size; i++)
		hash = kp_hash_mix(hash, layout->identity.build_id[i]);
	for (const char *name = layout->link_map->l_name; name && *name; name++)
		hash = kp_hash_mix(hash, (uint8_t)*name);
	return hash;
}

/*
 * For an ld.so with gaps, recent glibc reports only the segment that holds the address. The first
 * segment is at the load bias, unless the object was linked at a nonzero address.
 */
static uintptr_t find_first_segment(const struct dl_find_object *found)
{
	const uintptr_t load_bias = found->dlfo_link_map->l_addr;
	struct dl_find_object first;

	if ((uintptr_t)found->dlfo_map_start != load_bias &&
	    kp_real_functions.find_object((void *)load_bias, &first) == 0 &&
	    first.dlfo_link_map == found->dlfo_link_map)
		return (uintptr_t)first.dlfo_map_start;
	return (uintptr_t)found->dlfo_map_start;
}

bool kp_read_object_layout(uintptr_t address, struct kp_object_layout *layout)
{
	struct dl_find_object found;

	if (kp_real_functions.find_object((void *)address, &found) != 0)
		return false;
	*layout = (struct kp_object_layout){ .link_map = found.dlfo_link_map,
					     .identity.load_bias = found.dlfo_link_map->l_addr };
	if (!find_headers(layout, find_first_segment(&found)))
		return false;
	read_headers(layout);
	layout->fingerprint = compute_fingerprint(layout);
	layout->unwind.generation = (uint32_t)layout->fingerprint;
	return layout->identity.text_start < layout->identity.text_end;
}

/* The program may have protected a page of its data. */
static const void *read_loaded_segment(const void *context, const Elf64_Phdr *, uint64_t address,
				       size_t)
{
	const struct kp_object_layout *layout = context;
	const uintptr_t start = layout->identity.load_bias + address;

	return kp_is_unreadable(start, sizeof(uint64_t)) ? nullptr : (const void *)start;
}

bool kp_is_go_object(const struct kp_object_layout *layout)
{
	return kp_elf_has_go_runtime(layout->headers, layout->header_count, read_loaded_segment,
				     layout);
}

bool kp_read_executable_layout(struct kp_object_layout *layout)
{
	const uintptr_t entry = getauxval(AT_ENTRY);
	struct dl_find_object found;

	if (kp_get_real_functions()->find_object((void *)entry, &found) != 0)
		return false;
	executable.link_map = found.dlfo_link_map;
	executable.headers = (const ElfW(Phdr) *)getauxval(AT_PHDR);
	executable.header_count = getauxval(AT_PHNUM);
	vdso = getauxval(AT_SYSINFO_EHDR);
	return kp_read_object_layout(entry, layout);
}
