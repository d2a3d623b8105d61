/*
 * The symbols of one build of one object. Files are opened and tables are read on demand. The
 * tables outlive kp_module_close(), so thousands of modules hold no descriptor.
 */
#pragma once

#include "ctl/symbols/functions.h"
#include "ctl/symbols/kallsyms.h"
#include "ctl/symbols/locate.h"
#include "ctl/symbols/prologue.h"

struct kp_lazy_file {
	bool is_searched;
	struct kp_binary *file;
};

struct kp_lazy_symbols {
	bool is_read;
	struct kp_symbol_table table;
};

/* All zeros is a new module. */
struct kp_module {
	/* The caller sets these three before each use. */
	const struct kp_object *object;
	struct kp_running_processes *processes;
	struct kp_kallsyms *kallsyms;

	struct kp_lazy_file object_file, debug_file;
	struct kp_lazy_symbols functions, stubs, frames;
	bool is_found;
	bool has_slots;
	struct kp_mcount_slots mcount_slots;
};

bool kp_module_has_debug_file(struct kp_module *module);

/* Whether a source of symbols was found. */
bool kp_module_is_found(struct kp_module *module);

const struct kp_symbol_table *kp_module_get_symbols(struct kp_module *module);

/* The index in kp_module_get_symbols() of the symbol that contains `address`, or KP_NONE. */
kp_id kp_module_find_symbol(struct kp_module *module, uint64_t address);

/*
 * The PLT stub or FDE range that contains `address`, which has no symbol. An FDE range has the name
 * "". The bounds are 0 if neither is found.
 */
struct kp_function kp_module_find_unnamed_code(struct kp_module *module, uint64_t address);

bool kp_module_is_instrumented(struct kp_module *module, const struct kp_function *function);

/* Returns the file that has its DWARF, or nullptr. */
bfd *kp_module_get_dwarf(struct kp_module *module);

void kp_module_close(struct kp_module *module);
void kp_module_release(struct kp_module *module);
