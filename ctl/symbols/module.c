#include "ctl/symbols/module.h"

#include <stdlib.h>
#include <string.h>

#include "ctl/symbols/elf.h"

/* Such as a collector's [runnable]: it has no file, and its path is its name. */
static bool is_pseudo_object(const struct kp_module *module)
{
	return module->object->identity.kind == KP_OBJECT_LIBRARY && module->object->path[0] == '[';
}

static bool has_dwarf(const struct kp_binary *file)
{
	return file && kp_elf_find_section(&file->elf, ".debug_info");
}

static struct kp_binary *get_object_file(struct kp_module *module)
{
	if (!module->object_file.is_searched && !kp_is_kernel_object(module->object) &&
	    !is_pseudo_object(module))
		module->object_file =
			(struct kp_lazy_file){ true,
					       kp_open_object(module->object, module->processes) };
	return module->object_file.file;
}

/*
 * Finding it by build ID avoids opening the object file. A kernel module's file is relocatable, so
 * its addresses differ from the sampled ones.
 */
static struct kp_binary *get_debug_file(struct kp_module *module)
{
	if (module->debug_file.is_searched || module->object->identity.kind == KP_OBJECT_MODULE)
		return module->debug_file.file;
	module->debug_file = (struct kp_lazy_file){ true, kp_open_debug_file(module->object) };
	if (!module->debug_file.file && get_object_file(module) &&
	    !has_dwarf(get_object_file(module)))
		module->debug_file.file =
			kp_follow_debug_link(module->object, get_object_file(module));
	return module->debug_file.file;
}

static bool begin_first_read(struct kp_lazy_symbols *lazy)
{
	const bool was_read = lazy->is_read;

	lazy->is_read = true;
	return !was_read;
}

const struct kp_symbol_table *kp_module_get_symbols(struct kp_module *module)
{
	struct kp_symbol_table *table = &module->functions.table;

	if (!begin_first_read(&module->functions))
		return table;
	if (kp_is_kernel_object(module->object))
		kp_read_kernel_functions(module->kallsyms, module->object, table);
	if (table->symbols.count == 0 && get_debug_file(module))
		kp_read_functions(get_debug_file(module), table);
	if (table->symbols.count == 0 && get_object_file(module))
		kp_read_functions(get_object_file(module), table);
	module->is_found =
		table->symbols.count != 0 || get_object_file(module) || is_pseudo_object(module);
	return table;
}

static const struct kp_symbol_table *get_plt_stubs(struct kp_module *module)
{
	if (begin_first_read(&module->stubs) && get_object_file(module))
		kp_read_plt_stubs(get_object_file(module), kp_module_get_symbols(module),
				  &module->stubs.table);
	return &module->stubs.table;
}

static const struct kp_symbol_table *get_fde_ranges(struct kp_module *module)
{
	if (begin_first_read(&module->frames) && get_object_file(module))
		kp_read_fde_ranges(get_object_file(module), kp_module_get_symbols(module),
				   &module->frames.table);
	return &module->frames.table;
}

bool kp_module_has_debug_file(struct kp_module *module)
{
	return get_debug_file(module);
}

bool kp_module_is_found(struct kp_module *module)
{
	kp_module_get_symbols(module);
	return module->is_found;
}

static bool find_function(const struct kp_symbol_table *table, uint64_t address,
			  struct kp_function *function)
{
	const struct kp_elf_symbol *symbol = kp_symbol_table_find_by_address(table, address);

	if (symbol)
		*function = kp_symbol_to_function(symbol);
	return symbol;
}

/* A symbol without a size does not extend over a later function whose own symbol was stripped. */
static const struct kp_elf_symbol *find_covering_symbol(struct kp_module *module, uint64_t address)
{
	const struct kp_elf_symbol *symbol =
		kp_symbol_table_find_by_address(kp_module_get_symbols(module), address);

	if (!symbol || !symbol->is_unsized)
		return symbol;

	const struct kp_elf_symbol *frame =
		kp_symbol_table_find_by_address(get_fde_ranges(module), address);

	return !frame || frame->address <= symbol->address ? symbol : nullptr;
}

kp_id kp_module_find_symbol(struct kp_module *module, uint64_t address)
{
	const struct kp_elf_symbol *symbol = find_covering_symbol(module, address);

	return symbol ? (kp_id)(symbol - kp_module_get_symbols(module)->symbols.at) : KP_NONE;
}

/* Naming PLT stubs reads every relocation, so it is deferred until an address falls in a PLT. */
static bool may_be_stub(struct kp_module *module, uint64_t address)
{
	if (module->stubs.is_read)
		return true;

	const struct kp_binary *file = get_object_file(module);
	const Elf64_Shdr *section = file ? kp_elf_find_code_section(&file->elf, address) : nullptr;

	return section &&
	       strncmp(kp_elf_get_section_name(&file->elf, section), ".plt", strlen(".plt")) == 0;
}

struct kp_function kp_module_find_unnamed_code(struct kp_module *module, uint64_t address)
{
	struct kp_function function = { .name = "" };

	if (!may_be_stub(module, address) ||
	    !find_function(get_plt_stubs(module), address, &function))
		find_function(get_fde_ranges(module), address, &function);
	return function;
}

static const char *get_entry_name(void *context, uint64_t address)
{
	struct kp_module *module = context;
	struct kp_function function = { .name = "" };

	if (!find_function(kp_module_get_symbols(module), address, &function) &&
	    may_be_stub(module, address))
		find_function(get_plt_stubs(module), address, &function);
	return function.start == address ? function.name : "";
}

bool kp_module_is_instrumented(struct kp_module *module, const struct kp_function *function)
{
	const struct kp_binary *file = get_object_file(module);

	if (!file)
		return false;
	if (!module->has_slots) {
		module->mcount_slots = kp_find_mcount_slots(file);
		module->has_slots = true;
	}
	return kp_calls_mcount(file, &module->mcount_slots, function->start, function->end,
			       get_entry_name, module);
}

bfd *kp_module_get_dwarf(struct kp_module *module)
{
	struct kp_binary *file = has_dwarf(get_object_file(module)) ? get_object_file(module)
								    : get_debug_file(module);

	return has_dwarf(file) ? kp_binary_get_bfd(file) : nullptr;
}

void kp_module_close(struct kp_module *module)
{
	kp_binary_close(module->object_file.file);
	kp_binary_close(module->debug_file.file);
	module->object_file = module->debug_file = (struct kp_lazy_file){};
}

void kp_module_release(struct kp_module *module)
{
	kp_symbol_table_release(&module->functions.table);
	kp_symbol_table_release(&module->stubs.table);
	kp_symbol_table_release(&module->frames.table);
	free(module->mcount_slots.at);
}
