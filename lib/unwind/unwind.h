/* Walks a stack by its .eh_frame tables. Freestanding, and every read is bounds-checked. */
#ifndef KP_UNWIND_H
#define KP_UNWIND_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "include/annotations.h"

#define KP_UNWIND_REGISTERS 32
#define KP_UNWIND_CACHE_BYTES (128 * 1024)

/* DWARF numbers. The stack pointer is required; the others complete more stacks. */
#ifdef __aarch64__
#define KP_UNWIND_SP 31
#define KP_UNWIND_FP 29
#define KP_UNWIND_LR 30
#else
#define KP_UNWIND_SP 7
#define KP_UNWIND_FP 6
#endif

struct kp_unwind_registers {
	uint64_t pc;
	uint64_t value[KP_UNWIND_REGISTERS]; /* by DWARF number */
	uint32_t known;                      /* a bit for each value */
};

/* One object's tables. Addresses are the target's. */
struct kp_unwind_table {
	const uint8_t *bytes; /* where the unwinder can read the target's [start, start + size) */
	uint64_t start;
	uint64_t size;
	uint64_t eh_frame_hdr; /* 0 if there is none; `index` then replaces it */
	const void *index;     /* from kp_unwind_build_index, or NULL */
	uint32_t generation;   /* differs between objects that have held the same addresses */
};

struct kp_unwind_target {
	/* Returns the tables that cover `pc`, or NULL. */
	const struct kp_unwind_table *(*find_table)(void *context, uint64_t pc);
	bool (*read_word)(void *context, uint64_t address, uint64_t *word);
	void *context;
	/* KP_UNWIND_CACHE_BYTES of zeroed memory, which concurrent calls may share; or NULL. */
	void *cache;
	/*
	 * May be NULL. For unwinding without a frame pointer: finds the one of the frame at `sp`,
	 * whose code starts at `function`, which is 0 if no table covers it.
	 */
	bool (*find_frame_pointer)(void *context, uint64_t function, uint64_t sp, uint64_t *fp);
};

/*
 * Stores the interrupted PC and then each caller's address, and returns how many: at least 1.
 * Return addresses are decremented by 1. *is_complete is whether the outermost frame was reached.
 */
size_t kp_unwind(const struct kp_unwind_target *target, const struct kp_unwind_registers *registers,
		 uint64_t *addresses, size_t capacity, bool *is_complete);

/*
 * Builds a search index for an object that has no .eh_frame_hdr, as static programs do not.
 * Returns the bytes that it needs, and fills `memory` only if `capacity` is at least that.
 */
size_t kp_unwind_build_index(const struct kp_unwind_table *table, uint64_t eh_frame,
			     uint64_t eh_frame_size, void *memory, size_t capacity);

#endif
