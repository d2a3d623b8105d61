#include "lib/elf/symbols.h"

#include <string.h>
#include <sys/stat.h>

#include "lib/base/allocator.h"
#include "lib/base/syscall.h"
#include "lib/elf/clones.h"
#include "lib/elf/identity.h"

struct scan {
	struct kp_symbol_table *elf;
	const struct kp_elf_reader *reader;
	uint32_t scope;
	uint32_t scope_count;
};

static bool implies_instrumentation(const Elf64_Sym *symbol, const char *name)
{
	if (symbol->st_shndx != SHN_UNDEF) /* gcrt1.o defines this; other programs only import it */
		return strcmp(name, "__gmon_start__") == 0;
	return strncmp(name + (*name == '_'), "mcount", strlen("mcount")) == 0 ||
	       strncmp(name, "__fentry__", strlen("__fentry__")) == 0;
}

/* Mapping symbols, such as $x, and assembler labels lie in the middle of functions. */
static bool is_label(const Elf64_Sym *symbol, const char *name)
{
	return *name == '\0' ||
	       (symbol->st_info == ELF64_ST_INFO(STB_LOCAL, STT_NOTYPE) && kp_is_marker(name));
}

static bool add_symbol(struct scan *scan, const struct kp_symbol_iterator *iterator,
		       const Elf64_Sym *symbol)
{
	const struct kp_buffer *names = &scan->elf->names;
	const size_t offset = KP_MIN(symbol->st_name, names->size);
	const char *name = (const char *)names->bytes + offset;
	const unsigned type = ELF64_ST_TYPE(symbol->st_info);
	const unsigned binding = ELF64_ST_BIND(symbol->st_info);
	const uint64_t end = kp_elf_get_code_end(scan->reader, iterator, symbol);

	scan->elf->is_instrumented |= implies_instrumentation(symbol, name);
	if (type == STT_FILE) /* ld lists what it has made local under a file with no name */
		scan->scope = *name ? ++scan->scope_count : 0;
	if (end == 0 || is_label(symbol, name))
		return true;

	const struct kp_elf_symbol row = {
		.address = symbol->st_value,
		.end = end,
		.name = name,
		.scope = binding == STB_LOCAL ? scan->scope : 0,
		.is_function = type != STT_OBJECT && type != STT_COMMON &&
			       (type == STT_FUNC || !kp_is_marker(name)),
		.is_unsized = symbol->st_size == 0,
		.is_local = binding == STB_LOCAL,
		.is_visible_to_gprof = type != STT_GNU_IFUNC && binding != STB_GNU_UNIQUE &&
				       (binding != STB_LOCAL ||
					kp_gprof_keeps_local(name, KP_MIN(names->size - offset,
									  KP_ELF_NAME_MAX_BYTES))),
	};

	return kp_table_append(&scan->elf->symbols.rows, KP_ELF_SYMBOL_LAYOUT, &row) != KP_NONE;
}

bool kp_elf_read_symbols(struct kp_symbol_table *elf, const struct kp_elf_reader *reader,
			 const Elf64_Shdr *section)
{
	struct scan scan = { .elf = elf, .reader = reader };
	struct kp_symbol_iterator iterator = { .table = section };
	bool is_read = kp_elf_read_names(reader, iterator.table, &elf->names);

	while (is_read && kp_elf_next_symbols(reader, &iterator))
		for (size_t i = 0; is_read && i < iterator.count; i++)
			is_read = add_symbol(&scan, &iterator, &iterator.at[i]);
	kp_buffer_release(&iterator.batch);
	return is_read && !iterator.has_failed;
}

static bool read_sorted_symbols(struct kp_symbol_table *elf, const struct kp_elf_reader *reader)
{
	elf->is_stripped = kp_elf_find_section_by_type(reader, SHT_SYMTAB)->sh_size == 0;
	const Elf64_Shdr *section =
		kp_elf_find_section_by_type(reader, elf->is_stripped ? SHT_DYNSYM : SHT_SYMTAB);

	return kp_elf_read_symbols(elf, reader, section) &&
	       kp_table_sort(&elf->symbols.rows, KP_ELF_SYMBOL_LAYOUT);
}

static int read_file(struct kp_symbol_table *elf, int fd, const struct kp_object_identity *expected)
{
	struct kp_elf_reader reader;
	int result = kp_elf_open(&reader, fd);

	*elf = (struct kp_symbol_table){
		.pointer_size = reader.is_64_bit ? 8 : 4,
		.machine = reader.header.e_machine,
	};
	kp_elf_identify(&reader, &elf->identity);
	if (result == 0 && reader.segment_count == 0 && reader.header.e_phnum != 0)
		result = -ENOEXEC;
	if (result == 0 && expected && !kp_is_same_build(&elf->identity, expected))
		result = -ESTALE;
	if (result == 0 && !read_sorted_symbols(elf, &reader))
		result = -ENOEXEC;
	kp_elf_close(&reader);
	if (result < 0)
		kp_symbol_table_release(elf);
	return result;
}

/* The path may come from another user's segment, and opening a device can have side effects. */
int kp_symbol_table_load(struct kp_symbol_table *elf, const char *path,
			 const struct kp_object_identity *expected)
{
	struct stat status = { 0 };
	int result = (int)kp_syscall(newfstatat, AT_FDCWD, path, &status, 0);

	*elf = (struct kp_symbol_table){ 0 };
	if (result < 0 || !S_ISREG(status.st_mode))
		return result < 0 ? result : -ENOEXEC;

	const int fd = kp_open(path, O_RDONLY | O_NONBLOCK);

	if (fd < 0)
		return fd;
	result = read_file(elf, fd, expected);
	kp_syscall(close, fd);
	return result;
}

void kp_symbol_table_release(struct kp_symbol_table *elf)
{
	kp_table_release(&elf->symbols.rows, KP_ELF_SYMBOL_LAYOUT);
	kp_buffer_release(&elf->names);
	kp_string_set_release(&elf->copied_names);
	kp_memory_free(elf->bucket_starts, (elf->bucket_count + 1) * sizeof(uint32_t));
	*elf = (struct kp_symbol_table){ 0 };
}
