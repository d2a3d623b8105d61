/* The file is read rather than mapped, so that one which shrinks meanwhile raises no SIGBUS. */
#include "lib/elf/reader.h"

#include <string.h>
#include <sys/stat.h>

#include "lib/base/sparse_file.h"
#include "lib/base/syscall.h"

#define SYMBOLS_PER_READ 512U

static bool is_valid_range(const struct kp_elf_reader *reader, uint64_t offset, uint64_t size)
{
	return offset <= reader->size && size <= reader->size - offset &&
	       size <= reader->max_read_size;
}

bool kp_elf_copy(const struct kp_elf_reader *reader, void *to, uint64_t offset, uint64_t size)
{
	if (!is_valid_range(reader, offset, size))
		return false;
	if (reader->memory) {
		memcpy(to, reader->memory + offset, size);
		return true;
	}
	for (uint64_t done = 0; done < size;) {
		const long read_size = kp_syscall(pread64, reader->fd, (uint8_t *)to + done,
						  size - done, offset + done);

		if (read_size <= 0 && read_size != -EINTR)
			return false;
		done += (uint64_t)KP_MAX(read_size, 0);
	}
	return true;
}

bool kp_elf_read_part(const struct kp_elf_reader *reader, struct kp_buffer *part, uint64_t offset,
		      uint64_t size)
{
	part->size = 0;
	if (!is_valid_range(reader, offset, size) || !kp_buffer_reserve(part, size + 1) ||
	    !kp_elf_copy(reader, part->bytes, offset, size))
		return false;
	part->size = size;
	part->bytes[size] = '\0';
	return true;
}

static void widen_header(Elf64_Ehdr *header)
{
	Elf32_Ehdr narrow;

	memcpy(&narrow, header, sizeof narrow);
	header->e_phoff = narrow.e_phoff;
	header->e_shoff = narrow.e_shoff;
	header->e_phnum = narrow.e_phnum;
	header->e_shnum = narrow.e_shnum;
	header->e_shstrndx = narrow.e_shstrndx;
}

static void widen_segment(void *wide, const void *bytes)
{
	Elf32_Phdr narrow;

	memcpy(&narrow, bytes, sizeof narrow);
	*(Elf64_Phdr *)wide = (Elf64_Phdr){ .p_type = narrow.p_type,
					    .p_flags = narrow.p_flags,
					    .p_offset = narrow.p_offset,
					    .p_vaddr = narrow.p_vaddr,
					    .p_filesz = narrow.p_filesz,
					    .p_memsz = narrow.p_memsz,
					    .p_align = narrow.p_align };
}

static void widen_section(void *wide, const void *bytes)
{
	Elf32_Shdr narrow;

	memcpy(&narrow, bytes, sizeof narrow);
	*(Elf64_Shdr *)wide = (Elf64_Shdr){ .sh_name = narrow.sh_name,
					    .sh_type = narrow.sh_type,
					    .sh_flags = narrow.sh_flags,
					    .sh_addr = narrow.sh_addr,
					    .sh_offset = narrow.sh_offset,
					    .sh_size = narrow.sh_size,
					    .sh_link = narrow.sh_link,
					    .sh_info = narrow.sh_info,
					    .sh_addralign = narrow.sh_addralign };
}

static void widen_symbol(void *wide, const void *bytes)
{
	Elf32_Sym narrow;

	memcpy(&narrow, bytes, sizeof narrow);
	*(Elf64_Sym *)wide = (Elf64_Sym){ .st_name = narrow.st_name,
					  .st_info = narrow.st_info,
					  .st_shndx = narrow.st_shndx,
					  .st_value = narrow.st_value,
					  .st_size = narrow.st_size };
}

struct entry_format {
	size_t narrow_size;
	size_t wide_size;
	void (*widen)(void *wide, const void *narrow);
};

#define SEGMENTS ((struct entry_format){ sizeof(Elf32_Phdr), sizeof(Elf64_Phdr), widen_segment })
#define SECTIONS ((struct entry_format){ sizeof(Elf32_Shdr), sizeof(Elf64_Shdr), widen_section })
#define SYMBOLS ((struct entry_format){ sizeof(Elf32_Sym), sizeof(Elf64_Sym), widen_symbol })

static size_t get_entry_size(const struct kp_elf_reader *reader, struct entry_format kind)
{
	return reader->is_64_bit ? kind.wide_size : kind.narrow_size;
}

/* Narrow rows are widened in place, from the last. */
static bool read_entries(const struct kp_elf_reader *reader, struct entry_format kind,
			 struct kp_buffer *rows, uint64_t offset, size_t count)
{
	const size_t size = count * get_entry_size(reader, kind);

