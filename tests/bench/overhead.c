/* The CPU time that sampling adds to whole jobs, recorder included, compared with perf. */
#include <math.h>

#include "tests/bench/bench.h"

#define LONG_RUN_SECONDS 30
#define SCRIPT_PROCESS_COUNT 1500

enum profiler_index {
	NO_PROFILER,
	PERF,
	FIXED_RATE,
	DEFAULT_RATE,
	PROFILER_COUNT
};

static const struct profiler {
	const char *title;
	const char *prefix;
	const char *output_directory; /* nullptr unless it is kgmonctl */
} profilers[PROFILER_COUNT] = {
	[NO_PROFILER] = { "none", "", nullptr },
	[PERF] = { "`perf record -g -F 1000`", PERF_RECORD "-F 1000 -g ", nullptr },
	[FIXED_RATE] = { "`kgmonctl run --rate 1000`", "kgmonctl run --rate 1000 -o fixed -- ",
			 "fixed" },
	[DEFAULT_RATE] = { "`kgmonctl run`", "kgmonctl run -o default -- ", "default" },
};

static double read_unsampled_percent(const struct profiler *profiler)
{
	json_t *report = read_report(format_string("%s/gmon.kprof", profiler->output_directory));
	const double percent = get_unsampled_percent(report);

	json_decref(report);
	return percent;
}

/* `baseline` is the CPU time that the job needs without a profiler. */
static void print_overhead(const char *title, const double cpu[PROFILER_COUNT],
			   const double baseline[PROFILER_COUNT])
{
	const double perf_percent = (cpu[PERF] / baseline[PERF] - 1) * 100;

	print_table_header(title, "Profiler|CPU time, s|Overhead, %|Unsampled, %|"
				  "Overhead minus perf's, points|Target|Verdict");
	for (size_t i = 0; i < PROFILER_COUNT; i++) {
		const double percent = (cpu[i] / baseline[i] - 1) * 100;

		print_row("%s|%.3f|%.2f|%s", profilers[i].title, cpu[i], percent,
			  profilers[i].output_directory
				  ? format_string("%.1f|%+.2f|%s",
						  read_unsampled_percent(&profilers[i]),
						  percent - perf_percent,
						  check_max(percent - perf_percent, 0))
				  : "|||");
	}
}

static void compare_job(const char *title, const char *command, const char *setup, unsigned rounds)
{
	struct benchmark benchmarks[PROFILER_COUNT];
	double cpu[PROFILER_COUNT], baseline[PROFILER_COUNT];

	run_command("mkdir fixed default");
	for (size_t i = 0; i < PROFILER_COUNT; i++)
		benchmarks[i] = (struct benchmark){ .command = format_string(
							    "%s%s", profilers[i].prefix, command),
						    .setup = setup };
	run_benchmarks(benchmarks, PROFILER_COUNT, rounds);
	for (size_t i = 0; i < PROFILER_COUNT; i++) {
		cpu[i] = benchmarks[i].cpu;
		baseline[i] = benchmarks[NO_PROFILER].cpu;
	}
	print_overhead(title, cpu, baseline);
}

/*
 * A run's baseline is its own useful time (see programs/spinner.c) plus the machine's interrupts,
 * so a change of processor speed between runs has no effect, and one round is enough.
 */
void bench_long_run(void)
{
	const double seconds = scale_workload(LONG_RUN_SECONDS);
	double cpu[PROFILER_COUNT], baseline[PROFILER_COUNT], unprofiled_ratio = NAN;

	run_command("mkdir fixed default");
	for (size_t i = 0; i < PROFILER_COUNT; i++) {
		cpu[i] = measure_cpu_seconds(
			format_string("%s../spinner %g", profilers[i].prefix,
				      i == NO_PROFILER ? seconds / 3 : seconds));

		FILE *output = open_output();
		const double useful_seconds = read_spin_times(output).useful_seconds;

		fclose(output);
		if (i == NO_PROFILER)
			unprofiled_ratio = cpu[i] / useful_seconds;
		baseline[i] = useful_seconds * unprofiled_ratio;
	}
	print_overhead(format_string("Sampling a spin loop for %g s, recorder included", seconds),
		       cpu, baseline);
}

/* Includes the cache misses that samples cause, but also the machine's drift between runs. */
void bench_long_duktape(void)
{
	const double seconds_per_round = measure_cpu_seconds("../duk-O2 ../workload.js 50") / 50;
	const double seconds = scale_workload(LONG_RUN_SECONDS);

	compare_job(
		format_string("Sampling Duktape for %g s, recorder included", seconds),
		format_string("../duk-O2 ../workload.js %.0f", ceil(seconds / seconds_per_round)),
		nullptr, 1);
}

void bench_make(void)
{
	const char *goal = scale_workload(1) < 1 ? "objects/gtest-assertion-result.o" : "";

	compare_job("Sampling `make -j2` of GoogleTest, recorder included",
		    format_string("make -s -j2 -f " PROGRAM_SOURCES "googletest.mk %s", goal),
		    "rm -rf objects", 3);
}

void bench_script(void)
{
	const double process_count = 5 * ceil(scale_workload(SCRIPT_PROCESS_COUNT) / 5);

	compare_job(format_string("Sampling a script of %.0f short processes, recorder included",
				  process_count),
		    format_string("sh " PROGRAM_SOURCES "short_processes.sh %.0f", process_count),
		    "kgmonctl clean", 5);
	print_table_header("Coverage of that script", "Profiler|Unsampled, %|Target|Verdict");
	for (size_t i = FIXED_RATE; i <= DEFAULT_RATE; i++) {
		const double percent = read_unsampled_percent(&profilers[i]);

		print_row("%s|%.1f|%s", profilers[i].title, percent, check_max(percent, 30));
	}
}
