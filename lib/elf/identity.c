#include "lib/elf/identity.h"

#include <string.h>

#define NOTES_MAX_BYTES (64U << 10)
#define MAX_NOTE_SEGMENTS 16

void kp_parse_build_id(const void *notes, size_t size, uint64_t alignment,
		       struct kp_object_identity *identity)
{
	const uint64_t step = alignment == 8 ? 8 : 4;

	for (uint64_t at = 0; at + sizeof(Elf64_Nhdr) <= size;) {
		const Elf64_Nhdr *note = (const Elf64_Nhdr *)((const uint8_t *)notes + at);
		const uint64_t value = KP_ROUND_UP(at + sizeof *note + note->n_namesz, step);

		if (value + note->n_descsz <= size && note->n_type == NT_GNU_BUILD_ID &&
		    note->n_namesz == sizeof "GNU" && memcmp(note + 1, "GNU", sizeof "GNU") == 0) {
			identity->build_id_size = KP_MIN(note->n_descsz, KP_BUILD_ID_MAX_BYTES);
			memcpy(identity->build_id, (const uint8_t *)notes + value,
			       identity->build_id_size);
		}
		at = KP_ROUND_UP(value + note->n_descsz, step);
	}
}

/* A debug file's segments may still describe the original, so its sections are tried too. */
static void find_build_id(const struct kp_elf_reader *reader, struct kp_object_identity *identity)
{
	struct kp_buffer notes = { 0 };
	size_t note_count = 0;

	for (size_t i = 0; i < reader->segment_count && identity->build_id_size == 0; i++) {
		const Elf64_Phdr *segment = kp_elf_segment(reader, i);

		if (segment->p_type == PT_NOTE && note_count++ < MAX_NOTE_SEGMENTS &&
		    kp_elf_read_part(reader, &notes, segment->p_offset,
				     KP_MIN(segment->p_filesz, NOTES_MAX_BYTES)))
			kp_parse_build_id(notes.bytes, notes.size, segment->p_align, identity);
	}

	const Elf64_Shdr *section = identity->build_id_size == 0
					    ? kp_elf_find_section(reader, ".note.gnu.build-id")
					    : nullptr;

	if (section && section->sh_flags & SHF_ALLOC &&
	    kp_elf_read_part(reader, &notes, section->sh_offset,
			     KP_MIN(section->sh_size, NOTES_MAX_BYTES)))
		kp_parse_build_id(notes.bytes, notes.size, section->sh_addralign, identity);
	kp_buffer_release(&notes);
}

void kp_elf_identify(const struct kp_elf_reader *reader, struct kp_object_identity *identity)
{
	*identity = (struct kp_object_identity){ .kind = identity->kind,
						 .load_bias = identity->load_bias,
						 .start = UINT64_MAX,
						 .text_start = UINT64_MAX,
						 .file_size = reader->memory ? 0 : reader->size,
						 .file_mtime_ns = reader->mtime_ns };
	for (size_t i = 0; i < reader->segment_count; i++) {
		const Elf64_Phdr *segment = kp_elf_segment(reader, i);

		if (segment->p_type != PT_LOAD)
			continue;
		identity->start = KP_MIN(identity->start, segment->p_vaddr);
		if (segment->p_flags & PF_X) {
			identity->text_start = KP_MIN(identity->text_start, segment->p_vaddr);
			identity->text_end =
				KP_MAX(identity->text_end, segment->p_vaddr + segment->p_memsz);
		}
	}
	find_build_id(reader, identity);
}

bool kp_is_same_build(const struct kp_object_identity *found,
		      const struct kp_object_identity *expected)
{
	if (found->build_id_size != expected->build_id_size)
		return false;
	if (found->build_id_size > 0)
		return memcmp(found->build_id, expected->build_id, found->build_id_size) == 0;
	return found->file_size == expected->file_size &&
	       found->file_mtime_ns == expected->file_mtime_ns;
}
