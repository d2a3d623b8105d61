#include "kernelprof/counting/rows.h"

#include "kernelprof/arch/entry.h"
#include "kernelprof/core/records.h"
#include "kernelprof/runtime/process.h"
#include "kernelprof/runtime/threads.h"
#include "kernelprof/support/stacks.h"

#define CACHE_LINE_BYTES 64
#define MIN_ROW_SLOTS 64U

struct kp_thread_row {
	struct kp_pool_node node;
	/* A thread keeps its shorter rows: an interrupted entry stub may still increment one. */
	struct kp_thread_row *shorter;
	struct kp_row_record *record;
	unsigned size_class;
};

static_assert(MIN_ROW_SLOTS << (KP_ROW_SIZE_CLASSES - 1) == KP_MAX_SLOTS);

static thread_local struct kp_thread_row *thread_rows; /* newest first */
static thread_local uint64_t row_misses;

static uint32_t get_slot_count(unsigned size_class)
{
	return MIN_ROW_SLOTS << size_class;
}

static struct kp_thread_row *create_row(struct kp_process_state *process, unsigned size_class)
{
	/* The padding prevents false sharing with the next thread's counters. */
	const size_t bytes = sizeof(struct kp_row_record) +
			     get_slot_count(size_class) * sizeof(uint64_t) + CACHE_LINE_BYTES;
	kp_ref ref;
	struct kp_row_record *record =
		kp_claim_record(&process->recorder, KP_RECORD_ROW, bytes, &ref);

	if (!record)
		return nullptr;
	kp_publish_record(&record->record, KP_RECORD_ROW);
	struct kp_thread_row *row = kp_arena_allocate(&process->file.private_memory, sizeof *row);
	if (row)
		*row = (struct kp_thread_row){ .record = record, .size_class = size_class };
	return row;
}

static void grow_row(struct kp_process_state *process, unsigned size_class)
{
	struct kp_thread_row *row = nullptr;

	for (unsigned longer = size_class; !row && longer < KP_ROW_SIZE_CLASSES; longer++)
		row = kp_pool_pop(&process->rows.free_lists[longer]);
	if (!row && !(row = create_row(process, size_class)))
		return;
	row->shorter = thread_rows;
	thread_rows = row;
	kp_entry_tls.row_base = (uintptr_t)row->record->counts / 8;
	kp_entry_tls.row_slots = get_slot_count(row->size_class);
}

void kp_handle_row_miss(struct kp_process_state *process, uint32_t slot)
{
	unsigned size_class = 0;

	if (slot >= KP_MAX_SLOTS || slot < kp_entry_tls.row_slots ||
	    kp_thread.phase != KP_THREAD_RUNNING)
		return;
	while (get_slot_count(size_class) <= slot)
		size_class++;
	/* Amortizes the memory: threads that make few calls do not get long rows. */
	if (++row_misses < get_slot_count(size_class) / 2)
		return;
	row_misses = 0;

	const uint64_t mask = kp_block_signals();
	if (process == kp_get_process() && slot >= kp_entry_tls.row_slots)
		grow_row(process, size_class);
	kp_set_signal_mask(mask);
}

void kp_release_rows(struct kp_process_state *process)
{
	kp_entry_tls.row_slots = 0;
	while (thread_rows) {
		struct kp_thread_row *row = thread_rows;

		thread_rows = row->shorter;
		kp_pool_push(&process->rows.free_lists[row->size_class], &row->node);
	}
}

void kp_reset_rows(void)
{
	kp_entry_tls.row_slots = 0;
	thread_rows = nullptr;
	row_misses = 0;
}
