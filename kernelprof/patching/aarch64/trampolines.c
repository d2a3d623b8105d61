/* aarch64 has no trampolines: every site calls the entry stub. */
#include "kernelprof/patching/trampolines.h"

uintptr_t kp_resolve_trampoline(uintptr_t address)
{
	return address;
}

void kp_reset_trampolines(void)
{
}

void kp_trampoline_free(struct kp_trampoline *)
{
}
