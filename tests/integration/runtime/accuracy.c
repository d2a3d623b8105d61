/*
 * Each function's sampled time matches its own CPU clock, which timed_workloads.c measures. With
 * perf, time in [unsampled] never counts towards a function. CK_VERBOSITY=verbose prints every
 * comparison.
 */
#include <math.h>
#include <time.h>

#include "tests/support/harness.h"
#include "tests/support/setups.h"

/*
 * The tolerance is STANDARD_ERROR_COUNT standard errors, plus a bias: MAX_BIAS of the expected
 * time, and MAX_SAMPLE_COST_SECONDS for each sample, since a thread's clock includes the signal
 * handler.
 */
#define STANDARD_ERROR_COUNT 4
#define MAX_BIAS 0.04
#define MAX_SAMPLE_COST_SECONDS 10e-6

/* Kernel time that [system] may hold for the sleep before each call of a kernel function. */
#define MAX_WAKEUP_COST_SECONDS 150e-6

#define DEFAULT_PERIOD_SECONDS 1e-3

struct workload {
	const char *name;
	bool counts_calls;     /* built with -pg */
	bool allows_shortfall; /* missing time may be in [system] or [unsampled] */
};

/* One line of the program's output. */
struct measurement {
	const char *function;
	const char *kind;
	long call_count;
	double seconds;
};

static double get_period_seconds(const struct setup *setup)
{
	const char *rate = setup->variable ? strstr(setup->variable, "RATE=") : nullptr;
	struct timespec tick;

	if (setup->sampler != SAMPLER_TICK)
		return rate ? 1 / strtod(rate + strlen("RATE="), nullptr) : DEFAULT_PERIOD_SECONDS;
	ck_assert_int_eq(clock_getres(CLOCK_MONOTONIC_COARSE, &tick), 0);
	return (double)tick.tv_nsec / 1e9;
}

/*
 * A call that lasts m periods at a random phase gets m samples on average. Below half a period
 * that is a Bernoulli trial, of variance m(1 - m). Above, rounding contributes at most 1/4, and
 * periods that are randomized by up to a half contribute m/12.
 */
static double get_tolerance_seconds(const struct measurement *measurement, double period_seconds)
{
	const double call_count = (double)measurement->call_count;
	const double mean = measurement->seconds / period_seconds / call_count;
	const double variance = mean < 0.5 ? mean * (1 - mean) : 0.25 + mean / 12;

	return STANDARD_ERROR_COUNT * sqrt(variance * call_count) * period_seconds +
	       (MAX_BIAS + MAX_SAMPLE_COST_SECONDS / period_seconds) * measurement->seconds;
}

static struct measurement parse_measurement(char *line)
{
	struct measurement measurement = { .function = strsep(&line, " ") };

	measurement.kind = strsep(&line, " ");
	ck_assert_msg(line, "unexpected output: %s", measurement.function);
	measurement.call_count = strtol(line, &line, 10);
	measurement.seconds = strtod(line, nullptr);
	return measurement;
}

/* Without `kgmonctl run`, each process writes its own file. */
static const json_t *read_merged_report(void)
{
	const char *const *files = (const char *const *)glob_files("./gmon.kprof*");

	if (list_length(files) == 1)
		return REPORT(files[0]);
	OK(run_command((struct command){
		.argv = join_lists(LIST(kgmonctl_path(), "merge", "-o", "merged.kprof"), files) }));
	return REPORT("./merged.kprof");
}

/* Writes one line to `log`, and returns whether the function's time is within the tolerance. */
static bool compare_time(FILE *log, const struct setup *setup, const struct workload *workload,
			 const struct measurement *measurement, const json_t *report)
{
	const bool is_kernel = strcmp(measurement->kind, "kernel") == 0;
	const bool is_off = strcmp(measurement->kind, "off") == 0;
	const double expected = is_off ? 0 : measurement->seconds;
	const double tolerance =
		is_off ? 0 : get_tolerance_seconds(measurement, get_period_seconds(setup));
	/* A kernel function makes its system calls through libc. */
	const double actual = is_kernel ? get_total_seconds(report, measurement->function)
					: get_self_seconds(report, measurement->function);
	double located = actual, max_located = expected + tolerance;

	if (is_kernel && setup->sampler != SAMPLER_WITH_KERNEL) {
		located += get_self_seconds(report, "[system]");
		max_located += MAX_WAKEUP_COST_SECONDS * (double)measurement->call_count;
	}

	const double declared_shortfall = workload->allows_shortfall
						  ? get_self_seconds(report, "[system]") +
							    get_self_seconds(report, "[unsampled]")
						  : 0;
	const bool is_within_tolerance = actual <= expected + tolerance && located <= max_located &&
					 located + declared_shortfall >= expected - tolerance;

	fprintf(log, "  %s: %.3f s, expected %.3f +/- %.3f%s\n", measurement->function, actual,
		expected, tolerance, is_within_tolerance ? "" : " (out of tolerance)");
	return is_within_tolerance;
}

static void check_call_count(const struct measurement *measurement, const json_t *report)
{
	const int64_t expected = strcmp(measurement->kind, "off") ? measurement->call_count : 0;
	const int64_t actual = get_calls(report, measurement->function);

	ck_assert_msg(actual == expected, "%s: %ld calls, expected %ld", measurement->function,
		      actual, expected);
}

