/* Symbols and build IDs of the running kernel. */
#pragma once

#include "include/segment.h"

struct kp_kallsyms_entry {
	uint64_t address; /* 0 if hidden by kernel.kptr_restrict */
	char type;        /* as in nm(1) */
	const char *name;
	const char *module; /* "[name]", or "" for vmlinux */
};

/* Returns false to stop the iteration. The strings are valid only during the call. */
typedef bool kp_kallsyms_visitor(void *context, const struct kp_kallsyms_entry *entry);

/* Parses /proc/kallsyms or a System.map. Returns false if `path` cannot be opened. */
bool kp_parse_kallsyms(const char *path, kp_kallsyms_visitor *visit, void *context);

/* Sets the build ID of `module`, or of vmlinux if that is nullptr, if sysfs has it. */
void kp_read_kernel_build_id(const char *module, struct kp_object_identity *identity);
