/* Per-thread counter rows in the segment, with one counter per slot and a single writer. */
#pragma once

#include "kernelprof/support/pool.h"

/* The number of arcs that can have a slot. The others are counted with atomic adds. */
#define KP_MAX_SLOTS (1U << 17)
#define KP_ROW_SIZE_CLASSES 12

struct kp_process_state;

struct kp_process_rows {
	_Atomic uint32_t slot_count;
	struct kp_pool free_lists[KP_ROW_SIZE_CLASSES];
};

/* Counts a call whose slot is beyond the thread's row, and grows the row after enough of them. */
void kp_handle_row_miss(struct kp_process_state *process, uint32_t slot);

/* Returns the calling thread's rows, with their counts, to the free lists. */
void kp_release_rows(struct kp_process_state *process);
/* In a forked child: drops the rows, which belong to the parent. */
void kp_reset_rows(void);
