#include "ctl/collector/sample_unwind.h"

#include <string.h>

struct stack_dump {
	struct kp_address_space *space;
	const struct kp_perf_sample *sample;
};

static const struct kp_unwind_table *find_table(void *context, uint64_t pc)
{
	return kp_find_unwind_table(((struct stack_dump *)context)->space, pc);
}

static bool read_stack_word(void *context, uint64_t address, uint64_t *word)
{
	const struct stack_dump *dump = context;
	const struct kp_perf_sample *sample = dump->sample;
	const uint64_t offset = address - sample->registers.value[KP_UNWIND_SP];

	if (offset >= sample->stack_size || sample->stack_size - offset < sizeof *word)
		return false;
	memcpy(word, sample->stack + offset, sizeof *word);
	/* A return address in a trampoline is equivalent to one at its call site. */
	*word = kp_find_trampoline_site(dump->space, *word) ?: *word;
	return true;
}

void kp_unwind_sample(struct kp_address_space *space, const struct kp_perf_sample *sample,
		      void *cache, struct kp_callchain *stack)
{
	struct stack_dump dump = { space, sample };
	const struct kp_unwind_target target = { .find_table = find_table,
						 .read_word = read_stack_word,
						 .context = &dump,
						 .cache = cache };
	struct kp_unwind_registers registers = sample->registers;
	const uint64_t site = kp_find_trampoline_site(space, registers.pc);

	/* A trampoline has no frame: unwinding continues at its site, with the same registers. */
	stack->depth = 0;
	if (site) {
		stack->addresses[stack->depth++] = registers.pc;
		registers.pc = site - 1;
	}
	stack->depth += kp_unwind(&target, &registers, stack->addresses + stack->depth,
				  KP_MAX_STACK_DEPTH - stack->depth, &stack->is_complete);
	/* The dynamic linker's entry code has no CFI that would mark it as outermost. */
	stack->is_complete =
		stack->is_complete || kp_is_entry_code(space, stack->addresses[stack->depth - 1]);
}
