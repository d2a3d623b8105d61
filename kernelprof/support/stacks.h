/* The runtime's private stacks. The program's may have only a few hundred bytes free. */
#pragma once

#include "kernelprof/support/pool.h"
#include "lib/base/arena.h"

#define KP_STACK_BYTES (256UL * 1024)

/* The descriptor is allocated separately, so that an unused stack has no resident pages. */
struct kp_private_stack {
	struct kp_pool_node node;
	char *bottom;                   /* nullptr while unmapped */
	struct kp_private_stack *older; /* links all descriptors */
	/* Passed from pthread_create to the new thread. */
	void *(*routine)(void *);
	void *argument;
	uint64_t virtually_blocked;
};

/* Returns nullptr if out of memory. */
[[nodiscard]] struct kp_private_stack *kp_stack_acquire(void);
void kp_stack_release(struct kp_private_stack *stack);
void kp_visit_stacks(kp_mapping_visitor *visit, void *context);

static inline bool kp_is_on_stack(const struct kp_private_stack *stack, uintptr_t address)
{
	return stack && address - (uintptr_t)stack->bottom < KP_STACK_BYTES;
}

/* Blocks every signal and returns the previous mask. */
uint64_t kp_block_signals(void);
void kp_set_signal_mask(uint64_t mask);

/*
 * Calls `function` on a private stack, with all signals blocked and the vector registers saved. The
 * sample handler runs under the same conditions. Returns false if no stack can be allocated.
 */
bool kp_run_isolated(void (*function)(void *), void *argument);
