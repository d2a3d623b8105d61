/*
 * Framework for the programs in scenarios/. Each SCENARIO reproduces one behaviour of real
 * programs, and argv[1] selects it. It REQUIREs the results of an unprofiled run, and prints
 * expected call counts and times, which the test compares with the profile. Expectations with the
 * same key are summed.
 */
#ifndef KP_TESTS_PROGRAMS_SCENARIO_H
#define KP_TESTS_PROGRAMS_SCENARIO_H

#include "tests/programs/work.h"

struct scenario {
	const char *name;
	void (*run)(void);
};

#define SCENARIO(name)                                                                      \
	OUT_OF_LINE static void name(void);                                                 \
	__attribute__((used, section("scenarios"))) static struct scenario name##_entry = { \
		#name, name                                                                 \
	};                                                                                  \
	static void name(void)

/* Async-signal-safe in glibc, for these format strings. */
#define EXPECT_CALLS(function, count) print_line("calls " #function " %ld\n", (long)(count))
#define EXPECT_ARC(caller, callee, count) \
	print_line("arc " #caller " " #callee " %ld\n", (long)(count))
#define EXPECT_SELF_MS(function, ms) print_line("self " #function " %ld\n", (long)(ms))
#define EXPECT_TOTAL_MS(function, ms) print_line("total " #function " %ld\n", (long)(ms))

/* The arguments after the scenario's name. */
static char **arguments;

OUT_OF_LINE __attribute__((unused)) static void leaf(void)
{
	BARRIER();
}

OUT_OF_LINE __attribute__((unused)) static void call_leaf(long count)
{
	for (long i = 0; i < count; i++)
		leaf();
	EXPECT_CALLS(leaf, count);
}

/*
 * Spins for 2 ms of wall-clock time. Reading the CPU clock lets the scheduler preempt a thread
 * between ticks, so under load a thread that reads it often can miss every tick.
 */
OUT_OF_LINE __attribute__((unused)) static void step(void)
{
	for (const double deadline_ms = read_clock_ms(CLOCK_MONOTONIC) + 2;
	     read_clock_ms(CLOCK_MONOTONIC) < deadline_ms;)
		SPIN(40000);
}

/* The standard workload: 40 calls to step, with expectations for their count and self time. */
OUT_OF_LINE __attribute__((unused)) static void work(void)
{
	const double before = get_thread_cpu_ms();

	for (int i = 0; i < 40; i++)
		step();
	EXPECT_SELF_MS(step, get_thread_cpu_ms() - before);
	EXPECT_CALLS(step, 40);
}

OUT_OF_LINE __attribute__((unused)) static void *work_in_thread(void *result)
{
	work();
	return result;
}

/* Re-executes this program with scenario `name`. */
UNINSTRUMENTED void exec_scenario(const char *name)
{
	execl("/proc/self/exe", program_invocation_name, name, (char *)NULL);
	REQUIRE(!"exec failed");
}

extern struct scenario __start_scenarios[], __stop_scenarios[];

OUT_OF_LINE int main(int argc, char **argv)
{
	for (const struct scenario *entry = __start_scenarios; entry < __stop_scenarios; entry++) {
		if (argc > 1 && strcmp(argv[1], entry->name) == 0) {
			arguments = argv + 2;
			entry->run();
			return 0;
		}
	}
	for (const struct scenario *entry = __start_scenarios; entry < __stop_scenarios; entry++)
		puts(entry->name);
	return 2;
}

#endif
