#include "ctl/symbols/lines.h"

#include <stdlib.h>
#include <sys/stat.h>

#define MAX_INLINE_DEPTH 64

/* libbfd itself opens the file that dwz moved shared DWARF into. */
bool kp_dwarf_is_readable(bfd *file)
{
	bfd_size_type id_size;
	bfd_byte *id = nullptr;
	char *shared = bfd_get_alt_debug_link_info(file, &id_size, &id);
	struct stat status;
	const bool is_special = shared && stat(shared, &status) == 0 && !S_ISREG(status.st_mode);

	free(shared);
	free(id);
	return !is_special;
}

uint64_t kp_get_dwarf_size(bfd *file)
{
	const asection *section = bfd_get_section_by_name(file, ".debug_info");

	return section ? bfd_section_size(section) : 0;
}

static asection *find_code_section(bfd *file, uint64_t address)
{
	for (asection *section = file->sections; section; section = section->next)
		if (section->flags & SEC_CODE &&
		    address - bfd_section_vma(section) < bfd_section_size(section))
			return section;
	return nullptr;
}

static bool find_innermost(bfd *file, uint64_t address, struct kp_line *line)
{
	/* Given nullptr instead, libbfd cannot read compressed sections. */
	static asymbol *no_symbols[1];
	asection *section = find_code_section(file, address);

	return section &&
	       bfd_find_nearest_line(file, section, no_symbols, address - bfd_section_vma(section),
				     &line->file, &line->function, &line->number) &&
	       line->file && line->number != 0;
}

kp_id kp_add_lines_at(struct kp_profile *profile, bfd *file, uint64_t address)
{
	struct kp_line chain[MAX_INLINE_DEPTH] = { 0 };
	size_t depth = 1;
	kp_id outer = KP_NONE;

	if (!find_innermost(file, address, &chain[0]))
		return KP_NONE;
	while (depth < MAX_INLINE_DEPTH &&
	       bfd_find_inliner_info(file, &chain[depth].file, &chain[depth].function,
				     &chain[depth].number))
		depth++;
	while (depth-- > 0) {
		chain[depth].inlined_at = outer;
		outer = kp_profile_add_line(profile, &chain[depth]);
	}
	return outer;
}
