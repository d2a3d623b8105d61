/*
 * The table of call sites that are patched, either to a no-op or to a jump to a trampoline.
 *
 * The site lock serializes all text modification, and is held only with every signal blocked.
 * Recording never waits for it, but retries at a later call or sample.
 */
#pragma once

#include "kernelprof/arch/arch.h"
#include "kernelprof/objects/object_table.h"
#include "kernelprof/patching/trampolines.h"

struct kp_call_site {
	uintptr_t self;                   /* the address after the call */
	struct kp_instruction call;       /* size 0 if it is not recognized */
	struct kp_trampoline *trampoline; /* or nullptr */
	_Atomic(struct kp_call_site *) next;
	const struct kp_loaded_object *object;
	uint32_t object_generation;
	bool is_parked;
	bool is_unpatchable; /* it cannot have a trampoline */
};

/* These need no lock. */
bool kp_is_patching_enabled(void);
bool kp_can_add_site(void);
bool kp_has_parked_sites(void);
struct kp_call_site *kp_site_find(uintptr_t self);

/* Disables all further patching, except to unpark. `reason` is an errno value. */
void kp_disable_patching(int reason);

[[nodiscard]] bool kp_sites_try_lock(void);
void kp_sites_lock(void);
void kp_sites_unlock(void);

/* The remaining functions require the site lock and kp_run_isolated. */

/* Finds or adds the site. Returns nullptr if the table is full or the object is unloading. */
struct kp_call_site *kp_site_add(uintptr_t self);
[[nodiscard]] bool kp_site_redirect(struct kp_call_site *site, const struct kp_instruction *call,
				    struct kp_trampoline *trampoline);
void kp_site_park(struct kp_call_site *site);

/* Returns false if a site remains parked, for example under a debugger's breakpoint. */
bool kp_restore_sites(void);
void kp_remove_unloaded_sites(void);
