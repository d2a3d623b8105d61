/* The unwinder, on this program's own stack and unwind tables, both valid and corrupt. */
#include <alloca.h>
#include <execinfo.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "lib/unwind/unwind.h"
#include "tests/support/test.h"

#define NOINLINE __attribute__((noinline))
#define NO_TAIL_CALL() __asm__ volatile("" ::: "memory")
#define MAX_OBJECTS 32
#define MAX_FRAMES 128

struct object {
	uint64_t text_start, text_end;
	struct kp_unwind_table table;
};

struct trace {
	uint64_t addresses[MAX_FRAMES];
	size_t depth;
	bool is_complete;
};

/* The first object is the program. */
static struct object objects[MAX_OBJECTS];
static size_t object_count;
static uint64_t cache[KP_UNWIND_CACHE_BYTES / 8];
static _Thread_local uint64_t stack_low, stack_high;

static int add_object(struct dl_phdr_info *info, size_t size, void *context)
{
	struct object *object = &objects[object_count++];

	(void)size, (void)context;
	*object = (struct object){ .table.generation = (uint32_t)object_count };
	for (int i = 0; i < info->dlpi_phnum; i++)
		if (info->dlpi_phdr[i].p_type == PT_GNU_EH_FRAME)
			object->table.eh_frame_hdr = info->dlpi_addr + info->dlpi_phdr[i].p_vaddr;
	for (int i = 0; i < info->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &info->dlpi_phdr[i];
		const uint64_t start = info->dlpi_addr + segment->p_vaddr;

		if (segment->p_type != PT_LOAD)
			continue;
		if (segment->p_flags & PF_X) {
			object->text_start = start;
			object->text_end = start + segment->p_memsz;
		}
		if (!object->table.size || object->table.eh_frame_hdr - start < segment->p_memsz) {
			object->table.bytes = (const uint8_t *)start;
			object->table.start = start;
			object->table.size = segment->p_memsz;
		}
	}
	return object_count == MAX_OBJECTS;
}

static void find_stack(void)
{
	pthread_attr_t attributes;
	size_t size;
	void *low;

	pthread_getattr_np(pthread_self(), &attributes);
	pthread_attr_getstack(&attributes, &low, &size);
	pthread_attr_destroy(&attributes);
	stack_high = (uint64_t)low + size;
}

static void set_up(void)
{
	dl_iterate_phdr(add_object, nullptr);
	find_stack();
}

static const struct kp_unwind_table *find_table(void *context, uint64_t pc)
{
	(void)context;
	for (size_t i = 0; i < object_count; i++)
		if (pc >= objects[i].text_start && pc < objects[i].text_end)
			return &objects[i].table;
	return nullptr;
}

static bool read_word(void *context, uint64_t address, uint64_t *word)
{
	(void)context;
	if (address < stack_low || address > stack_high - sizeof *word)
		return false;
	memcpy(word, (const void *)address, sizeof *word);
	return true;
}

static struct kp_unwind_registers get_registers(const ucontext_t *context)
{
	struct kp_unwind_registers registers = { .known = UINT32_MAX };

#ifdef __aarch64__
	memcpy(registers.value, context->uc_mcontext.regs, sizeof context->uc_mcontext.regs);
	registers.value[KP_UNWIND_SP] = context->uc_mcontext.sp;
	registers.pc = context->uc_mcontext.pc;
#else
	static const int order[] = { REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
				     REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
				     REG_R12, REG_R13, REG_R14, REG_R15 };

	for (size_t i = 0; i < KP_COUNT_OF(order); i++)
		registers.value[i] = (uint64_t)context->uc_mcontext.gregs[order[i]];
	registers.pc = (uint64_t)context->uc_mcontext.gregs[REG_RIP];
#endif
	return registers;
}

static struct trace unwind_stack(const struct kp_unwind_registers *registers, void *unwind_cache)
{
	const struct kp_unwind_target target = { .find_table = find_table,
						 .read_word = read_word,
						 .cache = unwind_cache };
	struct trace trace = { 0 };

