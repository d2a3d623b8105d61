/* Selects the call sites that get a trampoline, and the callers in each one's table. */
#include "kernelprof/arch/entry.h"
#include "kernelprof/arch/x86_64/code.h"
#include "kernelprof/counting/call_cache.h"
#include "kernelprof/patching/sites.h"
#include "kernelprof/patching/x86_64/trampolines.h"
#include "kernelprof/support/stacks.h"

/* Patching a site costs about as much as a trampoline saves over this many calls. */
#define PATCH_THRESHOLD_CALLS (4 * KP_HOT_INTERVAL)

struct hot_call {
	uintptr_t from;
	uintptr_t self; /* in a trampoline, if the site has one */
	uintptr_t site;
	uint32_t slot;
};

static bool install_trampoline(struct kp_call_site *site)
{
	const char *entry_stub = kp_find_called_stub(site->self);

	if (!entry_stub || !kp_can_replace_atomically(site->self, &site->call))
		return false;
	uintptr_t entry;
	struct kp_trampoline *trampoline = kp_trampoline_create(site->self, entry_stub, &entry);
	if (!trampoline)
		return false;
	const struct kp_instruction jump = kp_encode_jump(site->self, &site->call, entry);
	if (kp_site_redirect(site, &jump, trampoline))
		return true;
	kp_trampoline_free(trampoline);
	return false;
}

static void optimize_call(void *argument)
{
	const struct hot_call *call = argument;

	if (!kp_sites_try_lock())
		return;
	struct kp_call_site *site = kp_site_add(call->site);
	if (site && !site->trampoline && site->call.size && !site->is_parked)
		site->is_unpatchable = !install_trampoline(site);
	/* A caller that is being unloaded has been evicted from the cache: do not re-add it. */
	if (site && site->trampoline && kp_call_cache_lookup(call->from, call->self).arc)
		kp_callers_add(site->trampoline, &kp_get_process()->wipe_on_fork_arena, call->from,
			       call->slot);
	kp_sites_unlock();
}

static bool should_optimize(const struct hot_call *call)
{
	const struct kp_call_site *site = kp_site_find(call->site);

	if (site && site->trampoline)
		return kp_callers_can_add(site->trampoline, call->from);
	if (site ? site->is_unpatchable : !kp_can_add_site())
		return false;
	const uint64_t *counts = (const uint64_t *)(kp_entry_tls.row_base * 8);
	return kp_is_patching_enabled() && counts[call->slot] >= PATCH_THRESHOLD_CALLS;
}

kp_ref kp_handle_hot_call(uintptr_t from, uintptr_t self)
{
	const struct kp_cached_call cached = kp_call_cache_lookup(from, self);
	struct hot_call call = { from, self, kp_resolve_trampoline(self), cached.slot };

	if (cached.arc && cached.slot < kp_entry_tls.row_slots && should_optimize(&call))
		kp_run_isolated(optimize_call, &call);
	return 0;
}
