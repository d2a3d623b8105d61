/*
 * gprof attributes an address to the last preceding symbol that it keeps, whatever that symbol's
 * size. So each location is moved to an address that gives the right function, or no function.
 */
#include "gmon/format/gmon_out.h"

#include <elf.h>

#include "gmon/format/gmon_file.h"
#include "gmon/format/gmon_format.h"
#include "lib/base/allocator.h"
#include "lib/base/atomic_file.h"
#include "lib/base/error.h"
#include "lib/elf/clones.h"

struct layout {
	const struct kp_profile *profile;
	kp_id object;
	struct kp_symbol_table elf;
	bool has_all_symbols; /* if not, an address outside them is left where it is */
	struct kp_clones clones;
	uint64_t outside_weight;
	uint64_t outside_caller;
	size_t bytes; /* of the arrays below, which are one block */
	/* For each location. */
	uint64_t *weight_address;
	uint64_t *caller_address;
	uint64_t *callee_address;
	const struct kp_elf_symbol **parent;
	bool *is_part;
	/* For each arc, and each process. */
	bool *skips_arc;
	bool *includes_process;
};

/* A call site, and a function that it called through the main entry point. */
struct call_entry {
	uint64_t callee_address;
	kp_id process;
	kp_id site;
};

#define CALL_ENTRY_LAYOUT \
	((struct kp_row_layout){ sizeof(struct call_entry), sizeof(struct call_entry) })

/* The profile's saved names replace a missing file, or a kernel's. Their binding is unknown. */
static void use_saved_symbols(struct layout *layout)
{
	const struct kp_profile *profile = layout->profile;
	struct kp_table *symbols = &layout->elf.symbols.rows;

	kp_table_release(symbols, KP_ELF_SYMBOL_LAYOUT);
	for (kp_id id = 0; id < profile->functions.count; id++) {
		const struct kp_function *function = &profile->functions.at[id];
		const struct kp_elf_symbol symbol = { .address = function->start,
						      .end = function->end,
						      .name = function->name,
						      .is_visible_to_gprof =
							      !strpbrk(function->name, ".$@") };

		if (function->object == layout->object)
			kp_table_append(symbols, KP_ELF_SYMBOL_LAYOUT, &symbol);
	}
	if (!kp_table_sort(symbols, KP_ELF_SYMBOL_LAYOUT))
		kp_table_release(symbols, KP_ELF_SYMBOL_LAYOUT);
}

static void find_symbols(struct layout *layout, const char *elf_path)
{
	const struct kp_object *object = &layout->profile->objects.at[layout->object];
	const bool is_loaded =
		(elf_path &&
		 kp_symbol_table_load(&layout->elf, elf_path, &object->identity) == 0) ||
		(object->path[0] != '[' &&
		 kp_symbol_table_load(&layout->elf, object->path, &object->identity) == 0);

	layout->has_all_symbols = is_loaded && !layout->elf.is_stripped;
	if (!layout->has_all_symbols)
		use_saved_symbols(layout);
	layout->clones.elf = &layout->elf;
}

uint64_t kp_gmon_get_outside_caller(const struct kp_symbol_table *elf)
{
	const struct kp_elf_symbol *symbol = kp_symbol_table_find_by_name(elf, "_init");

	if (!symbol)
		symbol = kp_symbol_table_find_by_name(elf, "_start");
	return symbol ? symbol->address : elf->identity.text_start;
}

/* Just past etext, which gives it a row of that name; or else where no symbol is. */
static uint64_t select_outside_weight_address(const struct layout *layout)
{
	const struct kp_object_identity *identity =
		&layout->profile->objects.at[layout->object].identity;
	const struct kp_elf_symbol *etext = kp_symbol_table_find_by_name(&layout->elf, "etext");

	if (etext &&
	    kp_symbol_table_upper_bound(&layout->elf, etext->address + 3) ==
		    kp_symbol_table_upper_bound(&layout->elf, etext->address) &&
	    !kp_symbol_table_find_by_address(&layout->elf, etext->address))
		return etext->address + 1;
	return identity->text_start > 1 || layout->object < KP_PSEUDO_OBJECTS
		       ? 0
		       : identity->text_end + (1U << 30);
}

