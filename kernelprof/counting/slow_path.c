/* This runs on the program's stack, with its vector registers live: keep the frames small. */
#include "kernelprof/counting/slow_path.h"

#include "kernelprof/arch/entry.h"
#include "kernelprof/core/records.h"
#include "kernelprof/counting/call_cache.h"
#include "kernelprof/counting/rows.h"
#include "kernelprof/counting/trace_rings.h"
#include "kernelprof/objects/object_table.h"
#include "kernelprof/patching/parking.h"
#include "kernelprof/patching/trampolines.h"
#include "kernelprof/runtime/fork.h"
#include "kernelprof/runtime/threads.h"
#include "kernelprof/support/stacks.h"

/* Most arcs of a large program are taken only a few times, and need no slot in a row. */
#define CACHE_THRESHOLD_CALLS 16
#define MAX_EARLY_ARCS 256

static_assert(offsetof(struct kp_entry_tls, row_slots) == KP_TLS_ROW_SLOTS &&
	      offsetof(struct kp_entry_tls, row_base) == KP_TLS_ROW_BASE &&
	      offsetof(struct kp_entry_tls, ring_record) == KP_TLS_RING &&
	      offsetof(struct kp_entry_tls, park_countdown) == KP_TLS_PARK_COUNTDOWN &&
	      KP_MODE_OFF == KP_STATE_OFF && KP_MODE_ON == KP_STATE_ON &&
	      KP_MODE_PARKED == KP_STATE_PARKED && offsetof(union kp_state, tracing) == 2);

thread_local struct kp_entry_tls kp_entry_tls;

struct call {
	uintptr_t from;
	uintptr_t self;
	struct kp_loaded_object *caller; /* nullptr if the address is in no object */
	struct kp_loaded_object *callee;
};

/* Calls made before start-up, while the process is single-threaded. */
static struct early_arc {
	uintptr_t from;
	uintptr_t self;
	uint64_t calls;
} early_arcs[MAX_EARLY_ARCS];
static size_t early_arc_count;
static uint64_t early_calls_lost;

static void count_early_call(uintptr_t from, uintptr_t self)
{
	size_t i = 0;

	while (i < early_arc_count && (early_arcs[i].from != from || early_arcs[i].self != self))
		i++;
	if (i == MAX_EARLY_ARCS) {
		early_calls_lost++;
		return;
	}
	if (i == early_arc_count)
		early_arcs[early_arc_count++] = (struct early_arc){ from, self, 0 };
	early_arcs[i].calls++;
}

static void resolve_objects(void *argument)
{
	struct call *call = argument;

	call->caller = kp_resolve_object(call->from - 1);
	call->callee = kp_resolve_object(call->self - 1);
}

static struct kp_arc_record *get_arc(struct kp_process_state *process, kp_ref arc)
{
	return kp_record_at(&process->recorder, arc, sizeof(struct kp_arc_record));
}

static uint32_t assign_slot(struct kp_process_state *process, struct kp_arc_record *arc)
{
	uint64_t slot = atomic_load(&arc->slot);

	if (!slot && atomic_load(&process->rows.slot_count) < KP_MAX_SLOTS) {
		const uint32_t new_slot = atomic_fetch_add(&process->rows.slot_count, 1) + 1;

		/* Races with another thread that assigns a slot to the same arc. */
		if (new_slot < KP_MAX_SLOTS &&
		    atomic_compare_exchange_strong(&arc->slot, &slot, new_slot))
			slot = new_slot;
	}
	return slot ? (uint32_t)slot : KP_NO_SLOT;
}

static kp_ref count_uncached_call(struct kp_process_state *process, uintptr_t from, uintptr_t self)
{
	const uintptr_t site = kp_resolve_trampoline(self);
	struct call call = { from, site, kp_find_cached_object(from - 1),
			     kp_find_cached_object(site - 1) };
	const bool is_resolved =
		(call.caller && call.callee) || kp_run_isolated(resolve_objects, &call);

	if (!is_resolved || !call.callee || !call.callee->ref) {
		kp_record_statistic(&process->recorder, KP_NO_CPU, KP_STAT_LOST_CALLS, 1);
		return 0;
	}
	const kp_ref ref =
		kp_record_call(&process->recorder, kp_get_object_location(call.caller, from - 1),
			       kp_get_object_location(call.callee, site - 1));
	if (!ref)
		return 0;
	struct kp_arc_record *arc = get_arc(process, ref);
	if (atomic_load(&arc->calls.value) >= CACHE_THRESHOLD_CALLS &&
	    kp_may_cache_calls(call.callee) && (!call.caller || kp_may_cache_calls(call.caller)))
		kp_call_cache_insert(process, from, self,
				     (struct kp_cached_call){ assign_slot(process, arc), ref });
	return ref;
}

static kp_ref count_call(struct kp_process_state *process, uintptr_t from, uintptr_t self)
{
	const struct kp_cached_call cached = kp_call_cache_lookup(from, self);

	if (!cached.arc)
		return count_uncached_call(process, from, self);
	kp_count(&get_arc(process, cached.arc)->calls, 1);
	kp_handle_row_miss(process, cached.slot);
	return cached.arc;
}

kp_ref kp_count_call(uintptr_t from, uintptr_t self)
{
	if (!atomic_load(&kp_entry_state)) {
		count_early_call(from, self);
		return 0;
	}
	struct kp_process_state *process = kp_ensure_process();
	if (!process)
		return 0;
	if (kp_thread.phase == KP_THREAD_NEW)
		kp_adopt_thread();

	struct kp_segment *segment = process->recorder.segment;
	if (atomic_load(&segment->state.mode) == KP_MODE_PARKED) {
		kp_park_site(kp_resolve_trampoline(self));
		return 0;
	}
	if (atomic_load(&segment->state.sites_parked))
		kp_try_unpark();
	if (!kp_is_recording(segment))
		return 0;

	const kp_ref arc = count_call(process, from, self);
	if (!atomic_load(&segment->state.tracing))
		return 0;
	if (!kp_entry_tls.ring_record)
		kp_handle_missing_ring();
	return arc;
}

void kp_record_early_calls(struct kp_process_state *process)
{
	if (!kp_is_recording(process->recorder.segment))
		return;
	for (auto early = early_arcs; early < early_arcs + early_arc_count; early++) {
		const kp_ref arc = count_uncached_call(process, early->from, early->self);

		if (arc)
			kp_count(&get_arc(process, arc)->calls, early->calls - 1);
		else
			early_calls_lost += early->calls - 1;
	}
	kp_record_statistic(&process->recorder, KP_NO_CPU, KP_STAT_LOST_CALLS, early_calls_lost);
}
