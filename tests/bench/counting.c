/* Overhead of call counting and tracing. */
#include <math.h>

#include "tests/bench/bench.h"

/* Each program is built as NAME and as NAME-pg. */
static const struct workload {
	const char *title;
	const char *program;
	const char *arguments;
} workloads[] = {
	{ "Duktape -O2", "../duk-O2", "../workload.js 32" },
	{ "Duktape -O0", "../duk-O0", "../workload.js 10" },
	{ "nlohmann-json -O2", "../json-O2", "120" },
	{ "nlohmann-json -O0", "../json-O0", "10" },
};

enum variant {
	BASELINE,
	GLIBC_ON,
	GLIBC_OFF,
	ON,
	ON_UNPATCHED,
	OFF,
	PARKED,
	VARIANT_COUNT
};

static const char *const prefixes[VARIANT_COUNT] = {
	[BASELINE] = "",
	[GLIBC_ON] = "",
	[GLIBC_OFF] = "BENCH_SWITCH=moncontrol ",
	[ON] = PRELOADED,
	[ON_UNPATCHED] = PRELOADED "KERNELPROF_REWRITE=off ",
	[OFF] = PRELOADED "KERNELPROF_START=off ",
	[PARKED] = PRELOADED "KERNELPROF_START=parked ",
};

/* Prints a row, and stores in `ratios` each variant's CPU time relative to BASELINE. */
static void measure_counting(const struct workload *workload, double ratios[VARIANT_COUNT])
{
	struct benchmark benchmarks[VARIANT_COUNT] = { 0 };

	for (int variant = 0; variant < VARIANT_COUNT; variant++)
		benchmarks[variant].command =
			format_string("%s%s%s %s", prefixes[variant], workload->program,
				      variant == BASELINE ? "" : "-pg", workload->arguments);
	run_benchmarks(benchmarks, VARIANT_COUNT, 11);

	const char *cells = format_string("%s|%.3f", workload->title, benchmarks[BASELINE].cpu);

	ratios[BASELINE] = 1;
	for (int variant = GLIBC_ON; variant < VARIANT_COUNT; variant++) {
		ratios[variant] = benchmarks[variant].cpu / benchmarks[BASELINE].cpu;
		cells = format_string("%s|%.2f", cells, ratios[variant]);
	}
	print_row("%s|%.1f", cells, get_overhead_ratio(1, ratios[GLIBC_ON], ratios[ON]));
}

void bench_counting(void)
{
	double ratios[KP_COUNT_OF(workloads)][VARIANT_COUNT];
	double product = 1;
	const size_t count = KP_COUNT_OF(workloads);

	print_table_header("Counting calls: CPU time over the build without -pg",
			   "Workload|plain, s|glibc on|glibc off|on|on, not rewritten|off|parked|"
			   "glibc adds, times ours");
	for (size_t i = 0; i < count; i++) {
		measure_counting(&workloads[i], ratios[i]);
		product *= get_overhead_ratio(1, ratios[i][GLIBC_ON], ratios[i][ON]);
	}

	const double mean = pow(product, 1 / (double)count);

	print_table_header("Counting calls: targets", "Figure|Measured|Target|Verdict");
	print_row("What glibc adds, times ours: geometric mean|%.1f|%s", mean, check_min(mean, 6));
	print_row("The same, against the goal|%.1f|%s", mean, check_min(mean, 10));
	for (size_t i = 0; i < count; i++)
		print_row("Parked over plain: %s|%.3f|%s", workloads[i].title, ratios[i][PARKED],
			  check_max(ratios[i][PARKED], 1.07));
}

/* CPU nanoseconds per call that `measured` adds to `baseline`. */
static double get_overhead_ns_per_call(const struct benchmark *measured,
				       const struct benchmark *baseline, double calls)
{
	return (measured->cpu - baseline->cpu) * NS / calls;
}

void bench_threads(void)
{
	/* glibc is so much slower that it gets fewer calls. */
	enum {
		CALLS = 200000000,
		GLIBC_CALLS = 10000000
	};
	struct benchmark benchmarks[2][4] = { 0 };
	double kernelprof[2];

	for (int i = 0; i < 2; i++) {
		benchmarks[i][0].command = format_string("../calls %d %d", i + 1, GLIBC_CALLS);
		benchmarks[i][1].command = format_string("../calls-pg %d %d", i + 1, GLIBC_CALLS);
		benchmarks[i][2].command = format_string("../calls %d %d", i + 1, CALLS);
		benchmarks[i][3].command =
			format_string(PRELOADED "../calls-pg %d %d", i + 1, CALLS);
	}
	run_benchmarks((struct benchmark *)benchmarks, sizeof benchmarks / sizeof benchmarks[0][0],
		       9);
	print_table_header("CPU time added to one call, in ns; all threads call the same function",
			   "Threads|glibc|kernelprof|Target|Verdict");
	for (int i = 0; i < 2; i++) {
		kernelprof[i] =
			get_overhead_ns_per_call(&benchmarks[i][3], &benchmarks[i][2], CALLS);
		print_row(
			"%d|%.2f|%.2f|%s", i + 1,
			get_overhead_ns_per_call(&benchmarks[i][1], &benchmarks[i][0], GLIBC_CALLS),
			kernelprof[i],
			i == 0 ? "|"
			       : check_max(kernelprof[1], round(kernelprof[0] * 110 + 10) / 100));
	}
}

