/* Private memory for the recording path: no lock, no malloc, and freed only as a whole. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#include "include/annotations.h"

struct kp_arena_chunk;

/* All zeros is an empty arena. */
struct kp_arena {
	_Atomic(struct kp_arena_chunk *) current;
	bool wiped_on_fork; /* a child finds zeros in all that was allocated */
};

/* Returns zeroed memory, aligned to 64 bytes, or nullptr. */
void *kp_arena_allocate(struct kp_arena *arena, size_t size);

typedef void kp_mapping_visitor(void *context, uintptr_t start, size_t size);

void kp_arena_visit(const struct kp_arena *arena, kp_mapping_visitor *visit, void *context);

/* Nothing may be using the arena. */
void kp_arena_release(struct kp_arena *arena);
