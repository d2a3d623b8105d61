#include "ctl/symbols/symbols.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "ctl/base/log.h"
#include "ctl/base/memory.h"
#include "ctl/symbols/import.h"
#include "ctl/symbols/line_table.h"
#include "ctl/symbols/lines.h"
#include "ctl/symbols/module.h"
#include "ctl/symbols/owner.h"
#include "gmon/format/kprof.h"
#include "gmon/model/schema.h"

/*
 * libbfd reads DWARF at some tens of megabytes a second. Lines that were not requested may take a
 * few milliseconds, and about 0.5% of the CPU time that was profiled.
 */
#define BASE_DWARF_BUDGET_BYTES (128U << 10)
#define CPU_NS_PER_DWARF_BYTE 8000

#define PREFETCH_DISTANCE 4U

struct kp_symbolizer {
	struct kp_string_set keys; /* of objects; a key's ID indexes `modules` */
	struct kp_module *modules;
	size_t module_count;
	struct kp_kallsyms kallsyms;
};

enum location_use {
	LOCATION_SAMPLED = 1,
	LOCATION_CALLED = 2,
};

/* The objects of one owner, in one call of kp_symbolize(). */
struct job {
	struct kp_profile *profile;
	struct kp_symbolizer *symbolizer; /* or nullptr */
	bool *is_selected;                /* by object: it is of the owner being processed */
	enum kp_symbol_detail detail;
	uint64_t dwarf_budget;
	kp_id *first_location; /* by object */
	kp_id *next_location;  /* in the same object */
	kp_id *symbols;        /* by location, in its object's module */
	uint8_t *uses;         /* by location: enum location_use */
};

struct kp_symbolizer *kp_symbolizer_create(void)
{
	return kp_xcalloc(1, sizeof(struct kp_symbolizer));
}

void kp_symbolizer_destroy(struct kp_symbolizer *symbolizer)
{
	if (!symbolizer)
		return;
	for (size_t i = 0; i < symbolizer->module_count; i++)
		kp_module_release(&symbolizer->modules[i]);
	free(symbolizer->modules);
	kp_string_set_release(&symbolizer->keys);
	kp_kallsyms_release(&symbolizer->kallsyms);
	free(symbolizer);
}

/* The result is valid until the next call. */
static struct kp_module *get_cached_module(struct kp_symbolizer *symbolizer, const char *key)
{
	const kp_id id = kp_string_set_add(&symbolizer->keys, key, strlen(key));

	if (id == symbolizer->module_count)
		*KP_APPEND(symbolizer->modules, symbolizer->module_count) = (struct kp_module){};
	return kp_check_alloc(id == KP_NONE ? nullptr : &symbolizer->modules[id]);
}

static void init_job(struct job *job)
{
	const struct kp_profile *profile = job->profile;

	job->is_selected = kp_xcalloc(profile->objects.count, sizeof(bool));
	job->first_location = kp_xcalloc(profile->objects.count, sizeof(kp_id));
	job->next_location = kp_xcalloc(profile->locations.count, sizeof(kp_id));
	job->symbols = kp_xcalloc(profile->locations.count, sizeof(kp_id));
	job->uses = kp_xcalloc(profile->locations.count, 1);
	memset(job->first_location, 0xff, profile->objects.count * sizeof(kp_id));
	for (kp_id id = profile->locations.count; id-- > 0;) {
		job->next_location[id] = job->first_location[profile->locations.at[id].object];
		job->first_location[profile->locations.at[id].object] = id;
	}
	for (kp_id id = 0; id < profile->bins.count; id++)
		job->uses[profile->bins.at[id].location] |= LOCATION_SAMPLED;
	for (kp_id id = 0; id < profile->arcs.count; id++)
		job->uses[profile->arcs.at[id].callee] |= LOCATION_CALLED;
	job->dwarf_budget = BASE_DWARF_BUDGET_BYTES;
	for (kp_id id = 0; id < profile->processes.count; id++)
		job->dwarf_budget += profile->processes.at[id].cpu_ns /
				     KP_MAX(profile->processes.at[id].instances, 1) /
				     CPU_NS_PER_DWARF_BYTE;
}

static bool is_unnamed(const struct kp_profile *profile, const struct kp_profile_location *location)
{
	return location->function == KP_NONE ||
	       profile->functions.at[location->function].name[0] == '\0';
}

/* Code without a symbol is resolved again if a debug file has been installed since. */
static bool needs_names(const struct job *job, kp_id object, struct kp_module *module)
{
	bool has_unnamed = false;

	for (kp_id id = job->first_location[object]; id != KP_NONE; id = job->next_location[id]) {
		if (job->profile->locations.at[id].function == KP_NONE)
			return true;
		has_unnamed |= is_unnamed(job->profile, &job->profile->locations.at[id]);
	}
	return has_unnamed && kp_module_has_debug_file(module);
}

/*
 * Replaces each nonzero element of `function_of_symbol` with the ID of a function row. Prefetches
 * the names of later symbols.
 */
