/* Functions that are called often enough to be patched with a trampoline. */
#include <execinfo.h>
#include <link.h>
#include <stdatomic.h>

#include "tests/programs/own_code.h"
#include "tests/programs/restrictions.h"
#include "tests/programs/scenario.h"

#define HOT_CALL_COUNT 100000

/* Hot sites are patched only on x86-64. */
SCENARIO(hot_site_is_patched)
{
	const struct prologue original = read_prologue(leaf);

	call_leaf(1000000);
	REQUIRE(!has_prologue(leaf, original) && !has_writable_code());
}

SCENARIO(hot_site_is_not_patched)
{
	const struct prologue original = read_prologue(leaf);

	call_leaf(1000000);
	REQUIRE(has_prologue(leaf, original));
}

#define DEFINE_CALLER(n)                        \
	OUT_OF_LINE static void caller##n(void) \
	{                                       \
		leaf();                         \
	}
#define CALL_CALLER(n) caller##n();
#define EXPECT_CALLER_ARC(n) EXPECT_ARC(caller##n, leaf, HOT_CALL_COUNT / 2);
HUNDRED(DEFINE_CALLER, 1)

static void *call_through_every_caller(void *unused)
{
	for (int i = 0; i < HOT_CALL_COUNT / 2; i++) {
		HUNDRED(CALL_CALLER, 1)
	}
	HUNDRED(EXPECT_CALLER_ARC, 1)
	EXPECT_CALLS(leaf, 100 * HOT_CALL_COUNT / 2);
	return unused;
}

SCENARIO(alternates_between_100_callers)
{
	call_through_every_caller(NULL);
}

SCENARIO(four_threads_make_100_sites_hot)
{
	run_threads(4, call_through_every_caller);
}

SCENARIO(dominant_caller_changes)
{
	for (int i = 0; i < 3 * HOT_CALL_COUNT; i++)
		caller100();
	caller101();
	for (int i = 0; i < 5 * HOT_CALL_COUNT; i++)
		caller102();
	caller100();
	EXPECT_ARC(caller100, leaf, 3 * HOT_CALL_COUNT + 1);
	EXPECT_ARC(caller101, leaf, 1);
	EXPECT_ARC(caller102, leaf, 5 * HOT_CALL_COUNT);
}

static void *call_leaf_briefly(void *unused)
{
	call_leaf(10);
	return unused;
}

SCENARIO(new_threads_call_a_hot_site)
{
	call_leaf(HOT_CALL_COUNT);
	for (int i = 0; i < 10; i++)
		run_threads(20, call_leaf_briefly);
}

static void call_all_sites(void)
{
	call_leaf(HOT_CALL_COUNT);
	call_through_every_caller(NULL);
}

/* The child inherits the parent's trampolines, and both processes then create more. */
SCENARIO(parent_and_child_share_hot_sites)
{
	call_leaf(HOT_CALL_COUNT);

	const pid_t child = fork();

	call_all_sites();
	if (child != 0)
		wait_for_child(child);
}

static atomic_long signal_count;

static void call_in_handler(int number)
{
	(void)number;
	HUNDRED(CALL_CALLER, 1)
	signal_count++;
}

SCENARIO(signal_handlers_interrupt_site_patching)
{
	install_signal_handler(SIGALRM, call_in_handler, SA_RESTART);
	set_interval_timer(ITIMER_REAL, 300);
	for (int i = 0; i < HOT_CALL_COUNT; i++) {
		HUNDRED(CALL_CALLER, 1)
	}
	block_all_signals();
	EXPECT_CALLS(leaf, 100 * (HOT_CALL_COUNT + signal_count));
	EXPECT_ARC(caller150, leaf, HOT_CALL_COUNT + signal_count);
}

static void *expected_frame;

static void require_complete_backtrace(int number)
{
	void *frames[32];
	int count = backtrace(frames, COUNT_OF(frames));

	(void)number;
	while (count > 0 && frames[count - 1] != expected_frame)
		count--;
	REQUIRE(count > 0);
	signal_count++;
}

/*
 * Unwinds from a signal handler, as a crash reporter does. Some signals interrupt the trampoline.
 */
SCENARIO(backtrace_unwinds_from_any_instruction)
{
	void *frames[1];
	long count = 0;

	backtrace(frames, 1); /* loads the unwinder */
	expected_frame = __builtin_return_address(0);
	call_leaf(HOT_CALL_COUNT);
	install_signal_handler(SIGALRM, require_complete_backtrace, 0);
	set_interval_timer(ITIMER_REAL, 500);
	for (; signal_count < 300; count++)
		leaf();
	block_all_signals();
	EXPECT_CALLS(leaf, count);
}

