/* Reads code ranges from an ELF file. Each function fills and finishes the empty `table`. */
#pragma once

#include "ctl/symbols/binary.h"
#include "ctl/symbols/functions.h"

/* From .symtab, or from .dynsym if that is larger. */
void kp_read_functions(const struct kp_binary *file, struct kp_symbol_table *table);

/* PLT stubs, as "name@plt". `functions` names those that resolve to the file's own ifuncs. */
void kp_read_plt_stubs(struct kp_binary *file, const struct kp_symbol_table *functions,
		       struct kp_symbol_table *table);

/*
 * The bounds of functions from .eh_frame, which survives stripping, except those that have a sized
 * symbol in `functions`. Their names are empty.
 */
void kp_read_fde_ranges(const struct kp_binary *file, const struct kp_symbol_table *functions,
			struct kp_symbol_table *table);