	trace.depth =
		kp_unwind(&target, registers, trace.addresses, MAX_FRAMES, &trace.is_complete);
	return trace;
}

NOINLINE static struct trace unwind_current_stack(void *unwind_cache)
{
	ucontext_t context;

	getcontext(&context);

	const struct kp_unwind_registers registers = get_registers(&context);

	stack_low = registers.value[KP_UNWIND_SP];
	const struct trace trace = unwind_stack(&registers, unwind_cache);
	NO_TAIL_CALL();
	return trace;
}

/* ---- One frame of each special type, ending in a call to `innermost` ---- */

static void (*innermost)(void);

static void keep_alive(const void *memory)
{
	__asm__ volatile("" ::"r"(memory) : "memory");
}

static int compare_by_calling(const void *left, const void *right)
{
	innermost();
	return left != right;
}

NOINLINE static void call_through_libc(void)
{
	int pair[2] = { 0 };

	qsort(pair, 2, sizeof *pair, compare_by_calling);
	keep_alive(pair);
}

NOINLINE static void call_with_realigned_frame(size_t size)
{
	alignas(256) char aligned[256];

	keep_alive(aligned);
	keep_alive(alloca(size));
	call_through_libc();
	keep_alive(aligned);
}

NOINLINE static void call_with_large_frame(void)
{
	char block[100000];

	keep_alive(block);
	call_with_realigned_frame((size_t)getpid() % 100 + 1);
	keep_alive(block);
}

NOINLINE static void call_recursively(int depth)
{
	if (depth > 0)
		call_recursively(depth - 1);
	else
		call_with_large_frame();
	NO_TAIL_CALL();
}

static void recurse_in_handler(int signal)
{
	(void)signal;
	call_recursively(3); /* NOLINT(bugprone-signal-handler): it interrupts only raise */
}

static void call_through_all_frame_types(void (*function)(void))
{
	innermost = function;
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = recurse_in_handler }, nullptr);
	raise(SIGUSR1);
}

/* ---- Valid tables ---- */

/* libgcc returns unadjusted return addresses, and starts at the caller's frame. */
NOINLINE static void compare_with_libgcc(void)
{
	void *expected[MAX_FRAMES];
	const size_t depth = (size_t)backtrace(expected, MAX_FRAMES);
	void *const caches[] = { nullptr, cache, cache };

	for (size_t round = 0; round < KP_COUNT_OF(caches); round++) {
		const struct trace trace = unwind_current_stack(caches[round]);
		size_t exact = 0;

		ck_assert(trace.is_complete);
		ck_assert_uint_eq(trace.depth, depth + 1);
		for (size_t i = 1; i < depth; i++) {
			ck_assert_uint_le((uint64_t)expected[i] - trace.addresses[i + 1], 1);
			exact += (uint64_t)expected[i] == trace.addresses[i + 1];
		}
		/* The signal's trampoline, and the instruction that it interrupted. */
		ck_assert_uint_eq(exact, 2);
	}
}

TEST(agrees_with_libgcc)
{
	set_up();
	call_through_all_frame_types(compare_with_libgcc);
}

TEST(index_replaces_eh_frame_hdr)
{
	struct kp_unwind_table *table = &objects[0].table;
	int32_t distance;

	set_up();
	memcpy(&distance, (const void *)(table->eh_frame_hdr + 4), sizeof distance);

	const uint64_t eh_frame = table->eh_frame_hdr + 4 + (uint64_t)(int64_t)distance;
	const size_t size = kp_unwind_build_index(table, eh_frame, UINT64_MAX, nullptr, 0);
	void *index = malloc(size);

	ck_assert_uint_eq(kp_unwind_build_index(table, eh_frame, UINT64_MAX, index, size), size);
	table->eh_frame_hdr = 0;
	table->index = index;
	call_through_all_frame_types(compare_with_libgcc);
}

