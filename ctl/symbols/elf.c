#include "ctl/symbols/elf.h"

#include <stdlib.h>
#include <string.h>

#include "ctl/base/memory.h"

#define MAX_STUB_BYTES 24
#define IFUNC_STUB_PREFIX "*ABS*+0x"

/* Truncates each name at the @ that precedes its version. */
static void strip_versions(struct kp_buffer *names)
{
	const uint8_t *end = names->bytes + names->size;

	for (uint8_t *next = names->bytes; (next = memchr(next, '@', (size_t)(end - next)));)
		*next = '\0';
}

/* libbfd would take several times as long, as it builds a large record for every symbol. */
void kp_read_functions(const struct kp_binary *file, struct kp_symbol_table *table)
{
	const Elf64_Shdr *symtab = kp_elf_find_section_by_type(&file->elf, SHT_SYMTAB);
	const Elf64_Shdr *dynsym = kp_elf_find_section_by_type(&file->elf, SHT_DYNSYM);

	const bool is_read = kp_elf_read_symbols(
		table, &file->elf, dynsym->sh_size > symtab->sh_size ? dynsym : symtab);

	if (is_read) {
		strip_versions(&table->names);
		kp_finish_function_symbols(table);
	}
	if (!is_read || table->symbols.count == 0)
		kp_symbol_table_release(table);
}

/* libbfd knows only the resolver's address for a stub that targets an ifunc. */
static char *format_stub_name(const asymbol *stub, const struct kp_symbol_table *functions)
{
	const size_t prefix = strlen(IFUNC_STUB_PREFIX);
	const struct kp_elf_symbol *resolver = nullptr;

	if (strncmp(stub->name, IFUNC_STUB_PREFIX, prefix) == 0)
		resolver = kp_symbol_table_find_by_address(
			functions, strtoull(stub->name + prefix, nullptr, 16));
	return resolver ? kp_xasprintf("%s@plt", resolver->name) : kp_xstrdup(stub->name);
}

/* Returns the number of `stubs`, which the caller frees. */
static long list_stubs(bfd *file, asymbol **stubs)
{
	const long bytes = bfd_get_dynamic_symtab_upper_bound(file);
	/* The file owns this, as libbfd keeps relocations that point into it. */
	asymbol **imports = bytes > 0 ? bfd_zalloc(file, (size_t)bytes) : nullptr;
	const long count = imports ? bfd_canonicalize_dynamic_symtab(file, imports) : 0;

	return bfd_get_synthetic_symtab(file, 0, nullptr, KP_MAX(count, 0), imports, stubs);
}

void kp_read_plt_stubs(struct kp_binary *file, const struct kp_symbol_table *functions,
		       struct kp_symbol_table *table)
{
	asymbol *stubs = nullptr;
	const long count =
		kp_binary_get_bfd(file) ? list_stubs(kp_binary_get_bfd(file), &stubs) : 0;

	for (long i = 0; i < count; i++) {
		const uint64_t start = bfd_asymbol_value(&stubs[i]);
		const uint64_t end =
			KP_MIN(start + MAX_STUB_BYTES, bfd_section_vma(stubs[i].section) +
							       bfd_section_size(stubs[i].section));
		char *name = format_stub_name(&stubs[i], functions);

		kp_add_function_symbol(
			table,
			(struct kp_elf_symbol){ .address = start, .end = end, .is_unsized = true },
			name, strlen(name));
		free(name);
	}
	kp_finish_function_symbols(table);
	free(stubs);
}

/* The start of an FDE in .eh_frame. Compilers encode `start` as PC-relative. */
struct fde_header {
	uint32_t length;
	uint32_t cie_pointer; /* 0 for a CIE */
	int32_t start;
	uint32_t size;
};

/* Any other encoding of the start gives bounds outside the code, and is left out. */
static void add_fde_range(const struct kp_binary *file, const struct fde_header *entry,
			  uint64_t address, const struct kp_symbol_table *functions,
			  struct kp_symbol_table *table)
{
	const uint64_t start =
		address + offsetof(struct fde_header, start) + (uint64_t)(int64_t)entry->start;
	const uint64_t end = start + entry->size;
	const struct kp_elf_symbol *symbol = kp_symbol_table_find_by_address(functions, start);

	if (symbol && !symbol->is_unsized && end <= symbol->end)
		return;

	const Elf64_Shdr *code = kp_elf_find_code_section(&file->elf, start);

	if (code && end <= code->sh_addr + code->sh_size)
		kp_add_function_symbol(
			table, (struct kp_elf_symbol){ .address = start, .end = end }, "", 0);
}

void kp_read_fde_ranges(const struct kp_binary *file, const struct kp_symbol_table *functions,
			struct kp_symbol_table *table)
{
	const Elf64_Shdr *section = kp_elf_find_section(&file->elf, ".eh_frame");
	struct kp_buffer bytes = { 0 };
	struct fde_header entry;

	if (section)
		kp_elf_read_part(&file->elf, &bytes, section->sh_offset, section->sh_size);
	for (uint64_t at = 0; section && at + sizeof(entry) <= bytes.size;) {
		memcpy(&entry, bytes.bytes + at, sizeof(entry));
		if (sizeof(entry.length) + entry.length >= sizeof(entry) && entry.cie_pointer != 0)
			add_fde_range(file, &entry, section->sh_addr + at, functions, table);
		at += sizeof(entry.length) + entry.length;
	}
	kp_finish_function_symbols(table);
	kp_buffer_release(&bytes);
}
