#include "ctl/symbols/kallsyms.h"

#include <stdlib.h>
#include <string.h>

#include "ctl/base/memory.h"
#include "ctl/proc/kernel.h"

static bool add_text_symbol(void *context, const struct kp_kallsyms_entry *entry)
{
	struct kp_kallsyms *kallsyms = context;

	if (entry->address && strchr("tTwW", entry->type) && !kp_is_marker(entry->name))
		*KP_APPEND(kallsyms->symbols, kallsyms->count) =
			(struct kp_kallsyms_entry){ entry->address, entry->type,
						    kp_xstrdup(entry->name),
						    kp_xstrdup(entry->module) };
	return true;
}

static bool has_same_build_id(const char *module, const struct kp_object_identity *identity)
{
	struct kp_object_identity running = {};

	kp_read_kernel_build_id(module, &running);
	return running.build_id_size == identity->build_id_size &&
	       memcmp(running.build_id, identity->build_id, running.build_id_size) == 0;
}

/* KASLR changes the bias at each boot, so it is recomputed from _stext. */
static bool get_kernel_bias(const struct kp_kallsyms *kallsyms, const struct kp_object *object,
			    uint64_t *bias)
{
	const struct kp_object_identity *identity = &object->identity;

	for (size_t i = 0; i < kallsyms->count; i++) {
		if (strcmp(kallsyms->symbols[i].name, "_stext") != 0)
			continue;
		*bias = kallsyms->symbols[i].address - identity->text_start;
		return identity->build_id_size != 0 ? has_same_build_id(nullptr, identity)
						    : *bias == identity->load_bias;
	}
	return false;
}

/* A pseudo-module such as [bpf] has no build ID and is never relocated. */
static bool get_module_bias(const struct kp_object *object, uint64_t *bias)
{
	const char *name = object->path + (object->path[0] == '[');
	char *module = kp_check_alloc(strndup(name, strcspn(name, "]/")));
	const bool is_same =
		object->identity.build_id_size == 0 || has_same_build_id(module, &object->identity);

	free(module);
	*bias = object->identity.load_bias;
	return is_same;
}

void kp_read_kernel_functions(struct kp_kallsyms *kallsyms, const struct kp_object *object,
			      struct kp_symbol_table *table)
{
	const struct kp_object_identity *identity = &object->identity;
	const bool is_module = identity->kind == KP_OBJECT_MODULE;
	uint64_t bias;

	if (!kallsyms->is_loaded)
		kp_parse_kallsyms("/proc/kallsyms", add_text_symbol, kallsyms);
	kallsyms->is_loaded = true;
	if (is_module ? !get_module_bias(object, &bias) : !get_kernel_bias(kallsyms, object, &bias))
		return;
	for (size_t i = 0; i < kallsyms->count; i++) {
		const struct kp_kallsyms_entry *symbol = &kallsyms->symbols[i];
		const struct kp_elf_symbol function = {
			.address = symbol->address - bias,
			.end = identity->text_end,
			.is_unsized = true,
			.is_local = symbol->type == 't',
		};

		if (function.address >= identity->text_start &&
		    strcmp(symbol->module, is_module ? object->path : "") == 0)
			kp_add_function_symbol(table, function, symbol->name, strlen(symbol->name));
	}
	kp_finish_function_symbols(table);
}

void kp_kallsyms_release(struct kp_kallsyms *kallsyms)
{
	for (size_t i = 0; i < kallsyms->count; i++) {
		free((char *)kallsyms->symbols[i].name);
		free((char *)kallsyms->symbols[i].module);
	}
	free(kallsyms->symbols);
}