/* A function that starts at an odd address owns the whole bin, with the byte before it. */
static uint64_t select_bin_address(const struct layout *layout, const struct kp_elf_symbol *symbol,
				   uint64_t address)
{
	const struct kp_symbol_table *elf = &layout->elf;

	if (address % 2 == 1 || kp_symbol_table_upper_bound(elf, address + 1) ==
					kp_symbol_table_upper_bound(elf, address))
		return address;
	return address > symbol->address ? address - 2 : layout->outside_weight;
}

static void map_location(struct layout *layout, kp_id id)
{
	const struct kp_profile_location *location = &layout->profile->locations.at[id];
	const bool is_inside =
		location->object == layout->object && location->object >= KP_PSEUDO_OBJECTS;
	const struct kp_elf_symbol *symbol =
		is_inside ? kp_symbol_table_find_by_address(&layout->elf, location->address)
			  : nullptr;
	const struct kp_elf_symbol *parent =
		symbol ? kp_clone_parent(&layout->clones, symbol) : nullptr;

	if (parent) {
		const enum kp_clone_kind kind = kp_get_clone_kind(symbol->name);
		const uint64_t address = parent == symbol ? location->address : parent->address;

		layout->weight_address[id] = select_bin_address(layout, parent, address);
		layout->caller_address[id] = address;
		layout->callee_address[id] = kind == KP_CLONE_FRAGMENT ? 0 : parent->address;
		layout->parent[id] = parent;
		layout->is_part[id] = kind == KP_CLONE_PART;
	} else if (is_inside && !symbol && !layout->has_all_symbols) {
		layout->weight_address[id] = layout->caller_address[id] = location->address;
		layout->callee_address[id] = location->address;
	} else {
		layout->weight_address[id] = layout->outside_weight;
		layout->caller_address[id] = layout->outside_caller;
	}
}

static struct call_entry make_call_entry(const struct layout *layout, const struct kp_arc *arc)
{
	return (struct call_entry){ layout->callee_address[arc->callee], arc->process,
				    arc->caller };
}

/*
 * f.part.0 counts its own entries. One is a call to f only where f's prologue was inlined: not when
 * f calls it, nor when f jumps to it, which looks like a second call from f's own call site.
 */
static bool skip_double_counts(struct layout *layout)
{
	const struct kp_profile *profile = layout->profile;
	struct kp_table call_entries = { 0 };
	bool has_memory = true;

	if (!memchr(layout->is_part, true, profile->locations.count))
		return true;
	for (kp_id id = 0; id < profile->arcs.count && has_memory; id++) {
		const struct call_entry call_entry = make_call_entry(layout, &profile->arcs.at[id]);

		if (!layout->is_part[profile->arcs.at[id].callee])
			has_memory = kp_table_append(&call_entries, CALL_ENTRY_LAYOUT,
						     &call_entry) != KP_NONE;
	}
	for (kp_id id = 0; id < profile->arcs.count; id++) {
		const struct kp_arc *arc = &profile->arcs.at[id];
		const struct call_entry call_entry = make_call_entry(layout, arc);

		layout->skips_arc[id] =
			layout->is_part[arc->callee] &&
			((layout->parent[arc->caller] == layout->parent[arc->callee] &&
			  !layout->is_part[arc->caller]) ||
			 kp_table_find(&call_entries, CALL_ENTRY_LAYOUT, &call_entry) != KP_NONE);
	}
	kp_table_release(&call_entries, CALL_ENTRY_LAYOUT);
	return has_memory;
}

