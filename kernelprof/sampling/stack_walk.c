#include "kernelprof/sampling/stack_walk.h"

#include "kernelprof/arch/arch.h"
#include "kernelprof/objects/object_table.h"
#include "kernelprof/patching/trampolines.h"

#define RECENT_OBJECTS 8

struct walk {
	/* Stack pages found to be readable during this walk. */
	uintptr_t readable_start;
	uintptr_t readable_end;
	struct kp_loaded_object *recent[RECENT_OBJECTS];
	size_t lookups;
};

static struct kp_loaded_object *find_object(struct walk *walk, uintptr_t address)
{
	for (size_t i = 0; i < RECENT_OBJECTS && walk->recent[i]; i++)
		if (address >= walk->recent[i]->text_start && address < walk->recent[i]->text_end)
			return walk->recent[i];
	struct kp_loaded_object *object = kp_resolve_object(address);
	if (object)
		walk->recent[walk->lookups++ % RECENT_OBJECTS] = object;
	return object;
}

static const struct kp_unwind_table *find_table(void *walk, uint64_t pc)
{
	static _Atomic bool is_indexed;
	struct kp_loaded_object *object = find_object(walk, pc);

	if (!object)
		return nullptr;
	const struct kp_unwind_table *table = &object->layout.unwind;
	if (table->eh_frame_hdr || object != kp_get_executable())
		return table->bytes ? table : nullptr;
	if (!atomic_load(&is_indexed) && !atomic_exchange(&is_indexed, true))
		kp_index_unwind_tables(&object->layout);
	return __atomic_load_n(&table->index, __ATOMIC_ACQUIRE) ? table : nullptr;
}

static bool read_word(void *context, uint64_t address, uint64_t *word)
{
	struct walk *walk = context;
	const uintptr_t page = address - address % KP_MIN_PAGE_SIZE;

	/* valgrind would report these probes as the program's errors. */
	if (address % sizeof *word || kp_runtime.is_under_valgrind)
		return false;
	if (page < walk->readable_start || page >= walk->readable_end) {
		if (!kp_is_readable(address))
			return false;
		if (page != walk->readable_end)
			walk->readable_start = page;
		walk->readable_end = page + KP_MIN_PAGE_SIZE;
	}
	/* A return address in a trampoline is equivalent to that of its site. */
	*word = kp_resolve_trampoline(*(const uint64_t *)address);
	return true;
}

static void *get_rule_cache(void)
{
	static _Atomic(void *) cache;
	static _Atomic bool is_claimed;

	/* Prefaulted: each page would otherwise fault twice, on lookup and on store. */
	if (!atomic_load(&is_claimed) && !atomic_exchange(&is_claimed, true))
		atomic_store(&cache, kp_map_populated(KP_UNWIND_CACHE_BYTES));
	return atomic_load(&cache);
}

size_t kp_walk_stack(const ucontext_t *context, kp_location stack[KP_MAX_STACK_DEPTH],
		     bool *is_complete)
{
	struct walk walk = {};
	const struct kp_unwind_target target = { .find_table = find_table,
						 .read_word = read_word,
						 .context = &walk,
						 .cache = get_rule_cache() };
	struct kp_unwind_registers registers;

	kp_get_context_registers(context, &registers);
	const uintptr_t site = kp_resolve_trampoline(registers.pc);
	const bool is_in_trampoline = site != registers.pc;
	if (is_in_trampoline)
		registers.pc = site - 1;
	const size_t count =
		is_in_trampoline + kp_unwind(&target, &registers, stack + is_in_trampoline,
					     KP_MAX_STACK_DEPTH - is_in_trampoline, is_complete);
	size_t depth = 0;

	if (is_in_trampoline || kp_is_runtime_text(stack[0]))
		stack[depth++] = kp_location_of(KP_OBJECT_PROFILER, 0);
	/* Outer frames in the runtime are only interposers, and are omitted. */
	for (size_t i = depth; i < count; i++)
		if (!kp_is_runtime_text(stack[i]))
			stack[depth++] =
				kp_get_object_location(find_object(&walk, stack[i]), stack[i]);
	return depth;
}

kp_location kp_locate_past_address(uintptr_t address)
{
	if (kp_is_runtime_text(address) || kp_resolve_trampoline(address) != address)
		return kp_location_of(KP_OBJECT_PROFILER, 0);
	return kp_get_object_location(kp_find_cached_object(address), address);
}