static void expect_truncated_stack(void)
{
	const struct trace trace = unwind_current_stack(cache);

	ck_assert_uint_eq(trace.depth, MAX_FRAMES);
	ck_assert(!trace.is_complete);
}

TEST(deep_recursion_is_truncated)
{
	set_up();
	innermost = expect_truncated_stack;
	call_recursively(10000);
}

TEST(falls_back_to_frame_pointers)
{
	uint64_t stack[8] = { 0 };
	struct kp_unwind_registers registers = { .pc = 0x1000,
						 .known = 1U << KP_UNWIND_SP | 1U << KP_UNWIND_FP };

	stack[2] = (uint64_t)&stack[6];
	stack[3] = 0x2001;
	stack[7] = 0x3001;
	stack_low = registers.value[KP_UNWIND_SP] = (uint64_t)stack;
	stack_high = stack_low + sizeof stack;
	registers.value[KP_UNWIND_FP] = (uint64_t)&stack[2];

	struct trace trace = unwind_stack(&registers, nullptr);

	ck_assert(trace.is_complete && trace.depth == 3);
	ck_assert(trace.addresses[1] == 0x2000 && trace.addresses[2] == 0x3000);

	stack[6] = (uint64_t)&stack[2];
	trace = unwind_stack(&registers, nullptr);
	ck_assert(!trace.is_complete && trace.depth == 3);
}

static _Atomic size_t unwind_count, incomplete_count;

static void unwind_signal_context(int signal, siginfo_t *info, void *context)
{
	const struct kp_unwind_registers registers = get_registers(context);

	(void)signal, (void)info;
	stack_low = registers.value[KP_UNWIND_SP];
	incomplete_count += !unwind_stack(&registers, cache).is_complete;
	unwind_count++;
}

/* Its first call to each of these goes through the PLT and the dynamic linker's resolver. */
static void call_into_libc(void)
{
	char text[64];

	snprintf(text, sizeof text, "%f %s", strtod("1.5", nullptr), strerror(1));
	keep_alive(strfry(text));
}

TEST(unwinds_from_every_instruction)
{
#ifdef __x86_64__
	set_up();
	innermost = call_into_libc;
	sigaction(SIGTRAP,
		  &(struct sigaction){ .sa_sigaction = unwind_signal_context,
				       .sa_flags = SA_SIGINFO },
		  nullptr);
	__builtin_ia32_writeeflags_u64(__builtin_ia32_readeflags_u64() | 0x100);
	call_recursively(2);
	__builtin_ia32_writeeflags_u64(__builtin_ia32_readeflags_u64() & ~0x100ULL);
	ck_assert_uint_gt(unwind_count, 2000);
	/* The compiler emits no CFI for the pushf and popf above. */
	ck_assert_uint_le(incomplete_count, 4);
#else
	(void)unwind_signal_context, (void)call_into_libc;
	skip("a program can step through itself only on x86-64");
#endif
}

static void unwind_repeatedly(void)
{
	const struct trace expected = unwind_current_stack(nullptr);

	for (uint32_t i = 0; i < 20000; i++) {
		const struct trace trace = unwind_current_stack(cache);

		/* Simulates torn cache entries, as left by an interrupted writer. */
		for (uint32_t j = 0; j < 16; j++)
			__atomic_store_n(&cache[(i * 16 + j) * 7919 % KP_COUNT_OF(cache)], i,
					 __ATOMIC_RELAXED);
		incomplete_count += trace.depth != expected.depth ||
				    memcmp(trace.addresses + 2, expected.addresses + 2,
					   (trace.depth - 2) * sizeof *trace.addresses) != 0;
		unwind_count++;
	}
}

static void *unwind_in_thread(void *depth)
{
	find_stack();
	call_recursively((int)(intptr_t)depth);
	return nullptr;
}