#ifdef __x86_64__
struct object_search {
	uintptr_t address;
	int match_count;
	uintptr_t eh_frame_hdr;
	unsigned long long load_count;
};

static int match_object(struct dl_phdr_info *object, size_t size, void *argument)
{
	struct object_search *search = argument;
	uintptr_t eh_frame_hdr = 0;
	bool contains_address = false;

	REQUIRE(size >= sizeof *object);
	search->load_count = object->dlpi_adds;
	for (int i = 0; i < object->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
		const uintptr_t start = object->dlpi_addr + segment->p_vaddr;

		if (segment->p_type == PT_LOAD && search->address - start < segment->p_memsz)
			contains_address = true;
		if (segment->p_type == PT_GNU_EH_FRAME)
			eh_frame_hdr = start;
	}
	if (contains_address) {
		search->match_count++;
		search->eh_frame_hdr = eh_frame_hdr;
	}
	return 0;
}

static int stop_at_match(struct dl_phdr_info *object, size_t size, void *argument)
{
	const struct object_search *search = argument;

	REQUIRE(search->match_count == 0);
	match_object(object, size, argument);
	return search->match_count ? 7 : 0;
}

/* `function` must start with a call to __fentry__ that has been patched into a jump. */
static uintptr_t get_trampoline_address(void (*function)(void))
{
	const struct prologue prologue = read_prologue(function);
	const size_t opcode_offset = prologue.bytes[0] == 0x67;
	int32_t displacement;

	REQUIRE(prologue.bytes[opcode_offset] == 0xe9);
	memcpy(&displacement, prologue.bytes + opcode_offset + 1, sizeof displacement);
	return (uintptr_t)function + opcode_offset + 5 + (uintptr_t)(intptr_t)displacement;
}

/* An unwinder uses one lookup or the other, depending on the glibc that it was built against. */
SCENARIO(both_object_lookups_find_the_trampoline)
{
	struct object_search before = { 0 };
	struct dl_find_object found;

	dl_iterate_phdr(match_object, &before);
	call_leaf(HOT_CALL_COUNT);

	struct object_search full = { .address = get_trampoline_address(leaf) }, stopped = full;

	REQUIRE(_dl_find_object((void *)full.address, &found) == 0);
	REQUIRE(dl_iterate_phdr(match_object, &full) == 0);
	REQUIRE(full.match_count == 1);
	REQUIRE(full.eh_frame_hdr == (uintptr_t)found.dlfo_eh_frame);
	REQUIRE(full.load_count == before.load_count + 1);
	REQUIRE(dl_iterate_phdr(stop_at_match, &stopped) == 7);
}
#endif

SCENARIO(samples_in_the_trampoline_keep_their_callers)
{
	const double before = get_thread_cpu_ms();

	while (get_thread_cpu_ms() < before + 200)
		call_leaf(2000000);
	EXPECT_TOTAL_MS(call_leaf, get_thread_cpu_ms() - before);
}

SCENARIO(counts_hot_sites_under_mdwe)
{
	call_leaf(HOT_CALL_COUNT);
	deny_writable_code();
	call_all_sites();
	run_in_child(call_all_sites);
}

SCENARIO(counts_hot_sites_when_patching_is_denied)
{
	call_leaf(HOT_CALL_COUNT);
	deny_code_patching();
	call_all_sites();
	run_in_child(call_all_sites);
}

OUT_OF_LINE static void breakpoint_target(void)
{
	BARRIER();
}

SCENARIO(runs_under_a_debugger)
{
	call_leaf(HOT_CALL_COUNT);
	breakpoint_target();
	call_leaf(HOT_CALL_COUNT);
	work();
}

/* A small integer is just above the return address. The stub must not read it as the caller. */
OUT_OF_LINE static void call_with_stack_argument(long a, long b, long c, long d, long e, long f,
						 long g)
{
	(void)a, (void)b, (void)c, (void)d, (void)e, (void)f, (void)g;
	BARRIER();
}

SCENARIO(stack_argument_is_not_read_as_return_address)
{
	for (long i = 0; i < 4 * HOT_CALL_COUNT; i++)
		call_with_stack_argument(0, 0, 0, 0, 0, 0, i % 4);
	EXPECT_CALLS(call_with_stack_argument, 4 * HOT_CALL_COUNT);
}
