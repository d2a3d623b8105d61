/* Searches the dynamic symbol table of a loaded object. */
#include <string.h>

#include "kernelprof/objects/object_layout.h"

/* The dynamic linker relocates these entries in place, unless the section is read-only. */
static const void *find_dynamic_table(const struct kp_object_layout *layout, ElfW(Sxword) tag)
{
	for (auto entry = layout->link_map->l_ld; entry && entry->d_tag != DT_NULL; entry++) {
		const uintptr_t address = entry->d_un.d_ptr;

		if (entry->d_tag == tag)
			return (const void *)(address < layout->map_start
						      ? address + layout->identity.load_bias
						      : address);
	}
	return nullptr;
}

static bool is_entry_stub_name(const char *name)
{
	return strcmp(name, "mcount") == 0 || strcmp(name, "_mcount") == 0 ||
	       strcmp(name, "__fentry__") == 0;
}

/*
 * Word 1 of DT_HASH is the symbol count. That of DT_GNU_HASH is the first hashed symbol, which
 * follows the imports; but GNU ld stores 1 if it hashes no symbol. The string table is next then.
 */
static size_t get_import_limit(const struct kp_object_layout *layout, const ElfW(Sym) * symbols,
			       const char *names)
{
	const uint32_t *hash =
		find_dynamic_table(layout, DT_GNU_HASH) ?: find_dynamic_table(layout, DT_HASH);

	if (hash && hash[0] == 1 && hash[1] == 1 && (const char *)symbols < names &&
	    (const void *)hash < (const void *)symbols)
		return (size_t)(names - (const char *)symbols) / sizeof *symbols;
	return hash ? hash[1] : 0;
}

static size_t get_string_table_size(const struct kp_object_layout *layout)
{
	for (auto entry = layout->link_map->l_ld; entry && entry->d_tag != DT_NULL; entry++)
		if (entry->d_tag == DT_STRSZ)
			return entry->d_un.d_val;
	return 0;
}

bool kp_imports_entry_stub(const struct kp_object_layout *layout)
{
	const ElfW(Sym) *symbols = find_dynamic_table(layout, DT_SYMTAB);
	const char *names = find_dynamic_table(layout, DT_STRTAB);
	const size_t names_size = get_string_table_size(layout);
	const size_t limit = symbols && names ? get_import_limit(layout, symbols, names) : 0;

	for (size_t i = 1; i < limit; i++)
		if (symbols[i].st_shndx == SHN_UNDEF && symbols[i].st_name < names_size &&
		    is_entry_stub_name(names + symbols[i].st_name))
			return true;
	return false;
}
