/* Modifies the program's text. Requires the site lock. */
#pragma once

#include "kernelprof/arch/arch.h"

/* Makes `size` bytes of text writable, at most one page. Returns 0 or a negative errno. */
[[nodiscard]] int kp_unprotect_text(uintptr_t start, size_t size);

/*
 * Patches the instruction that ends at `self` from `old` to `new`; idempotent. Returns 0 or a
 * negative errno: -EBUSY if it matches neither, as under a breakpoint.
 */
[[nodiscard]] int kp_patch_text(uintptr_t self, const struct kp_instruction *old,
				const struct kp_instruction *new);

/* Write-protects the pages again. Deferred, because a batch patches each page many times. */
void kp_protect_text(void);

/* Whether the program's seccomp filters allow the system calls that patching needs. */
bool kp_filters_allow_patching(void);
