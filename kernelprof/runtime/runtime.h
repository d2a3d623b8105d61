/* Configuration that is fixed at start-up and inherited across fork. */
#pragma once

#include "lib/base/arena.h"
#include "lib/base/syscall.h"
#include "lib/config/settings.h"

struct kp_runtime {
	bool is_under_valgrind;
	bool is_go_program;
	bool has_output_setting; /* false: settings.output is the initial working directory */
	size_t page_size;
	struct kp_arena memory; /* for permanent allocations */
	struct kp_settings settings;
};

extern struct kp_runtime kp_runtime;
/* Whether this is libkernelprof.a, linked into the executable. */
extern const bool kp_is_archive;
/* The bounds of the runtime's text, from runtime.ld. */
extern const char kp_text_start[], kp_text_end[];

static inline bool kp_is_runtime_text(uintptr_t address)
{
	return address >= (uintptr_t)kp_text_start && address < (uintptr_t)kp_text_end;
}

/* Starts the runtime; idempotent. `environment` is that of the process. */
void kp_start(char *const *environment);

/* Takes over the sample signal, or logs why that is impossible. */
void kp_start_handling_samples(void);
