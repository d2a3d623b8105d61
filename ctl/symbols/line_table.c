#include "ctl/symbols/line_table.h"

#include <stdlib.h>
#include <string.h>

#include "lib/unwind/cursor.h"

#define OPCODE_EXTENDED 0
#define OPCODE_SET_FILE 4
#define OPCODE_FIXED_ADVANCE 9

/* The GNU assembler's entries: a path's offset, and for a file then its directory's number. */
static const bfd_byte directory_format[] = { 1, 0x01, 0x1f };
static const bfd_byte file_format[] = { 2, 0x01, 0x1f, 0x02, 0x0f };
#define DIRECTORY_BYTES 4
#define FILE_BYTES 5

static bool match_format(struct kp_cursor *header, const bfd_byte *format, size_t size)
{
	const struct kp_cursor found = kp_cursor_slice(header, size);

	return !found.failed && memcmp(found.table->bytes + found.offset, format, size) == 0;
}

/* Returns the first of two file entries of the same size, or nullptr. */
static bfd_byte *find_files(struct kp_cursor header, bfd_byte *bytes)
{
	if (!match_format(&header, directory_format, sizeof(directory_format)))
		return nullptr;
	kp_cursor_slice(&header, kp_cursor_read_uleb(&header) * DIRECTORY_BYTES);
	if (!match_format(&header, file_format, sizeof(file_format)) ||
	    kp_cursor_read_uleb(&header) < 2)
		return nullptr;

	bfd_byte *files = bytes + header.offset;

	if (kp_cursor_slice(&header, 2 * FILE_BYTES).failed)
		return nullptr;
	return (files[FILE_BYTES - 1] | files[2 * FILE_BYTES - 1]) < 0x80 ? files : nullptr;
}

/* operands[0] is opcode_base; the rest is standard_opcode_lengths. */
static bool uses_file_zero(struct kp_cursor program, const bfd_byte *operands)
{
	while (kp_cursor_has_more(&program)) {
		const uint8_t opcode = kp_cursor_read_byte(&program);

		if (opcode == OPCODE_EXTENDED) {
			kp_cursor_slice(&program, kp_cursor_read_uleb(&program));
		} else if (opcode == OPCODE_FIXED_ADVANCE) {
			kp_cursor_slice(&program, sizeof(uint16_t));
		} else if (opcode < operands[0]) {
			for (unsigned i = 0; i < operands[opcode]; i++)
				if (kp_cursor_read_uleb(&program) == 0 && opcode == OPCODE_SET_FILE)
					return true;
		}
	}
	return false;
}

static void fix_unit(struct kp_cursor unit, bfd_byte *bytes)
{
	if (kp_cursor_read_unsigned(&unit, 2) != 5)
		return;
	kp_cursor_slice(&unit, 2); /* address_size, segment_selector_size */

	struct kp_cursor header = kp_cursor_slice(&unit, kp_cursor_read_unsigned(&unit, 4));

	kp_cursor_slice(&header, 5); /* minimum_instruction_length to line_range */

	const bfd_byte *operands = bytes + header.offset;

	kp_cursor_slice(&header, (uint64_t)kp_cursor_read_byte(&header) - 1);

	bfd_byte *files = find_files(header, bytes);

	if (files && memcmp(files, files + FILE_BYTES, FILE_BYTES) != 0 &&
	    !uses_file_zero(unit, operands))
		memcpy(files, files + FILE_BYTES, FILE_BYTES);
}

static void fix_units(bfd_byte *bytes, size_t size)
{
	const struct kp_unwind_table table = { .bytes = bytes, .size = size };
	struct kp_cursor rest = kp_cursor_create(&table, 0);

	while (kp_cursor_has_more(&rest))
		fix_unit(kp_cursor_slice(&rest, kp_cursor_read_unsigned(&rest, 4)), bytes);
}

void kp_fix_line_table(bfd *file)
{
	asection *section = bfd_get_section_by_name(file, ".debug_line");
	bfd_byte *bytes = nullptr;

	if (!section || !(section->flags & SEC_HAS_CONTENTS) ||
	    !bfd_malloc_and_get_section(file, section, &bytes) || !bytes)
		return;
	fix_units(bytes, bfd_section_size(section));
	section->contents = bytes;
	section->flags |= SEC_IN_MEMORY;
	section->compress_status = COMPRESS_SECTION_NONE;
}

void kp_release_line_table(bfd *file)
{
	asection *section = bfd_get_section_by_name(file, ".debug_line");

	if (!section || !(section->flags & SEC_IN_MEMORY))
		return;
	free(section->contents);
	section->contents = nullptr;
	section->flags &= ~(flagword)SEC_IN_MEMORY;
}
