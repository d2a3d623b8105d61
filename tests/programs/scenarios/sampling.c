/* Workloads whose CPU time is easily misattributed. */
#include "tests/programs/scenario.h"

#define TIMED(function, expect)                                 \
	do {                                                    \
		const double before = get_thread_cpu_ms();      \
		function();                                     \
		expect(function, get_thread_cpu_ms() - before); \
	} while (0)

static char buffer[1 << 20];

OUT_OF_LINE static void in_libc(void)
{
	void *(*volatile fill)(void *, int, size_t) = memset;

	for (const double deadline_ms = get_thread_cpu_ms() + 200;
	     get_thread_cpu_ms() < deadline_ms;)
		for (int i = 0; i < 8; i++)
			fill(buffer, i, sizeof buffer);
}

OUT_OF_LINE static void in_kernel(void)
{
	const int zeroes = open("/dev/zero", O_RDONLY);

	for (const double deadline_ms = get_thread_cpu_ms() + 200;
	     get_thread_cpu_ms() < deadline_ms;)
		REQUIRE(read(zeroes, buffer, sizeof buffer) > 0);
	close(zeroes);
}

OUT_OF_LINE static void in_program(void)
{
	BURN_MS(200);
}

/* The test checks in_kernel, since its time may be in [system]. */
SCENARIO(spends_time_in_libc_kernel_and_program)
{
	TIMED(in_libc, EXPECT_TOTAL_MS);
	in_kernel();
	TIMED(in_program, EXPECT_SELF_MS);
	EXPECT_SELF_MS(in_libc, 0);
	EXPECT_SELF_MS(in_kernel, 0);
}

/* Spins while the monotonic clock is in `millisecond`, and returns the CPU time used. */
#define DEFINE_PHASE(name)                                                  \
	OUT_OF_LINE static double name(long millisecond)                    \
	{                                                                   \
		const double before = get_thread_cpu_ms();                  \
		while ((long)read_clock_ms(CLOCK_MONOTONIC) == millisecond) \
			SPIN(2000);                                         \
		return get_thread_cpu_ms() - before;                        \
	}
DEFINE_PHASE(even_phase)
DEFINE_PHASE(odd_phase)

/* A tick at 100 or 250 Hz always falls in the same phase. */
SCENARIO(runs_in_phase_with_the_tick)
{
	double even_ms = 0, odd_ms = 0;

	while (even_ms + odd_ms < 800) {
		const long millisecond = (long)read_clock_ms(CLOCK_MONOTONIC);

		if (millisecond % 2)
			odd_ms += odd_phase(millisecond);
		else
			even_ms += even_phase(millisecond);
	}
	EXPECT_TOTAL_MS(even_phase, even_ms);
	EXPECT_TOTAL_MS(odd_phase, odd_ms);
}

OUT_OF_LINE static void *run_short_thread(void *cpu_ms)
{
	BURN_MS(1);
	*(double *)cpu_ms += get_thread_cpu_ms();
	return NULL;
}

SCENARIO(threads_shorter_than_a_tick)
{
	double cpu_ms = 0;

	for (int i = 0; i < 400; i++)
		join_thread(start_thread(run_short_thread, &cpu_ms));
	EXPECT_TOTAL_MS(run_short_thread, cpu_ms);
	TIMED(in_program, EXPECT_SELF_MS);
}

OUT_OF_LINE static void shared_callee(double ms)
{
	if (ms > 0)
		BURN_MS(ms);
}

OUT_OF_LINE static void cheap_caller(void)
{
	for (int i = 0; i < 999; i++)
		shared_callee(0);
}

OUT_OF_LINE static void expensive_caller(void)
{
	shared_callee(200);
}

SCENARIO(one_expensive_call_among_many_cheap_calls)
{
	TIMED(cheap_caller, EXPECT_TOTAL_MS);
	TIMED(expensive_caller, EXPECT_TOTAL_MS);
	EXPECT_ARC(cheap_caller, shared_callee, 999);
}

SCENARIO(exits_after_a_few_samples)
{
	step();
	EXPECT_CALLS(step, 1);
}

#define DEFINE_FAULT_GENERATOR(name)                                                  \
	OUT_OF_LINE static void name(volatile char *memory, size_t size, size_t page) \
	{                                                                             \
		for (size_t i = 0; i < size; i += page)                               \
			memory[i] = 1;                                                \
		madvise((void *)memory, size, MADV_DONTNEED);                         \
	}
DEFINE_FAULT_GENERATOR(faults_thrice)
DEFINE_FAULT_GENERATOR(faults_once)

/* 360,000 faults and 120,000: enough for some hundreds of samples on a fast machine. */
SCENARIO(faults_three_to_one)
{
	const size_t page = (size_t)sysconf(_SC_PAGESIZE);
	char *memory = map_memory(3000 * page, PROT_READ | PROT_WRITE);

	madvise(memory, 3000 * page, MADV_NOHUGEPAGE);
	for (int i = 0; i < 120; i++) {
		faults_thrice(memory, 3000 * page, page);
		faults_once(memory, 1000 * page, page);
	}
	EXPECT_CALLS(faults_once, 120);
}

/*
 * Loops `count` times with the stack and frame pointers set to `address`, which the CFI relies on.
 */
void spin_with_stack_at(uintptr_t address, long count);
#ifdef __x86_64__
__asm__(".text; .type spin_with_stack_at, @function; spin_with_stack_at: .cfi_startproc\n"
	"mov %rsp, %rax; mov %rbp, %rdx; mov %rdi, %rsp; mov %rdi, %rbp\n"
	"1: dec %rsi; jnz 1b\n"
	"mov %rax, %rsp; mov %rdx, %rbp; ret\n"
	".cfi_endproc; .size spin_with_stack_at, . - spin_with_stack_at");
#else
__asm__(".text; .type spin_with_stack_at, %function; spin_with_stack_at: .cfi_startproc\n"
	".cfi_def_cfa_offset 16; .cfi_offset 30, -8\n"
	"mov x2, sp; mov x3, x29; mov sp, x0; mov x29, x0\n"
	"1: subs x1, x1, 1; b.ne 1b\n"
	"mov sp, x2; mov x29, x3; ret\n"
	".cfi_endproc; .size spin_with_stack_at, . - spin_with_stack_at");
#endif

SCENARIO(has_an_invalid_stack_pointer)
{
	uintptr_t *cyclic_stack = (uintptr_t *)map_stack(1 << 16);
	const uintptr_t stack_pointers[] = { 0, (uintptr_t)map_memory(1 << 16, PROT_NONE) + 4096,
					     UINTPTR_MAX - 15, (uintptr_t)cyclic_stack };

	for (size_t i = 0; i < (1 << 16) / sizeof *cyclic_stack; i++)
		cyclic_stack[i] = (uintptr_t)spin_with_stack_at + 16;
	for (size_t i = 0; i < COUNT_OF(stack_pointers); i++)
		for (const double deadline_ms = get_thread_cpu_ms() + 30;
		     get_thread_cpu_ms() < deadline_ms;)
			spin_with_stack_at(stack_pointers[i], 1000000);
	work();
}

SCENARIO(runs_workload)
{
	work();
}
