#include "kernelprof/counting/trace_rings.h"

#include <sys/prctl.h>

#include "kernelprof/arch/entry.h"
#include "kernelprof/core/records.h"
#include "kernelprof/runtime/process.h"
#include "kernelprof/runtime/threads.h"
#include "kernelprof/signals/actions.h"
#include "kernelprof/support/stacks.h"

#define RETAINED_RINGS 64
#define MIN_ENTRIES 16
#define RETRY_INTERVAL_CALLS 65536

struct kp_thread_ring {
	struct kp_thread_ring *next;
	struct kp_ring_record *record;
	_Atomic uint64_t exit_sequence; /* order of its thread's exit; 0 while in use */
};

static_assert(offsetof(struct kp_ring_record, head) == KP_RING_HEAD &&
	      offsetof(struct kp_ring_record, mask) == KP_RING_MASK &&
	      offsetof(struct kp_ring_record, entries) == KP_RING_ENTRIES &&
	      offsetof(struct kp_trace_entry, cycles) == KP_TRACE_CYCLES &&
	      offsetof(struct kp_trace_entry, stack_pointer) == KP_TRACE_STACK_POINTER &&
	      offsetof(struct kp_trace_entry, arguments) == KP_TRACE_FIRST_ARGUMENT &&
	      sizeof(struct kp_trace_entry) == KP_TRACE_ENTRY_BYTES);

static thread_local struct kp_thread_ring *thread_ring;
static thread_local uint64_t ring_misses;

static struct kp_thread_ring *create_ring(struct kp_process_state *process)
{
	uint32_t entries = kp_runtime.settings.trace_entries;
	struct kp_ring_record *record;
	kp_ref ref;

	/* When the rings' quota of the segment is nearly used up, fall back to a smaller ring. */
	while (!(record = kp_claim_record(&process->recorder, KP_RECORD_RING,
					  sizeof *record + entries * sizeof record->entries[0],
					  &ref)))
		if ((entries /= 2) < MIN_ENTRIES)
			return nullptr;
	record->mask = entries - 1;
	kp_publish_record(&record->record, KP_RECORD_RING);
	struct kp_thread_ring *ring =
		kp_arena_allocate(&process->file.private_memory, sizeof *ring);
	if (!ring)
		return nullptr;
	ring->record = record;
	ring->next = atomic_load(&process->rings.head);
	while (!atomic_compare_exchange_weak(&process->rings.head, &ring->next, ring))
		;
	return ring;
}

/* Claims the ring whose thread exited first, if more than `keep_count` threads have exited. */
static struct kp_thread_ring *reuse_exited_ring(struct kp_process_state *process, size_t keep_count)
{
	for (;;) {
		struct kp_thread_ring *oldest = nullptr;
		uint64_t earliest = UINT64_MAX;
		size_t count = 0;

		for (struct kp_thread_ring *ring = atomic_load(&process->rings.head); ring;
		     ring = ring->next) {
			const uint64_t exit_sequence = atomic_load(&ring->exit_sequence);

			count += exit_sequence != 0;
			if (exit_sequence && exit_sequence < earliest) {
				earliest = exit_sequence;
				oldest = ring;
			}
		}
		if (!oldest || count <= keep_count)
			return nullptr;
		/* Races with another thread that needs a ring. */
		if (atomic_compare_exchange_strong(&oldest->exit_sequence, &earliest, 0))
			return oldest;
	}
}

static void assign_ring(void *)
{
	struct kp_process_state *process = kp_get_process();
	struct kp_thread_ring *ring;

	if (!process || thread_ring)
		return;
	kp_install_crash_handlers();
	if (!(ring = reuse_exited_ring(process, RETAINED_RINGS)) &&
	    !(ring = create_ring(process)) && !(ring = reuse_exited_ring(process, 0)))
		return;
	atomic_store(&ring->record->first, atomic_load(&ring->record->head));
	atomic_store(&ring->record->tid, kp_thread.tid);
	thread_ring = ring;
	kp_entry_tls.ring_record = ring->record;
	kp_update_ring_name();
}

void kp_handle_missing_ring(void)
{
	if (kp_thread.phase == KP_THREAD_RUNNING && ring_misses++ % RETRY_INTERVAL_CALLS == 0)
		kp_run_isolated(assign_ring, nullptr);
}

void kp_update_ring_name(void)
{
	if (thread_ring)
		kp_syscall(prctl, PR_GET_NAME, thread_ring->record->name);
}

void kp_release_ring(struct kp_process_state *process)
{
	if (!thread_ring)
		return;
	kp_update_ring_name();
	kp_entry_tls.ring_record = nullptr;
	atomic_store(&thread_ring->exit_sequence,
		     atomic_fetch_add(&process->rings.exit_count, 1) + 1);
	thread_ring = nullptr;
}

void kp_reset_ring(void)
{
	kp_entry_tls.ring_record = nullptr;
	thread_ring = nullptr;
	ring_misses = 0;
}

void kp_calibrate_trace(struct kp_segment *segment)
{
	if (!atomic_load(&segment->state.tracing))
		return;
	atomic_store(&segment->last_reading.monotonic_ns, kp_read_clock_ns(CLOCK_MONOTONIC));
	atomic_store(&segment->last_reading.cycles, kp_read_cycles());
}