static bool allocate_arrays(struct layout *layout)
{
	const struct kp_profile *profile = layout->profile;
	const size_t location_count = profile->locations.count;

	layout->bytes = location_count * (4 * sizeof(uint64_t) + sizeof(bool)) +
			profile->arcs.count + profile->processes.count;
	layout->weight_address = kp_memory_allocate(layout->bytes);
	if (!layout->weight_address)
		return false;
	layout->caller_address = layout->weight_address + location_count;
	layout->callee_address = layout->caller_address + location_count;
	layout->parent = (const struct kp_elf_symbol **)(layout->callee_address + location_count);
	layout->is_part = (bool *)(layout->parent + location_count);
	layout->skips_arc = layout->is_part + location_count;
	layout->includes_process = layout->skips_arc + profile->arcs.count;
	return true;
}

/* A library's profile includes every process. */
static void choose_processes(struct layout *layout)
{
	const struct kp_profile *profile = layout->profile;
	bool was_run = false;

	for (kp_id id = 0; id < profile->processes.count; id++)
		was_run |= profile->processes.at[id].executable == layout->object;
	for (kp_id id = 0; id < profile->processes.count; id++)
		layout->includes_process[id] =
			!was_run || profile->processes.at[id].executable == layout->object;
}

static uint32_t get_pointer_size(const struct layout *layout)
{
	const struct kp_profile *profile = layout->profile;
	const uint32_t machine = profile->processes.count ? profile->processes.at[0].machine : 0;

	if (layout->elf.pointer_size)
		return layout->elf.pointer_size;
	return machine == EM_386 || machine == EM_ARM ? 4 : 8;
}

static void fill_file(struct kp_gmon_file *file, struct layout *layout, kp_id metric)
{
	const struct kp_gmon_mapping mapping = { .weight_address = layout->weight_address,
						 .caller_address = layout->caller_address,
						 .callee_address = layout->callee_address,
						 .includes_process = layout->includes_process,
						 .skips_arc = layout->skips_arc,
						 .omits_sampled_arcs =
							 layout->elf.is_instrumented };

	layout->outside_weight = select_outside_weight_address(layout);
	layout->outside_caller =
		layout->has_all_symbols
			? kp_gmon_get_outside_caller(&layout->elf)
			: layout->profile->objects.at[layout->object].identity.text_start;
	for (kp_id id = 0; id < layout->profile->locations.count; id++)
		map_location(layout, id);
	choose_processes(layout);
	file->out_of_memory = !skip_double_counts(layout);
	file->executable = &layout->profile->objects.at[layout->object].identity;
	file->pointer_size = get_pointer_size(layout);
	kp_gmon_file_add_profile(file, layout->profile, metric, &mapping);
}

int kp_gmon_encode(const struct kp_profile *profile, const struct kp_gmon_options *options,
		   struct kp_buffer *file, const char **error_message)
{
	const struct kp_gmon_options effective = options ? *options : KP_GMON_DEFAULTS;
	const kp_id metric = effective.metric != KP_NONE ? effective.metric
							 : kp_profile_get_main_metric(profile);
	struct layout layout = { .profile = profile, .object = effective.object };
	struct kp_gmon_file records = { 0 };

	if (profile->out_of_memory || !allocate_arrays(&layout))
		return kp_return_errno(error_message, ENOMEM);
	if (layout.object == KP_NONE)
		layout.object = kp_profile_get_main_object(profile);
	find_symbols(&layout, effective.elf_path);
	fill_file(&records, &layout, metric);
	kp_clones_release(&layout.clones);
	kp_symbol_table_release(&layout.elf);
	kp_memory_free(layout.weight_address, layout.bytes);

	const int result = kp_gmon_file_encode(
		&records, metric == KP_NONE ? nullptr : &profile->metrics.at[metric], file,
		error_message);

	kp_gmon_file_release(&records);
	return result;
}

int kp_gmon_write(const struct kp_profile *profile, const struct kp_gmon_options *options,
		  const char *path, const char **error_message)
{
	struct kp_buffer file = { 0 };
	int result = kp_gmon_encode(profile, options, &file, error_message);

	if (result == 0)
		result = kp_write_file(path, file.bytes, file.size,
				       kp_profile_has_kernel_addresses(profile), error_message);
	kp_buffer_release(&file);
	return result;
}
