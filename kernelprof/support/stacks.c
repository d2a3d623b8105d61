#include "kernelprof/support/stacks.h"

#include "kernelprof/arch/arch.h"
#include "kernelprof/runtime/runtime.h"

#define MAX_CACHED_STACKS 16
#define CALLER_FRAME_BYTES 512

#ifndef MADV_GUARD_INSTALL
#define MADV_GUARD_INSTALL 102
#endif

static struct kp_pool cached_stacks;
static struct kp_pool unmapped_stacks;
static _Atomic(struct kp_private_stack *) newest_stack;

static char *map_guarded_stack(void)
{
	const size_t guard = kp_runtime.page_size;
	char *memory = kp_mapping_or_null(
		kp_syscall(mmap, 0, guard + KP_STACK_BYTES, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0));

	if (!memory)
		return nullptr;
	/* MADV_GUARD_INSTALL (Linux 6.13) does not split the mapping, unlike mprotect. */
	if (kp_syscall(madvise, memory, guard, MADV_GUARD_INSTALL) < 0)
		kp_syscall(mprotect, memory, guard, PROT_NONE);
	return memory + guard;
}

static struct kp_private_stack *allocate_descriptor(void)
{
	struct kp_private_stack *stack = kp_arena_allocate(&kp_runtime.memory, sizeof *stack);

	/* Other threads may add descriptors at the same time. */
	while (stack && !atomic_compare_exchange_weak(&newest_stack, &stack->older, stack))
		;
	return stack;
}

struct kp_private_stack *kp_stack_acquire(void)
{
	struct kp_private_stack *stack = kp_pool_pop(&cached_stacks);

	if (stack)
		return stack;
	stack = kp_pool_pop(&unmapped_stacks);
	if (!stack)
		stack = allocate_descriptor();
	if (!stack || (stack->bottom = map_guarded_stack()))
		return stack;
	kp_pool_push(&unmapped_stacks, &stack->node);
	return nullptr;
}

void kp_stack_release(struct kp_private_stack *stack)
{
	const size_t guard = kp_runtime.page_size;
	const bool unmapped =
		atomic_load(&cached_stacks.count) >= MAX_CACHED_STACKS &&
		kp_syscall(munmap, stack->bottom - guard, guard + KP_STACK_BYTES) == 0;

	if (unmapped)
		stack->bottom = nullptr;
	kp_pool_push(unmapped ? &unmapped_stacks : &cached_stacks, &stack->node);
}

void kp_visit_stacks(kp_mapping_visitor *visit, void *context)
{
	const size_t guard = kp_runtime.page_size;

	for (auto stack = atomic_load(&newest_stack); stack; stack = stack->older) {
		const uintptr_t bottom = (uintptr_t)stack->bottom;

		if (bottom)
			visit(context, bottom - guard, guard + KP_STACK_BYTES);
	}
}

uint64_t kp_block_signals(void)
{
	const uint64_t all = UINT64_MAX;
	uint64_t old = 0;

	kp_syscall(rt_sigprocmask, SIG_SETMASK, &all, &old, sizeof all);
	return old;
}

void kp_set_signal_mask(uint64_t mask)
{
	kp_syscall(rt_sigprocmask, SIG_SETMASK, &mask, 0, sizeof mask);
}

bool kp_run_isolated(void (*function)(void *), void *argument)
{
	const uint64_t mask = kp_block_signals();
	/* valgrind would take a switch to a nearby stack for a huge frame, and report errors. */
	struct kp_private_stack *stack =
		kp_runtime.is_under_valgrind ? nullptr : kp_stack_acquire();

	if (stack) {
		kp_call_on_stack(function, argument, stack->bottom + KP_STACK_BYTES);
		kp_stack_release(stack);
	} else if (kp_runtime.is_under_valgrind) {
		kp_call_on_stack(function, argument,
				 (char *)__builtin_frame_address(0) - CALLER_FRAME_BYTES);
	}
	kp_set_signal_mask(mask);
	return stack || kp_runtime.is_under_valgrind;
}
