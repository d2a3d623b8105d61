/*
 * Symbolizes a profile. Names are stored in the profile, so a saved one remains readable after a
 * rebuild or on another machine.
 */
#pragma once

#include "include/annotations.h"

struct kp_profile;

/* Caches each object's symbol table, so that symbolizing many profiles reads a file once. */
struct kp_symbolizer;

enum kp_symbol_detail {
	KP_SYMBOLS_FUNCTIONS,
	/* For a profile about to be saved: lines too, from objects where they cost little. */
	KP_SYMBOLS_TO_SAVE,
	/* Source lines and inlined functions, whatever they cost. */
	KP_SYMBOLS_LINES,
};

struct kp_symbolizer *kp_symbolizer_create(void);
void kp_symbolizer_destroy(struct kp_symbolizer *symbolizer);

/*
 * Resolves every unresolved address from a file of the profiled build: at its path, through /proc
 * while the process runs, or in a debug directory. An object that is not found stays unresolved,
 * and reports note that. `symbolizer` may be nullptr for a single use, which shows progress.
 * Returns 0 or -ENOMEM.
 */
int kp_symbolize(struct kp_symbolizer *symbolizer, struct kp_profile *profile,
		 enum kp_symbol_detail detail);