	if (!is_valid_range(reader, offset, size) ||
	    !kp_buffer_reserve(rows, count * kind.wide_size) ||
	    !kp_elf_copy(reader, rows->bytes, offset, size))
		return false;
	while (!reader->is_64_bit && count-- > 0)
		kind.widen(rows->bytes + count * kind.wide_size,
			   rows->bytes + count * kind.narrow_size);
	return true;
}

/* Section 0 holds the values that are too large for the ELF header. All zeros if there is none. */
static Elf64_Shdr read_first_section(struct kp_elf_reader *reader)
{
	const uint64_t offset = reader->header.e_shoff;

	return offset && read_entries(reader, SECTIONS, &reader->sections, offset, 1)
		       ? *(const Elf64_Shdr *)reader->sections.bytes
		       : (Elf64_Shdr){ 0 };
}

static void read_tables(struct kp_elf_reader *reader)
{
	const Elf64_Ehdr *header = &reader->header;
	const Elf64_Shdr first = read_first_section(reader);
	const size_t segment_count =
		header->e_phnum == PN_XNUM && first.sh_info ? first.sh_info : header->e_phnum;
	const size_t section_count = header->e_shnum ?: KP_MIN(first.sh_size, UINT32_MAX);

	if (read_entries(reader, SEGMENTS, &reader->segments, header->e_phoff, segment_count))
		reader->segment_count = segment_count;
	if (read_entries(reader, SECTIONS, &reader->sections, header->e_shoff, section_count))
		reader->section_count = section_count;

	const Elf64_Shdr *names = kp_elf_get_section(
		reader, header->e_shstrndx == SHN_XINDEX ? first.sh_link : header->e_shstrndx);

	kp_elf_read_part(reader, &reader->section_names, names->sh_offset, names->sh_size);
}

static int read_headers(struct kp_elf_reader *reader)
{
	const uint8_t *identification = reader->header.e_ident;

	if (!kp_elf_copy(reader, &reader->header, 0, sizeof reader->header) ||
	    memcmp(identification, ELFMAG, SELFMAG) != 0 ||
	    identification[EI_DATA] != ELFDATA2LSB ||
	    (identification[EI_CLASS] != ELFCLASS64 && identification[EI_CLASS] != ELFCLASS32))
		return -ENOEXEC;
	reader->is_64_bit = identification[EI_CLASS] == ELFCLASS64;
	if (!reader->is_64_bit)
		widen_header(&reader->header);
	read_tables(reader);
	return 0;
}

int kp_elf_open(struct kp_elf_reader *reader, int fd)
{
	struct stat status = { 0 };
	const int result = (int)kp_syscall(fstat, fd, &status);

	*reader = (struct kp_elf_reader){
		.fd = fd,
		.size = (uint64_t)status.st_size,
		.mtime_ns = kp_timespec_to_ns(status.st_mtim),
		.max_read_size = kp_get_max_content_bytes(&status),
	};
	return result < 0 ? result : read_headers(reader);
}

int kp_elf_open_vdso(struct kp_elf_reader *reader, uintptr_t address)
{
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)address;
	const size_t size = header ? header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr) : 0;

	*reader = (struct kp_elf_reader){
		.fd = -1, .memory = (const uint8_t *)header, .size = size, .max_read_size = size
	};
	return read_headers(reader);
}

bool kp_elf_is_native(const struct kp_elf_reader *reader)
{
	return reader->is_64_bit && reader->header.e_machine == KP_NATIVE_MACHINE;
}

void kp_elf_close(struct kp_elf_reader *reader)
{
	kp_buffer_release(&reader->segments);
	kp_buffer_release(&reader->sections);
	kp_buffer_release(&reader->section_names);
	reader->segment_count = reader->section_count = 0;
}

const Elf64_Phdr *kp_elf_segment(const struct kp_elf_reader *reader, size_t index)
{
	return (const Elf64_Phdr *)reader->segments.bytes + index;
}

const Elf64_Phdr *kp_elf_segment_of_type(const struct kp_elf_reader *reader, uint32_t type)
{
	for (size_t i = 0; i < reader->segment_count; i++)
		if (kp_elf_segment(reader, i)->p_type == type)
			return kp_elf_segment(reader, i);
	return nullptr;
}

const Elf64_Shdr *kp_elf_get_section(const struct kp_elf_reader *reader, size_t index)
{
	static const Elf64_Shdr none;

	return index < reader->section_count ? (const Elf64_Shdr *)reader->sections.bytes + index
					     : &none;
}

const Elf64_Shdr *kp_elf_find_section_by_type(const struct kp_elf_reader *reader, uint32_t type)
{
	size_t index = 0;

	while (index < reader->section_count && kp_elf_get_section(reader, index)->sh_type != type)
		index++;
	return kp_elf_get_section(reader, index);
}

const char *kp_elf_get_section_name(const struct kp_elf_reader *reader, const Elf64_Shdr *section)
{
	return section->sh_name < reader->section_names.size
		       ? (const char *)reader->section_names.bytes + section->sh_name
		       : "";
}

