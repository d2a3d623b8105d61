#include "kernelprof/patching/parking.h"

#include "kernelprof/arch/entry.h"
#include "kernelprof/patching/sites.h"
#include "kernelprof/patching/text_pages.h"
#include "kernelprof/signals/actions.h"
#include "kernelprof/support/log.h"
#include "kernelprof/support/stacks.h"
#include "lib/shm/sampling_control.h"

/* Parking a site costs about as much as this many calls to the entry stub. */
#define MAX_COUNTDOWN_CALLS 4096
#define DISABLED_COUNTDOWN_CALLS (1 << 20)

/* Fails if kgmonctl has just switched the process on, so that calls are being counted. */
static bool set_parked_flag(union kp_state *state)
{
	union kp_state desired = { .word = atomic_load(&state->word) };
	uint32_t expected = desired.word;

	desired.sites_parked = 1;
	return desired.mode == KP_MODE_PARKED &&
	       atomic_compare_exchange_strong(&state->word, &expected, desired.word);
}

static void park_site(void *self)
{
	struct kp_segment *segment = kp_get_process()->recorder.segment;

	if (!kp_sites_try_lock())
		return;
	struct kp_call_site *site = kp_site_add((uintptr_t)self);
	const bool had_parked_sites = atomic_load(&segment->state.sites_parked);
	if (site && set_parked_flag(&segment->state)) {
		kp_site_park(site);
		if (!site->is_parked && !had_parked_sites)
			atomic_store(&segment->state.sites_parked, 0);
	}
	kp_sites_unlock();
}

void kp_park_site(uintptr_t self)
{
	const struct kp_call_site *site = kp_site_find(self);
	const uint32_t parked = atomic_load(&kp_get_process()->recorder.segment->parked_sites);
	/* Without the sample signal, nothing would unpark the site. */
	const bool can_park = kp_is_patching_enabled() && kp_owns_sample_signal;

	kp_entry_tls.park_countdown = can_park ? MAX_COUNTDOWN_CALLS : DISABLED_COUNTDOWN_CALLS;
	if (!can_park || (site ? !site->call.size : !kp_can_add_site()))
		return;
	kp_entry_tls.park_countdown = KP_MIN(parked * parked, MAX_COUNTDOWN_CALLS);
	kp_run_isolated(park_site, (void *)self);
}

static void restore_and_unlock(void)
{
	struct kp_process_state *process = kp_get_process();
	const bool are_all_restored = kp_restore_sites();

	/* mprotect interrupts the other cores, which flushes their prefetched instructions. */
	kp_protect_text();
	if (are_all_restored && process &&
	    atomic_exchange(&process->recorder.segment->state.sites_parked, 0)) {
		kp_log_own_switch(&process->recorder, false);
		kp_log_debug("call sites are restored");
	}
	kp_sites_unlock();
}

static void restore_sites(bool should_wait)
{
	const uint64_t mask = kp_block_signals();

	if (should_wait)
		kp_sites_lock();
	if (should_wait || kp_sites_try_lock())
		restore_and_unlock();
	kp_set_signal_mask(mask);
}

static bool needs_unpark(void)
{
	const struct kp_process_state *process = kp_get_process();

	return process && atomic_load(&process->recorder.segment->state.sites_parked) &&
	       atomic_load(&process->recorder.segment->state.mode) != KP_MODE_PARKED;
}

void kp_try_unpark(void)
{
	if (needs_unpark())
		restore_sites(false);
}

bool kp_unpark(void)
{
	if (needs_unpark())
		restore_sites(true);
	return !needs_unpark();
}

void kp_disable_parking(int reason)
{
	kp_disable_patching(reason);
	restore_sites(true);
}