static void check_workload(const struct setup *setup, struct workload workload)
{
	enter_setup(setup);
	unsetenv("KERNELPROF_RATE");

	const char *program =
		build_program("timed_workloads.c", BUILD(.injection_mode = setup->injection_mode,
							 .without_pg = !workload.counts_calls));
	const char *period_us = format_string("%.0f", 1e6 * get_period_seconds(setup));
	char *output = OK(run_command(make_setup_command(
				  setup, LIST(program, workload.name, period_us), nullptr)))
			       .out;
	const json_t *report = read_merged_report();
	char *comparisons;
	size_t size;
	FILE *log = open_memstream(&comparisons, &size);
	bool is_accurate = true;

	ck_assert_msg(*output, "workload %s measured no function", workload.name);
	fprintf(log, "%s, %s: [system] %.3f s, [unsampled] %.3f s, total %.3f s\n", workload.name,
		setup->name, get_self_seconds(report, "[system]"),
		get_self_seconds(report, "[unsampled]"), get_number(report, "seconds"));
	for (char *line; (line = strsep(&output, "\n")) && *line;) {
		const struct measurement measurement = parse_measurement(line);

		is_accurate &= compare_time(log, setup, &workload, &measurement, report);
		if (workload.counts_calls)
			check_call_count(&measurement, report);
	}
	fclose(log);
	ck_assert_msg(is_accurate, "%s", comparisons);
	if (strcmp(getenv_or("CK_VERBOSITY", ""), "verbose") == 0)
		dprintf(STDOUT_FILENO, "%s", comparisons);
}

#define WORKLOAD(...) ((struct workload){ .name = __VA_ARGS__ })

TEST_EACH(thread_per_request_with_equal_stages, perf_setups)
{
	check_workload(&perf_setups[_i], WORKLOAD("equal_threads"));
}

TEST_EACH(process_per_request_with_equal_stages, perf_setups)
{
	check_workload(&perf_setups[_i], WORKLOAD("equal_processes"));
}

TEST_EACH(thread_per_request_with_short_stages, perf_setups)
{
	check_workload(&perf_setups[_i], WORKLOAD("short_threads", .counts_calls = true));
}

TEST_EACH(process_per_request_with_short_stages, perf_setups)
{
	check_workload(&perf_setups[_i], WORKLOAD("short_processes", .counts_calls = true));
}

TEST_EACH(loop_in_phase_with_the_tick, perf_setups)
{
	check_workload(&perf_setups[_i], WORKLOAD("periodic_loop"));
}

TEST_EACH(short_moncontrol_windows, perf_setups)
{
	check_workload(&perf_setups[_i], WORKLOAD("short_windows", .counts_calls = true));
}

TEST_EACH(pool_threads_with_one_short_job, perf_setups)
{
	check_workload(&perf_setups[_i], WORKLOAD("idle_pool", .counts_calls = true));
}

TEST_EACH(sigurg_read_from_a_signalfd, perf_setups)
{
	check_workload(&perf_setups[_i], WORKLOAD("signalfd_reader"));
}

/*
 * A tick sampler may miss a short thread or window, but must not move its time to another function.
 * periodic_loop is absent because every tick falls in the same function of it.
 */
static const struct workload tick_workloads[] = {
	{ .name = "equal_threads", .allows_shortfall = true },
	{ .name = "equal_processes", .allows_shortfall = true },
	{ .name = "short_threads", .counts_calls = true, .allows_shortfall = true },
	{ .name = "short_processes", .counts_calls = true, .allows_shortfall = true },
	{ .name = "short_windows", .counts_calls = true, .allows_shortfall = true },
	{ .name = "idle_pool", .counts_calls = true, .allows_shortfall = true },
	{ .name = "signalfd_reader", .allows_shortfall = true },
};

TEST_EACH(no_function_gains_time_when_perf_is_denied, tick_workloads)
{
	static const struct setup setup = { .name = "run with perf denied",
					    .sampler = SAMPLER_TICK,
					    .injection_mode = INJECT_RUN,
					    .prepare = deny_perf };

	check_workload(&setup, tick_workloads[_i]);
}

// clang-format off
static const struct setup rate_and_event_setups[] = {
	{ "run at 100 Hz", SAMPLER_WITH_KERNEL, INJECT_RUN, .variable = "KERNELPROF_RATE=100" },
	{ "run at 10 kHz", SAMPLER_WITH_KERNEL, INJECT_RUN, .variable = "KERNELPROF_RATE=10000" },
	{ "preloaded", SAMPLER_USER_MODE, INJECT_PRELOAD, .variable = nullptr },
	{ "static", SAMPLER_USER_MODE, INJECT_STATIC, .variable = nullptr },
	{ "preloaded at 100 Hz", SAMPLER_USER_MODE, INJECT_PRELOAD, .variable = "KERNELPROF_RATE=100" },
	{ "preloaded at 10 kHz", SAMPLER_USER_MODE, INJECT_PRELOAD, .variable = "KERNELPROF_RATE=10000" },
	{ "timer event", SAMPLER_TICK, INJECT_PRELOAD, .variable = "KERNELPROF_EVENT=timer" },
	{ "perf denied", SAMPLER_TICK, INJECT_PRELOAD, .prepare = deny_perf },
	{ "perf fatal", SAMPLER_TICK, INJECT_PRELOAD, .prepare = kill_on_perf },
};
// clang-format on

TEST_EACH(long_calls_at_each_rate_and_event, rate_and_event_setups)
{
	check_workload(&rate_and_event_setups[_i], WORKLOAD("long_calls", .counts_calls = true));
}
