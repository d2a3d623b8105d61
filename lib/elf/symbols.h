/* The symbol table of code, for the gmon.out writer, the trace printer and the symbolizer. */
#pragma once

#include "include/segment.h"
#include "lib/base/string_set.h"
#include "lib/elf/reader.h"

struct kp_elf_symbol {
	uint64_t address;
	uint64_t end; /* for a symbol without a size, that of its section */
	const char *name;
	uint32_t scope;           /* numbers the source file of a local symbol; 0 for the others */
	bool is_visible_to_gprof; /* false for most compiler clones */
	bool is_function;         /* false for data and markers in a code section */
	bool is_unsized;          /* `end` is only an upper bound */
	bool is_local;
};

#define KP_ELF_SYMBOL_LAYOUT KP_ROW_LAYOUT(struct kp_elf_symbol, end)

/* All zeros is a file with no symbols. */
struct kp_symbol_table {
	struct kp_object_identity identity;
	uint32_t pointer_size;
	uint32_t machine;
	bool is_stripped;                       /* `symbols` are only the dynamic ones */
	bool is_instrumented;                   /* built with -pg */
	KP_TABLE(struct kp_elf_symbol) symbols; /* by address */
	struct kp_buffer names;                 /* the ELF string table */
	struct kp_string_set copied_names;      /* of symbols from any other source */

	/* Optional index over equal address ranges, which shortens the binary search. */
	uint32_t *bucket_starts; /* the first symbol of each bucket, then symbols.count */
	uint32_t bucket_count;
	unsigned bucket_shift;
};

/*
 * Reads a little-endian ELF file of either class, trusting none of it. Fails with -ESTALE if it is
 * not the `expected` build, which may be nullptr, and with -ENOEXEC if it is not such a file. A
 * failure leaves nothing to release.
 */
int kp_symbol_table_load(struct kp_symbol_table *elf, const char *path,
			 const struct kp_object_identity *expected);
/* Fills the empty `elf` from the SHT_SYMTAB or SHT_DYNSYM `section`, in file order. */
[[nodiscard]] bool kp_elf_read_symbols(struct kp_symbol_table *elf,
				       const struct kp_elf_reader *reader,
				       const Elf64_Shdr *section);
/* Indexes the sorted symbols, which must not change afterwards. */
void kp_symbol_table_build_index(struct kp_symbol_table *elf);
void kp_symbol_table_release(struct kp_symbol_table *elf);

/* Whether `name` is a marker for disassemblers, such as aarch64's $x, or an assembler label. */
static inline bool kp_is_marker(const char *name)
{
	return name[0] == '$' || name[0] == '.';
}

/* The symbol that holds `address`, or nullptr. Of aliases it prefers one that gprof sees. */
const struct kp_elf_symbol *kp_symbol_table_find_by_address(const struct kp_symbol_table *elf,
							    uint64_t address);

/* How many symbols start at or before `address`. */
uint32_t kp_symbol_table_upper_bound(const struct kp_symbol_table *elf, uint64_t address);

/* The first symbol of that name, or nullptr. Takes time linear in their number. */
const struct kp_elf_symbol *kp_symbol_table_find_by_name(const struct kp_symbol_table *elf,
							 const char *name);
