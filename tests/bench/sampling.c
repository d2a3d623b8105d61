/* Sampling and report generation, compared with perf and gprof. */
#include <math.h>

#include "tests/bench/bench.h"

static const struct workload {
	const char *title;
	const char *command;
} sampled[] = {
	{ "Duktape -O2", "../duk-O2 ../workload.js 100" },
	{ "nlohmann-json -O2", "../json-O2 400" },
};

static void compare_overhead(const struct workload *workload)
{
	struct benchmark benchmarks[] = {
		{ .command = workload->command },
		{ .command = format_string(PERF_RECORD "-F 1000 -g %s", workload->command) },
		{ .command = format_string("kgmonctl run -- %s", workload->command) },
	};

	run_benchmarks(benchmarks, KP_COUNT_OF(benchmarks), 7);

	const double ratio = benchmarks[2].cpu / benchmarks[1].cpu;

	print_row("%s|%.3f|%.3f|%.3f|%.3f|%s", workload->title, benchmarks[0].cpu,
		  benchmarks[1].cpu, benchmarks[2].cpu, ratio, check_max(ratio, 1));
}

static double measure_output_size(const char *command, const char *file)
{
	return run_command(command) ? get_file_size(file) : NAN;
}

static void compare_size(const struct workload *workload)
{
	const double perf = measure_output_size(
		format_string(PERF_RECORD "-F 1000 --call-graph dwarf %s", workload->command),
		"perf.data");
	const double kernelprof = measure_output_size(
		format_string("kgmonctl run -- %s", workload->command), "gmon.kprof");

	print_row("%s|%.0f|%.0f|%.0f|%s", workload->title, perf / 1024, kernelprof / 1024,
		  perf / kernelprof, check_min(perf / kernelprof, 50));
}

void bench_sampling(void)
{
	print_table_header(
		"Sampling with stacks at 1 kHz: CPU seconds, with the recorder's",
		"Workload|plain|perf record -g|kgmonctl run|ours over perf|Target|Verdict");
	for (size_t i = 0; i < KP_COUNT_OF(sampled); i++)
		compare_overhead(&sampled[i]);
	print_table_header(
		"Size of that profile, in KB",
		"Workload|perf record --call-graph dwarf|gmon.kprof|perf over ours|Target|Verdict");
	for (size_t i = 0; i < KP_COUNT_OF(sampled); i++)
		compare_size(&sampled[i]);
}

/* All three tools read one run's output. gprof also runs after perf, for equally cold caches. */
static void compare_reports(const char *title, const char *program, const char *arguments,
			    unsigned rounds)
{
	struct benchmark benchmarks[] = {
		{ .command = format_string("gprof -b %s gmon.out", program),
		  .setup = "perf report --stdio" },
		{ .command = "perf report --stdio" },
		{ .command = "kgmonctl report --graph gmon.kprof" },
	};

	if (!run_command(format_string(PERF_RECORD "-F 1000 -g env " PRELOADED "%s %s", program,
				       arguments)))
		run_command(format_string(PRELOADED "%s %s", program, arguments));
	run_benchmarks(benchmarks, KP_COUNT_OF(benchmarks), rounds);

	const double ratio =
		fmin(benchmarks[0].elapsed, benchmarks[1].elapsed) / benchmarks[2].elapsed;

	print_row("%s|%.2f|%.2f|%.2f|%.2f|%s", title, benchmarks[0].elapsed * MS,
		  benchmarks[1].elapsed * MS, benchmarks[2].elapsed * MS, ratio,
		  check_min(ratio, 2));
}

void bench_reports(void)
{
	print_table_header(
		"Printing the call graph: elapsed ms",
		"Program|gprof|perf report|kgmonctl report --graph|the faster peer over ours|Target|"
		"Verdict");
	compare_reports("10 functions", "../sized-tiny", "work 1", 41);
	compare_reports("Duktape", "../duk-O2-pg", "../workload.js 60", 10);
	compare_reports("100,000 functions", "../sized-large", "work 1", 7);
}