#define CLOCK_ONLY "LD_PRELOAD=../clock-only.so "

enum tracer {
	UNTRACED,
	CLOCK_READ_ONLY,
	TRACING,
	UFTRACE,
	UFTRACE_NO_LIBCALL,
	TRACER_COUNT
};

static void run_tracer_benchmarks(struct benchmark benchmarks[TRACER_COUNT], const char *program,
				  const char *arguments)
{
	benchmarks[UNTRACED].command = format_string("%s %s", program, arguments);
	benchmarks[CLOCK_READ_ONLY].command =
		format_string(CLOCK_ONLY "%s-pg %s", program, arguments);
	benchmarks[TRACING].command =
		format_string(PRELOADED "KERNELPROF_TRACE=1 %s-pg %s", program, arguments);
	benchmarks[UFTRACE].command = format_string("uftrace record %s-pg %s", program, arguments);
	benchmarks[UFTRACE_NO_LIBCALL].command =
		format_string("uftrace record --no-libcall %s-pg %s", program, arguments);
	benchmarks[UFTRACE].setup = benchmarks[UFTRACE_NO_LIBCALL].setup = "rm -rf uftrace.data";
	run_benchmarks(benchmarks, TRACER_COUNT, 7);
}

static void measure_tracing(const struct workload *workload)
{
	struct benchmark benchmarks[TRACER_COUNT] = { 0 };

	run_tracer_benchmarks(benchmarks, workload->program, workload->arguments);

	const double baseline = benchmarks[UNTRACED].cpu, uftrace = benchmarks[UFTRACE].cpu;
	const double ratio = get_overhead_ratio(baseline, uftrace, benchmarks[TRACING].cpu);

	print_row("%s|%.3f|%.3f|%.3f|%.3f|%.3f|%.1f|%.1f|%s", workload->title, baseline,
		  benchmarks[CLOCK_READ_ONLY].cpu, benchmarks[TRACING].cpu, uftrace,
		  benchmarks[UFTRACE_NO_LIBCALL].cpu,
		  get_overhead_ratio(baseline, uftrace, benchmarks[CLOCK_READ_ONLY].cpu), ratio,
		  check_min(ratio, 15));
}

static void measure_trace_call_overhead(void)
{
	enum {
		CALLS = 50000000
	};
	struct benchmark benchmarks[] = {
		{ .command = format_string("../calls 1 %d", CALLS) },
		{ .command = format_string(CLOCK_ONLY "../calls-pg 1 %d", CALLS) },
		{ .command =
			  format_string(PRELOADED "KERNELPROF_TRACE=1 ../calls-pg 1 %d", CALLS) },
		{ .command = format_string(PRELOADED "../calls-pg 1 %d", CALLS) },
		{ .command =
			  format_string(PRELOADED "BENCH_SWITCH=trace ../calls-pg 1 %d", CALLS) },
	};

	run_benchmarks(benchmarks, KP_COUNT_OF(benchmarks), 5);

	const double counting = get_overhead_ns_per_call(&benchmarks[3], benchmarks, CALLS);
	const double after_tracing = get_overhead_ns_per_call(&benchmarks[4], benchmarks, CALLS);

	print_table_header("Tracing: CPU time added to one call, in ns",
			   "Work|Added|Target|Verdict");
	print_row("Reading the cycle counter, the floor|%.2f||",
		  get_overhead_ns_per_call(&benchmarks[1], benchmarks, CALLS));
	print_row("Counting and tracing|%.2f||",
		  get_overhead_ns_per_call(&benchmarks[2], benchmarks, CALLS));
	print_row("Counting|%.2f||", counting);
	print_row("Counting, after tracing was switched on and off|%.2f|%s", after_tracing,
		  check_max(after_tracing, round(counting * 110 + 10) / 100));
}

void bench_tracing(void)
{
	static const struct workload traced[] = {
		{ "5 million empty calls", "../calls", "1 5000000" },
		{ "Duktape -O2", "../duk-O2", "../no-throws.js 4" },
		{ "nlohmann-json -O2", "../json-O2", "12" },
	};

	print_table_header("Tracing: CPU seconds, with the recorder's",
			   "Workload|plain|floor|tracing|uftrace record|the same, --no-libcall|"
			   "uftrace record adds, times the floor|times ours|Target|Verdict");
	for (size_t i = 0; i < KP_COUNT_OF(traced); i++)
		measure_tracing(&traced[i]);
	measure_trace_call_overhead();
}
