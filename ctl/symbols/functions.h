/* Builds symbol tables in which each address belongs to at most one function. */
#pragma once

#include "gmon/model/profile.h"
#include "lib/elf/symbols.h"

/* Adds `symbol` as a function, named by a copy of the first `length` bytes of `name`. */
void kp_add_function_symbol(struct kp_symbol_table *table, struct kp_elf_symbol symbol,
			    const char *name, size_t length);
/*
 * Call after the last add. Sorts and indexes the table, keeps the preferred alias of each address,
 * drops nested symbols and non-functions, and ends each symbol at or before the next.
 */
void kp_finish_function_symbols(struct kp_symbol_table *table);

/* The result's `object` is not set. */
static inline struct kp_function kp_symbol_to_function(const struct kp_elf_symbol *symbol)
{
	return (struct kp_function){ .start = symbol->address,
				     .end = symbol->end,
				     .name = symbol->name };
}