const Elf64_Shdr *kp_elf_find_section(const struct kp_elf_reader *reader, const char *name)
{
	for (size_t i = 0; i < reader->section_count; i++) {
		const Elf64_Shdr *section = kp_elf_get_section(reader, i);

		if (section->sh_type != SHT_NOBITS &&
		    strcmp(kp_elf_get_section_name(reader, section), name) == 0)
			return section;
	}
	return nullptr;
}

const Elf64_Shdr *kp_elf_find_code_section(const struct kp_elf_reader *reader, uint64_t address)
{
	for (size_t i = 0; i < reader->section_count; i++) {
		const Elf64_Shdr *section = kp_elf_get_section(reader, i);

		if (section->sh_flags & SHF_EXECINSTR &&
		    address - section->sh_addr < section->sh_size)
			return section;
	}
	return nullptr;
}

bool kp_elf_read_names(const struct kp_elf_reader *reader, const Elf64_Shdr *symbols,
		       struct kp_buffer *names)
{
	const Elf64_Shdr *section = kp_elf_get_section(reader, symbols->sh_link);

	if (!kp_elf_read_part(reader, names, section->sh_offset, section->sh_size))
		return false;
	for (size_t at = 0; at + KP_ELF_NAME_MAX_BYTES <= names->size; at += KP_ELF_NAME_MAX_BYTES)
		if (!memchr(names->bytes + at, '\0', KP_ELF_NAME_MAX_BYTES))
			names->bytes[at + KP_ELF_NAME_MAX_BYTES - 1] = '\0';
	return true;
}

static const Elf64_Shdr *find_index_table(const struct kp_elf_reader *reader,
					  const Elf64_Shdr *symbols)
{
	for (size_t i = 0; i < reader->section_count; i++) {
		const Elf64_Shdr *section = kp_elf_get_section(reader, i);

		if (section->sh_type == SHT_SYMTAB_SHNDX &&
		    kp_elf_get_section(reader, section->sh_link) == symbols)
			return section;
	}
	return nullptr;
}

/* Appends the extended section index of each symbol in `iterator->batch` to it. */
static bool read_section_indexes(const struct kp_elf_reader *reader,
				 struct kp_symbol_iterator *iterator)
{
	const size_t symbol_bytes = iterator->count * sizeof(Elf64_Sym);
	const size_t index_bytes = iterator->count * sizeof(Elf32_Word);
	const uint64_t offset = iterator->first_index * sizeof(Elf32_Word);

	return offset + index_bytes <= iterator->index_table->sh_size &&
	       kp_elf_copy(reader, iterator->batch.bytes + symbol_bytes,
			   iterator->index_table->sh_offset + offset, index_bytes);
}

bool kp_elf_next_symbols(const struct kp_elf_reader *reader, struct kp_symbol_iterator *iterator)
{
	const size_t size = get_entry_size(reader, SYMBOLS);

	iterator->first_index += iterator->count;
	iterator->count =
		KP_MIN(iterator->table->sh_size / size - iterator->first_index, SYMBOLS_PER_READ);
	if (iterator->count == 0)
		return false;
	if (iterator->first_index == 0)
		iterator->index_table = find_index_table(reader, iterator->table);
	iterator->has_failed =
		!is_valid_range(reader, iterator->table->sh_offset, iterator->table->sh_size) ||
		!kp_buffer_reserve(&iterator->batch,
				   iterator->count * (sizeof(Elf64_Sym) + sizeof(Elf32_Word))) ||
		!read_entries(reader, SYMBOLS, &iterator->batch,
			      iterator->table->sh_offset + iterator->first_index * size,
			      iterator->count) ||
		(iterator->index_table && !read_section_indexes(reader, iterator));
	iterator->at = (const Elf64_Sym *)iterator->batch.bytes;
	return !iterator->has_failed;
}

static size_t get_section_index(const struct kp_symbol_iterator *iterator, const Elf64_Sym *symbol)
{
	if (symbol->st_shndx == SHN_XINDEX && iterator->index_table)
		return ((const Elf32_Word *)(iterator->at +
					     iterator->count))[symbol - iterator->at];
	return symbol->st_shndx < SHN_LORESERVE ? symbol->st_shndx : SHN_UNDEF;
}

uint64_t kp_elf_get_code_end(const struct kp_elf_reader *reader,
			     const struct kp_symbol_iterator *iterator, const Elf64_Sym *symbol)
{
	const unsigned type = ELF64_ST_TYPE(symbol->st_info);
	const Elf64_Shdr *section = kp_elf_get_section(reader, get_section_index(iterator, symbol));

	if (!(section->sh_flags & SHF_EXECINSTR) || type == STT_SECTION || type == STT_FILE)
		return 0;
	return symbol->st_size ? symbol->st_value + symbol->st_size
			       : section->sh_addr + section->sh_size;
}