static void add_symbols(struct kp_profile *profile, kp_id object,
			const struct kp_symbol_table *symbols, kp_id *function_of_symbol,
			bool are_new)
{
	const struct kp_elf_symbol *at = symbols->symbols.at;
	const char *no_file = kp_profile_string(profile, "");

	for (kp_id id = 0; id < symbols->symbols.count; id++) {
		if (function_of_symbol[id] == 0)
			continue;
		if (id + 2 * PREFETCH_DISTANCE < symbols->symbols.count) {
			__builtin_prefetch(at[id + 2 * PREFETCH_DISTANCE].name);
			kp_string_set_prefetch(&profile->strings, at[id + PREFETCH_DISTANCE].name);
		}

		struct kp_function function = kp_symbol_to_function(&at[id]);

		function.object = object;
		function.name = kp_profile_string(profile, function.name);
		function.file = no_file;
		function_of_symbol[id] = are_new ? kp_append_row(profile, KP_FUNCTIONS, &function)
						 : kp_add_row(profile, KP_FUNCTIONS, &function);
	}
}

static void resolve_functions(const struct job *job, kp_id object, struct kp_module *module)
{
	struct kp_profile *profile = job->profile;
	const struct kp_symbol_table *symbols = kp_module_get_symbols(module);
	kp_id *function_of_symbol = kp_xcalloc(symbols->symbols.count, sizeof(kp_id));
	size_t used_count = 0;
	bool had_functions = false;

	for (kp_id id = job->first_location[object]; id != KP_NONE; id = job->next_location[id]) {
		struct kp_profile_location *location = &profile->locations.at[id];
		const bool needs_name = is_unnamed(profile, location);

		had_functions |= location->function != KP_NONE;
		job->symbols[id] =
			needs_name ? kp_module_find_symbol(module, location->address) : KP_NONE;
		if (job->symbols[id] != KP_NONE) {
			used_count += function_of_symbol[job->symbols[id]]++ == 0;
		} else if (needs_name) {
			struct kp_function function =
				kp_module_find_unnamed_code(module, location->address);

			function.object = object;
			location->function = kp_profile_add_function(profile, &function);
		}
	}
	/* Avoids repeated reallocation. Allocation failure is detected when the rows are added. */
	kp_table_reserve(&profile->functions.rows, kp_schemas[KP_FUNCTIONS].layout,
			 profile->functions.count + used_count);
	kp_string_set_reserve(&profile->strings, used_count);
	add_symbols(profile, object, symbols, function_of_symbol, !had_functions);
	for (kp_id id = job->first_location[object]; id != KP_NONE; id = job->next_location[id])
		if (job->symbols[id] != KP_NONE)
			profile->locations.at[id].function = function_of_symbol[job->symbols[id]];
	free(function_of_symbol);
	profile->objects.at[object].flags |= KP_OBJECT_HAS_NAMES;
}

static bool is_counted(const struct job *job, kp_id object)
{
	for (kp_id id = job->first_location[object]; id != KP_NONE; id = job->next_location[id])
		if (job->uses[id] & LOCATION_CALLED)
			return true;
	return job->profile->objects.at[object].flags & KP_OBJECT_INSTRUMENTED;
}

/* A counted call proves instrumentation. Only functions without one need their code scanned. */
static void mark_instrumented(const struct job *job, kp_id object, struct kp_module *module)
{
	struct kp_profile *profile = job->profile;

	if (!is_counted(job, object))
		return;
	for (kp_id id = job->first_location[object]; id != KP_NONE; id = job->next_location[id])
		if (job->uses[id] & LOCATION_CALLED)
			profile->functions.at[profile->locations.at[id].function].flags |=
				KP_FUNCTION_INSTRUMENTED;
	for (kp_id id = job->first_location[object]; id != KP_NONE; id = job->next_location[id]) {
		struct kp_function *function =
			&profile->functions.at[profile->locations.at[id].function];

		if (!(function->flags & KP_FUNCTION_INSTRUMENTED) &&
		    kp_module_is_instrumented(module, function))
			function->flags |= KP_FUNCTION_INSTRUMENTED;
	}
}

/* Only sampled locations need a line of their own, but every function needs its first. */
static bool lacks_line(const struct job *job, kp_id location)
{
	const struct kp_profile_location *row = &job->profile->locations.at[location];

	if (row->function == KP_NONE)
		return false;
	return (job->uses[location] & LOCATION_SAMPLED && row->line == KP_NONE) ||
	       job->profile->functions.at[row->function].line == 0;
}

static bool needs_lines(const struct job *job, kp_id object)
{
	if (job->detail == KP_SYMBOLS_FUNCTIONS)
		return false;
	for (kp_id id = job->first_location[object]; id != KP_NONE; id = job->next_location[id])
		if (lacks_line(job, id))
			return true;
	return false;
}

static bool charge_dwarf_budget(struct job *job, bfd *dwarf)
{
	const uint64_t cost = kp_get_dwarf_size(dwarf);

	if (job->detail == KP_SYMBOLS_LINES)
		return true;
	if (cost > job->dwarf_budget)
		return false;
	job->dwarf_budget -= cost;
	return true;
}

