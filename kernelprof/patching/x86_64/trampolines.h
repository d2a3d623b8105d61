/* Trampoline allocation and caller tables. Creation and insertion require the site lock. */
#pragma once

#include "kernelprof/arch/x86_64/trampoline.h"
#include "kernelprof/patching/trampolines.h"
#include "lib/base/arena.h"
#include "lib/base/syscall.h"

/* Returns a trampoline for the site `self` and sets `*entry` to its entry point; or nullptr. */
struct kp_trampoline *kp_trampoline_create(uintptr_t self, const char *entry_stub,
					   uintptr_t *entry);
/* Registers the far area with unwinders and debuggers. Defined only in the shared library. */
[[gnu::weak]] void kp_register_far_area(uintptr_t start);

void kp_callers_init(struct kp_trampoline *trampoline);
bool kp_callers_can_add(const struct kp_trampoline *trampoline, uintptr_t from);
void kp_callers_add(struct kp_trampoline *trampoline, struct kp_arena *arena, uintptr_t from,
		    uint32_t slot);
void kp_callers_invalidate(struct kp_trampoline *trampoline, uintptr_t start, uintptr_t end);