TEST(threads_share_a_cache)
{
	pthread_t threads[4];

	set_up();
	innermost = unwind_repeatedly;
	for (size_t i = 0; i < KP_COUNT_OF(threads); i++)
		pthread_create(&threads[i], nullptr, unwind_in_thread, (void *)i);
	for (size_t i = 0; i < KP_COUNT_OF(threads); i++)
		pthread_join(threads[i], nullptr);
	ck_assert_uint_eq(unwind_count, 80000);
	ck_assert_uint_eq(incomplete_count, 0);
}

/* ---- Corrupt input ---- */

static uint64_t next_random(void)
{
	static uint64_t state = 0x2545f4914f6cdd1d;

	state ^= state << 13;
	state ^= state >> 7;
	return state ^= state << 17;
}

/* Copies `table` to just before a guard page, so that any read past its end faults. */
static uint8_t *copy_to_guarded_mapping(struct kp_unwind_table *table)
{
	const size_t page = (size_t)getpagesize();
	const size_t mapped_size = KP_ROUND_UP(table->size, page);
	uint8_t *memory = mmap(nullptr, mapped_size + 2 * page, PROT_NONE,
			       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	uint8_t *copy = memory + page + mapped_size - table->size;

	ck_assert_int_eq(mprotect(memory + page, mapped_size, PROT_READ | PROT_WRITE), 0);
	table->bytes = memcpy(copy, table->bytes, table->size);
	return copy;
}

static void unwind_with_corrupt_tables(void)
{
	struct kp_unwind_table *table = &objects[0].table;
	const uint8_t *original = table->bytes;
	uint8_t *bytes = copy_to_guarded_mapping(table);
	const size_t first = table->eh_frame_hdr - table->start;
	static uint64_t index[1024];

	for (int round = 0; round < 20000; round++) {
		memcpy(bytes + first, original + first, table->size - first);
		for (uint64_t corruptions = 1ULL << next_random() % 9; corruptions > 0;
		     corruptions--)
			bytes[first + next_random() % (table->size - first)] =
				(uint8_t)next_random();
		if (round % 16 == 0)
			kp_unwind_build_index(table, table->start + next_random() % table->size,
					      UINT64_MAX, index, sizeof index);
		incomplete_count += !unwind_current_stack(nullptr).is_complete;
	}
}

TEST(corrupt_tables_truncate_stacks)
{
	set_up();
	call_through_all_frame_types(unwind_with_corrupt_tables);
	ck_assert_uint_gt(incomplete_count, 1000);
	ck_assert_uint_lt(incomplete_count, 19000);
}

static uint64_t get_random_word(void)
{
	const struct object *object = &objects[next_random() % object_count];

	switch (next_random() % 8) {
	case 0:
		return next_random();
	case 1:
		return next_random() % 16 - 8;
	case 2:
	case 3:
	case 4:
		return stack_low + next_random() % (stack_high - stack_low) / 8 * 8;
	default:
		return object->text_start + next_random() % (object->text_end - object->text_start);
	}
}

TEST(random_stack_contents_give_bounded_depth)
{
	static uint64_t stack[4096];
	size_t frames = 0;

	set_up();
	stack_low = (uint64_t)stack;
	stack_high = stack_low + sizeof stack;
	for (size_t i = 0; i < KP_COUNT_OF(stack); i++)
		stack[i] = get_random_word();
	for (int round = 0; round < 200000; round++) {
		struct kp_unwind_registers registers = { .pc = get_random_word(),
							 .known = (uint32_t)next_random() |
								  1U << KP_UNWIND_SP };

		for (size_t i = 0; i < KP_UNWIND_REGISTERS; i++)
			registers.value[i] = get_random_word();
		stack[next_random() % KP_COUNT_OF(stack)] = get_random_word();

		const struct trace trace = unwind_stack(&registers, round % 2 ? cache : nullptr);

		if (trace.depth < 1 || trace.depth >= MAX_FRAMES ||
		    trace.addresses[0] != registers.pc)
			ck_abort_msg("round %d returned %zu frames", round, trace.depth);
		frames += trace.depth - 1;
	}
	ck_assert_uint_gt(frames, 10000);
}
