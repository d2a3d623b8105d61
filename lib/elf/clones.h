/* Compiler clones, such as f.isra.0, f.part.1 and f.cold, and the functions they came from. */
#pragma once

#include "lib/elf/symbols.h"

enum kp_clone_kind {
	KP_CLONE_NONE,
	KP_CLONE_SPECIALIZED, /* the entire function: a call to it is a call to the function */
	KP_CLONE_PART, /* all but its prologue, which was inlined or is the function's own body */
	KP_CLONE_FRAGMENT, /* a cold block or an OpenMP region: entering it is not a call */
};

/* Start with only `elf` set. */
struct kp_clones {
	const struct kp_symbol_table *elf;
	struct kp_table parents; /* by name; filled when first needed */
	bool is_indexed;
};

enum kp_clone_kind kp_get_clone_kind(const char *name);

/* How much of `name` is that of the function it came from: all of it, if it is not a clone. */
size_t kp_get_clone_base_length(const char *name);

/*
 * The symbol under which gprof can show `symbol`'s work: the function that it was cloned from, or
 * another clone of that, or itself. nullptr if gprof sees none of them.
 */
const struct kp_elf_symbol *kp_clone_parent(struct kp_clones *clones,
					    const struct kp_elf_symbol *symbol);

void kp_clones_release(struct kp_clones *clones);

/*
 * Whether gprof keeps a local symbol. `name` lies in its string table, `remaining_size` bytes from
 * the end.
 */
bool kp_gprof_keeps_local(const char *name, size_t remaining_size);
