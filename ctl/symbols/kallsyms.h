/* Function symbols of the running kernel and its modules. */
#pragma once

#include "ctl/symbols/functions.h"
#include "gmon/model/profile.h"

/* A lazily loaded copy of /proc/kallsyms. Zero-initialize it. */
struct kp_kallsyms {
	bool is_loaded;
	struct kp_kallsyms_entry *symbols;
	size_t count;
};

/* Fills and finishes `table`. It stays empty unless `object` matches the running kernel. */
void kp_read_kernel_functions(struct kp_kallsyms *kallsyms, const struct kp_object *object,
			      struct kp_symbol_table *table);
void kp_kallsyms_release(struct kp_kallsyms *kallsyms);
