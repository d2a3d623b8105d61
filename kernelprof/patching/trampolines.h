/* A trampoline counts the calls of one hot site. An architecture need not implement them. */
#pragma once

#include <stdint.h>

struct kp_trampoline;

/* Maps an address in a trampoline to the `self` of its site, and any other address to itself. */
uintptr_t kp_resolve_trampoline(uintptr_t address);
/* Evicts [start, end) from the architecture's caches: caller tables or analysed prologues. */
void kp_invalidate_site_caches(uintptr_t start, uintptr_t end);
/* In a forked child: empties the caller tables and maps the new segment's state word. */
void kp_reset_trampolines(void);
/* Requires the site lock. */
void kp_trampoline_free(struct kp_trampoline *trampoline);
