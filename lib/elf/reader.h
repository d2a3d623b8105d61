/* Reads the parts of a little-endian ELF file of either class, trusting none of it. */
#pragma once

#include <elf.h>

#include "include/segment.h"
#include "lib/base/buffer.h"

/* No compiler writes a longer name, and overlapping long ones would cost quadratic time. */
#define KP_ELF_NAME_MAX_BYTES (16U << 10)

#ifdef __aarch64__
#define KP_NATIVE_MACHINE EM_AARCH64
#else
#define KP_NATIVE_MACHINE EM_X86_64
#endif

/* Every structure that it returns is in the 64-bit form. */
struct kp_elf_reader {
	int fd;
	const uint8_t *memory; /* the whole file, or nullptr if it is behind `fd` */
	uint64_t size;
	uint64_t mtime_ns;
	uint64_t max_read_size;
	bool is_64_bit;
	Elf64_Ehdr header;
	size_t segment_count; /* either is 0 if its table is unreadable */
	size_t section_count;
	struct kp_buffer segments, sections, section_names;
};

/*
 * Borrows `fd`. Returns 0, or a negative errno that leaves nothing to close: -ENOEXEC if it is not
 * such a file.
 */
int kp_elf_open(struct kp_elf_reader *reader, int fd);

/* The same for this process's vDSO, whose address getauxval() gave. */
int kp_elf_open_vdso(struct kp_elf_reader *reader, uintptr_t address);

/* Whether it is built for the machine that this code runs on. */
bool kp_elf_is_native(const struct kp_elf_reader *reader);

void kp_elf_close(struct kp_elf_reader *reader);

bool kp_elf_copy(const struct kp_elf_reader *reader, void *to, uint64_t offset, uint64_t size);

/* Replaces what `part` held. A NUL follows its bytes. */
bool kp_elf_read_part(const struct kp_elf_reader *reader, struct kp_buffer *part, uint64_t offset,
		      uint64_t size);

const Elf64_Phdr *kp_elf_segment(const struct kp_elf_reader *reader, size_t index);

/* Returns the first such segment, or nullptr. */
const Elf64_Phdr *kp_elf_segment_of_type(const struct kp_elf_reader *reader, uint32_t type);

/* For these two, a section that does not exist is all zeros. */
const Elf64_Shdr *kp_elf_get_section(const struct kp_elf_reader *reader, size_t index);
const Elf64_Shdr *kp_elf_find_section_by_type(const struct kp_elf_reader *reader, uint32_t type);

const char *kp_elf_get_section_name(const struct kp_elf_reader *reader, const Elf64_Shdr *section);

/* Returns nullptr if there is no such section, or the file lacks its contents. */
const Elf64_Shdr *kp_elf_find_section(const struct kp_elf_reader *reader, const char *name);

/* Returns the section of code that holds the address, or nullptr. */
const Elf64_Shdr *kp_elf_find_code_section(const struct kp_elf_reader *reader, uint64_t address);

/* The string table of a table of symbols. No name in it is over the limit. */
bool kp_elf_read_names(const struct kp_elf_reader *reader, const Elf64_Shdr *symbols,
		       struct kp_buffer *names);

/*
 * Reads a symbol table in batches, since faulting in memory for all of it costs more than the extra
 * system calls. Start with `table` set and the rest zero, and release `batch` afterwards.
 */
struct kp_symbol_iterator {
	const Elf64_Shdr *table;
	const Elf64_Shdr *index_table; /* its SHT_SYMTAB_SHNDX section, or nullptr */
	const Elf64_Sym *at;           /* st_name may lie outside the string table */
	size_t count;
	uint64_t first_index; /* how many symbols came before `at` */
	bool has_failed;
	struct kp_buffer batch;
};

bool kp_elf_next_symbols(const struct kp_elf_reader *reader, struct kp_symbol_iterator *iterator);

/* The end of a symbol in `iterator->at`, or of its section if unsized; 0 if it is not code. */
uint64_t kp_elf_get_code_end(const struct kp_elf_reader *reader,
			     const struct kp_symbol_iterator *iterator, const Elf64_Sym *symbol);
