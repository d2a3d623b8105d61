#include "ctl/symbols/prologue.h"

#include <stdlib.h>
#include <string.h>

#include "ctl/base/memory.h"

#define MAX_PROLOGUE_BYTES 256
#define MAX_MCOUNT_REFERENCES 16
#define RELOCATIONS_PER_READ 256

static bool is_mcount_name(const char *name)
{
	static const char *const entries[] = { "mcount", "_mcount", "__fentry__" };

	for (size_t i = 0; i < KP_COUNT_OF(entries); i++) {
		if (name[0] != entries[i][0])
			continue;

		const size_t length = strlen(entries[i]);

		if (strncmp(name, entries[i], length) == 0 &&
		    (!name[length] || name[length] == '@'))
			return true;
	}
	return false;
}

/* Returns, for the caller to free, the indexes of the dynamic symbols that stand for mcount. */
static uint64_t *find_imports(const struct kp_elf_reader *elf, size_t *count)
{
	struct kp_symbol_iterator iterator = { .table = kp_elf_find_section_by_type(elf,
										    SHT_DYNSYM) };
	struct kp_buffer names = { 0 };
	const bool has_names = kp_elf_read_names(elf, iterator.table, &names);
	uint64_t *indexes = nullptr;

	while (has_names && *count < MAX_MCOUNT_REFERENCES && kp_elf_next_symbols(elf, &iterator))
		for (size_t i = 0; i < iterator.count; i++)
			if (is_mcount_name((const char *)names.bytes +
					   KP_MIN(iterator.at[i].st_name, names.size)))
				*KP_APPEND(indexes, *count) = iterator.first_index + i;
	kp_buffer_release(&iterator.batch);
	kp_buffer_release(&names);
	return indexes;
}

static bool contains_number(const uint64_t *numbers, size_t count, uint64_t number)
{
	for (size_t i = 0; i < count; i++)
		if (numbers[i] == number)
			return true;
	return false;
}

/* Only x86-64 calls it through the GOT. */
struct kp_mcount_slots kp_find_mcount_slots(const struct kp_binary *file)
{
	const Elf64_Shdr *table = kp_elf_find_section(&file->elf, ".rela.dyn");
	struct kp_mcount_slots slots = { 0 };
	Elf64_Rela batch[RELOCATIONS_PER_READ];
	size_t import_count = 0;

	if (!table || file->elf.header.e_machine != EM_X86_64 || !file->elf.is_64_bit ||
	    table->sh_size > file->elf.max_read_size)
		return slots;

	uint64_t *imports = find_imports(&file->elf, &import_count);

	for (uint64_t at = 0; import_count != 0 && at < table->sh_size; at += sizeof(batch)) {
		const size_t size = KP_MIN(table->sh_size - at, sizeof(batch));

		if (!kp_elf_copy(&file->elf, batch, table->sh_offset + at, size))
			break;
		for (size_t i = 0;
		     i < size / sizeof(batch[0]) && slots.count < MAX_MCOUNT_REFERENCES; i++)
			if (ELF64_R_TYPE(batch[i].r_info) == R_X86_64_GLOB_DAT &&
			    contains_number(imports, import_count, ELF64_R_SYM(batch[i].r_info)))
				*KP_APPEND(slots.at, slots.count) = batch[i].r_offset;
	}
	free(imports);
	return slots;
}

/*
 * The target of the call instruction whose last four bytes are at code[at], or 0 if it is not a
 * call.
 */
static uint64_t decode_call_target(const struct kp_binary *file, const uint8_t *code,
				   uint64_t start, size_t at)
{
	uint32_t word;

	memcpy(&word, code + at, sizeof(word));
	if (file->elf.header.e_machine == EM_AARCH64) {
		const bool is_bl = at % 4 == 0 && word >> 26 == 0x25;

		return is_bl ? start + at + (uint64_t)(int64_t)((int32_t)(word << 6) >> 4) : 0;
	}

	/* e8 is a direct call, and ff 15 one through the GOT. */
	const bool is_call = at > 0 && (code[at - 1] == 0xe8 || code[at - 1] == 0x15);

	return is_call ? start + at + 4 + (uint64_t)(int64_t)(int32_t)word : 0;
}

bool kp_calls_mcount(const struct kp_binary *file, const struct kp_mcount_slots *slots,
		     uint64_t start, uint64_t end, kp_entry_name_function *get_name, void *context)
{
	const Elf64_Shdr *section = kp_elf_find_code_section(&file->elf, start);
	const size_t size = KP_MIN(end - start, MAX_PROLOGUE_BYTES);
	uint8_t code[MAX_PROLOGUE_BYTES];

	if (!section || section->sh_type == SHT_NOBITS ||
	    !kp_elf_copy(&file->elf, code, section->sh_offset + start - section->sh_addr, size))
		return false;
	for (size_t at = 0; at + 4 <= size; at++) {
		const uint64_t target = decode_call_target(file, code, start, at);

		if (target != 0 && (contains_number(slots->at, slots->count, target) ||
				    is_mcount_name(get_name(context, target))))
			return true;
	}
	return false;
}