/* A function is defined where its first instruction is, outside anything inlined there. */
static void resolve_definition_line(struct kp_profile *profile, bfd *dwarf,
				    struct kp_function *function)
{
	kp_id line =
		function->line == 0 ? kp_add_lines_at(profile, dwarf, function->start) : KP_NONE;

	for (; line != KP_NONE; line = profile->lines.at[line].inlined_at) {
		function->file = profile->lines.at[line].file;
		function->line = profile->lines.at[line].number;
	}
}

static void add_lines(struct job *job, kp_id object, bfd *dwarf)
{
	struct kp_profile *profile = job->profile;

	if (!dwarf || !charge_dwarf_budget(job, dwarf) || !kp_dwarf_is_readable(dwarf))
		return;
	kp_fix_line_table(dwarf);
	for (kp_id id = job->first_location[object]; id != KP_NONE; id = job->next_location[id]) {
		struct kp_profile_location *location = &profile->locations.at[id];

		if (!lacks_line(job, id))
			continue;
		if (job->uses[id] & LOCATION_SAMPLED)
			location->line = kp_add_lines_at(profile, dwarf, location->address);
		resolve_definition_line(profile, dwarf, &profile->functions.at[location->function]);
	}
	kp_release_line_table(dwarf);
	profile->objects.at[object].flags |= KP_OBJECT_HAS_LINES;
}

static void symbolize_object(struct job *job, kp_id object, struct kp_module *module)
{
	if (needs_names(job, object, module) && kp_module_is_found(module)) {
		resolve_functions(job, object, module);
		if (!job->profile->out_of_memory)
			mark_instrumented(job, object, module);
	}
	if (needs_lines(job, object))
		add_lines(job, object, kp_module_get_dwarf(module));
	kp_module_close(module);
}

static void symbolize_selected(struct job *job, struct kp_running_processes *processes)
{
	struct kp_symbolizer *symbolizer = job->symbolizer;
	const struct kp_profile *profile = job->profile;
	struct kp_kallsyms kallsyms = { 0 };

	for (kp_id id = KP_PSEUDO_OBJECTS; id < profile->objects.count; id++) {
		if (!job->is_selected[id])
			continue;

		const struct kp_object *object = &profile->objects.at[id];

		struct kp_module uncached = { 0 };
		struct kp_module *module =
			symbolizer ? get_cached_module(symbolizer, object->key) : &uncached;

		module->object = object;
		module->processes = processes;
		module->kallsyms = symbolizer ? &symbolizer->kallsyms : &kallsyms;

		symbolize_object(job, id, module);

		kp_module_release(&uncached);
		if (!symbolizer)
			kp_progress("reading symbols", id, profile->objects.count);
	}
	kp_progress_end();
	kp_kallsyms_release(&kallsyms);
}

static bool symbolize_in_worker(void *context, struct kp_running_processes *processes,
				struct kp_buffer *output)
{
	struct job *job = context;
	const char *error_message;

	job->symbolizer = nullptr; /* its cache would end with the worker */
	symbolize_selected(job, processes);
	return kp_kprof_encode(job->profile, output, &error_message) == 0;
}

/* The symbols of kernel code come from /proc/kallsyms, never from the object's path. */
static struct kp_credentials get_symbol_owner(const struct kp_object *object)
{
	return kp_is_kernel_object(object) ? (struct kp_credentials){}
					   : kp_get_object_owner(object);
}

static void symbolize_as_owner(struct job *job, struct kp_credentials owner)
{
	struct kp_running_processes processes = { .profile = job->profile };
	struct kp_buffer output = {};

	if (owner.uid == 0)
		symbolize_selected(job, &processes);
	else if (!kp_run_as_owner(job->profile, owner, symbolize_in_worker, job, &output) ||
		 !kp_import_symbols(job->profile, &output, job->is_selected))
		kp_warn("the worker that reads symbols as UID %u failed, so that user's code has no names",
			owner.uid);
	kp_buffer_release(&output);
	free(processes.pids);
}

int kp_symbolize(struct kp_symbolizer *symbolizer, struct kp_profile *profile,
		 enum kp_symbol_detail detail)
{
	const kp_id object_count = profile->objects.count;
	bool *is_done = kp_xcalloc(object_count, sizeof(bool));

	for (kp_id first = KP_PSEUDO_OBJECTS; first < object_count; first++) {
		if (is_done[first])
			continue;

		const struct kp_credentials owner = get_symbol_owner(&profile->objects.at[first]);
		struct job job = { .profile = profile, .symbolizer = symbolizer, .detail = detail };

		init_job(&job);
		for (kp_id id = first; id < object_count; id++) {
			job.is_selected[id] =
				get_symbol_owner(&profile->objects.at[id]).uid == owner.uid;
			is_done[id] |= job.is_selected[id];
		}
		symbolize_as_owner(&job, owner);
		free(job.is_selected);
		free(job.first_location);
		free(job.next_location);
		free(job.symbols);
		free(job.uses);
	}
	free(is_done);
	return profile->out_of_memory ? -ENOMEM : 0;
}
