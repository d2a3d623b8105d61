#include "ctl/symbols/functions.h"

#include <string.h>

#include "ctl/base/memory.h"

void kp_add_function_symbol(struct kp_symbol_table *table, struct kp_elf_symbol symbol,
			    const char *name, size_t length)
{
	const kp_id id = kp_string_set_add(&table->copied_names, name, length);

	symbol.name = id == KP_NONE ? nullptr : table->copied_names.index.at[id].text;
	symbol.is_function = true;
	if (!symbol.name ||
	    kp_table_append(&table->symbols.rows, KP_ELF_SYMBOL_LAYOUT, &symbol) == KP_NONE)
		kp_check_alloc(nullptr);
}

/* Lower is preferred. glibc's __GI_ aliases are for its internal calls, and rank last. */
static size_t rank_name(const char *name)
{
	return strncmp(name, "__GI_", strlen("__GI_")) == 0 ? SIZE_MAX : strspn(name, "_");
}

/* Prefers malloc to __libc_malloc, free to cfree, and any function to a label such as _stext. */
static bool is_better_alias(const struct kp_elf_symbol *a, const struct kp_elf_symbol *b)
{
	if (a->is_unsized != b->is_unsized)
		return b->is_unsized;
	if (a->is_local != b->is_local)
		return b->is_local;
	if (rank_name(a->name) != rank_name(b->name))
		return rank_name(a->name) < rank_name(b->name);
	const size_t a_length = strlen(a->name), b_length = strlen(b->name);

	return a_length != b_length ? a_length < b_length : strcmp(a->name, b->name) < 0;
}

static bool is_nested(const struct kp_elf_symbol *inner, const struct kp_elf_symbol *outer)
{
	return !outer->is_unsized && inner->address < outer->end &&
	       (inner->is_unsized || inner->end <= outer->end);
}

void kp_finish_function_symbols(struct kp_symbol_table *table)
{
	uint32_t count = 0;

	if (!kp_table_sort(&table->symbols.rows, KP_ELF_SYMBOL_LAYOUT))
		kp_check_alloc(nullptr);
	for (kp_id id = 0; id < table->symbols.count; id++) {
		const struct kp_elf_symbol *next = &table->symbols.at[id];
		struct kp_elf_symbol *last = count ? &table->symbols.at[count - 1] : nullptr;

		if (!next->is_function || next->address >= next->end)
			continue;
		if (!last) {
			table->symbols.at[count++] = *next;
		} else if (next->address == last->address) {
			if (is_better_alias(next, last))
				*last = *next;
		} else if (!is_nested(next, last)) {
			last->end = KP_MIN(last->end, next->address);
			table->symbols.at[count++] = *next;
		}
	}
	table->symbols.count = count;
	kp_symbol_table_build_index(table);
}
