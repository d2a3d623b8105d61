/* Runtime overhead of process and thread creation and exit. */
#include <math.h>

#include "tests/bench/bench.h"

static const struct event {
	const char *title;
	const char *mode;
	unsigned repeats;
	unsigned rounds;
	double target_us; /* or 0 */
} events[] = {
	{ "Start and exit, with the profile written", "nothing", 1, 200, 1000 },
	{ "Fork; the child calls _exit", "fork", 50, 20, 300 },
	{ "Fork; the child calls exit and writes its profile", "fork-exit", 50, 20, 0 },
	{ "Create and join a thread", "thread", 2000, 20, 100 },
};

static void time_event(const struct event *event)
{
	const char *arguments = format_string("%s %u", event->mode, event->repeats);
	struct benchmark benchmarks[] = {
		{ .command = format_string("../events %s", arguments) },
		{ .command = format_string("../events-pg %s", arguments) },
		{ .command = format_string(PRELOADED "../events-pg %s", arguments),
		  .setup = "kgmonctl clean" },
	};

	run_benchmarks(benchmarks, KP_COUNT_OF(benchmarks), event->rounds);

	const double scale = US / event->repeats;
	const double kernelprof = (benchmarks[2].elapsed - benchmarks[0].elapsed) * scale;

	print_row("%s|%.0f|%.0f|%.0f|%s", event->title, benchmarks[0].elapsed * scale,
		  (benchmarks[1].elapsed - benchmarks[0].elapsed) * scale, kernelprof,
		  event->target_us > 0 ? check_max(kernelprof, event->target_us) : "|");
}

static void time_empty_run(void)
{
	struct benchmark benchmarks[] = {
		{ .command = "true" },
		{ .command = PERF_RECORD "true" },
		{ .command = "kgmonctl run -- true" },
	};

	run_benchmarks(benchmarks, KP_COUNT_OF(benchmarks), 10);

	const double ratio = benchmarks[1].elapsed / benchmarks[2].elapsed;

	print_table_header(
		"Profiling `true`: elapsed ms",
		"true|perf record -N --no-bpf-event|kgmonctl run|perf over ours|Target|Verdict");
	print_row("%.2f|%.2f|%.2f|%.1f|%s", benchmarks[0].elapsed * MS, benchmarks[1].elapsed * MS,
		  benchmarks[2].elapsed * MS, ratio, check_min(ratio, 5));
}

void bench_processes(void)
{
	print_table_header("Processes and threads: elapsed µs for each",
			   "Event|plain|glibc adds|kernelprof adds|Target|Verdict");
	for (size_t i = 0; i < KP_COUNT_OF(events); i++)
		time_event(&events[i]);
}

/* Subtracts a run without threads, so the profiler's own start and exit are excluded. */
static void time_new_threads(void)
{
	static const struct {
		const char *title;
		const char *prefix;
		bool has_target;
	} profilers[] = {
		{ "none", "", false },
		{ "`perf record -g -F 1000`", PERF_RECORD "-F 1000 -g ", false },
		{ "`kgmonctl run`", "kgmonctl run -- ", true },
		{ "`kgmonctl run --in-process`", "kgmonctl run --in-process -- ", true },
	};
	const double thread_count = ceil(scale_workload(10'000));
	struct benchmark empty[KP_COUNT_OF(profilers)], threaded[KP_COUNT_OF(profilers)];

	for (size_t i = 0; i < KP_COUNT_OF(profilers); i++) {
		const char *command = format_string("%s../events thread", profilers[i].prefix);

		empty[i] = (struct benchmark){ .command = format_string("%s 0", command) };
		threaded[i] = (struct benchmark){ .command = format_string("%s %.0f", command,
									   thread_count) };
	}
	run_benchmarks(empty, KP_COUNT_OF(profilers), 5);
	run_benchmarks(threaded, KP_COUNT_OF(profilers), 5);
	print_table_header("Creating and joining a thread: CPU µs, recorder included",
			   "Profiler|Per thread|Overhead|Target|Verdict");
	for (size_t i = 0; i < KP_COUNT_OF(profilers); i++) {
		const double thread_us = (threaded[i].cpu - empty[i].cpu) * US / thread_count;
		const double overhead_us =
			thread_us - (threaded[0].cpu - empty[0].cpu) * US / thread_count;

		print_row("%s|%.1f|%.1f|%s", profilers[i].title, thread_us, overhead_us,
			  profilers[i].has_target ? check_max(overhead_us, 100) : "|");
	}
}

void bench_startup(void)
{
	time_empty_run();
	time_new_threads();
}

void bench_build(void)
{
	static const struct {
		const char *title;
		const char *prefix;
		bool has_target;
	} profilers[] = {
		{ "none", "", false },
		{ "`kgmonctl run`", "kgmonctl run -- ", true },
		{ "`kgmonctl run --event timer`", "kgmonctl run --event timer -- ", false },
		{ "`perf record -g -F 1000`", PERF_RECORD "-F 1000 -g ", false },
	};
	struct benchmark benchmarks[KP_COUNT_OF(profilers)];

	for (size_t i = 0; i < KP_COUNT_OF(benchmarks); i++)
		benchmarks[i] = (struct benchmark){
			.command = format_string(
				"%smake -s -j2 -C ../source BUILD=%s/bench/scratch/again runtime",
				profilers[i].prefix, build_directory),
			.setup = "rm -rf again"
		};
	run_benchmarks(benchmarks, KP_COUNT_OF(benchmarks), 5);
	print_table_header("Building libkernelprof with `make -j2`",
			   "Profiler|CPU seconds|added, %|Target|Verdict");
	for (size_t i = 0; i < KP_COUNT_OF(benchmarks); i++) {
		const double percent = (benchmarks[i].cpu / benchmarks[0].cpu - 1) * 100;

		print_row("%s|%.2f|%.1f|%s", profilers[i].title, benchmarks[i].cpu, percent,
			  profilers[i].has_target ? check_max(percent, 5) : "|");
	}
}
