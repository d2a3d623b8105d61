/*
 * The cost of default settings to a busy service, after its first minute.
 *
 * The services are instances of programs/spinner.c. They start together, and after the first minute
 * they spin one at a time, round after round. A service's cost is the CPU time that it loses to
 * gaps, less what the unprofiled one lost in that round, plus its recorder's CPU time.
 */
#include <err.h>
#include <math.h>
#include <stdlib.h>
#include <time.h>

#include "ctl/base/clock.h"
#include "tests/bench/bench.h"

#define WARM_UP_SECONDS 60
/* Spinning before each measurement brings the recorder's backlog to its steady state. */
#define LEAD_IN_SECONDS 1
#define MEASUREMENT_SECONDS 4
#define MAX_ROUND_COUNT 100

struct service {
	const char *title;
	const char *command;
	struct coprocess process;
	pid_t spinner_pid;
	double in_process_percent[MAX_ROUND_COUNT];
	double recorder_percent[MAX_ROUND_COUNT];
};

/* The CPU time of `pid` and its descendants, other than `excluded_pid`. */
static double read_tree_cpu_seconds(pid_t pid, pid_t excluded_pid)
{
	clockid_t clock;
	char child[16];

	if (pid == excluded_pid || clock_getcpuclockid(pid, &clock) != 0)
		return 0;

	double seconds = (double)kp_read_clock(clock) / NS;
	FILE *children = fopen(format_string("/proc/%d/task/%d/children", pid, pid), "re");

	if (!children)
		err(1, "cannot list the children of PID %d", pid);
	while (fscanf(children, "%15s", child) == 1)
		seconds += read_tree_cpu_seconds((pid_t)strtol(child, nullptr, 10), excluded_pid);
	fclose(children);
	return seconds;
}

static void request_spin(const struct service *service, double seconds)
{
	fprintf(service->process.input, "%g\n", scale_workload(seconds));
	fflush(service->process.input);
}

static void start_service(struct service *service)
{
	char line[32];

	service->process = start_coprocess(service->command);
	if (!fgets(line, sizeof line, service->process.output))
		errx(1, "service failed to start: %s", service->command);
	service->spinner_pid = (pid_t)strtol(line, nullptr, 10);
	request_spin(service, WARM_UP_SECONDS);
}

static void measure_round(struct service *service, unsigned round)
{
	request_spin(service, LEAD_IN_SECONDS);
	read_spin_times(service->process.output);

	const double start = read_tree_cpu_seconds(service->process.pid, service->spinner_pid);

	request_spin(service, MEASUREMENT_SECONDS);

	const struct spin_times times = read_spin_times(service->process.output);
	const double end = read_tree_cpu_seconds(service->process.pid, service->spinner_pid);

	service->in_process_percent[round] = (times.cpu_seconds / times.useful_seconds - 1) * 100;
	service->recorder_percent[round] = (end - start) / times.useful_seconds * 100;
}

static void print_service(const struct service *service, const struct service *unprofiled,
			  unsigned round_count)
{
	double in_process[MAX_ROUND_COUNT], total[MAX_ROUND_COUNT];
	double min_total = INFINITY, max_total = -INFINITY;

	for (unsigned round = 0; round < round_count; round++) {
		in_process[round] =
			service->in_process_percent[round] - unprofiled->in_process_percent[round];
		total[round] = in_process[round] + service->recorder_percent[round];
		min_total = fmin(min_total, total[round]);
		max_total = fmax(max_total, total[round]);
	}

	const double median = get_median(total, nullptr, round_count);

	print_row("%s|%.2f|%.2f|%.2f|%.2f to %.2f|%s", service->title,
		  get_median(in_process, nullptr, round_count),
		  get_median(service->recorder_percent, nullptr, round_count), median, min_total,
		  max_total, check_max(median, 0.5));
}

void bench_service(void)
{
	struct service services[] = {
		{ .title = "none", .command = "../spinner" },
		{ .title = "`kgmonctl run`", .command = "kgmonctl run -q -- ../spinner" },
		{ .title = "preloaded",
		  .command = "KERNELPROF_OUTPUT=preloaded " PRELOADED "../spinner" },
	};
	const unsigned round_count = KP_MIN(get_round_count(3), (unsigned)MAX_ROUND_COUNT);

	run_command("mkdir preloaded");
	for (size_t i = 0; i < KP_COUNT_OF(services); i++)
		start_service(&services[i]);
	for (size_t i = 0; i < KP_COUNT_OF(services); i++)
		read_spin_times(services[i].process.output);
	for (unsigned round = 0; round < round_count; round++)
		for (size_t i = 0; i < KP_COUNT_OF(services); i++)
			measure_round(&services[i], round);
	print_table_header(
		format_string("A busy service with default settings, after %g s: CPU overhead, %%",
			      scale_workload(WARM_UP_SECONDS)),
		"Profiler|In the service|In the recorder|Total|Range over rounds|Target|Verdict");
	for (size_t i = 1; i < KP_COUNT_OF(services); i++)
		print_service(&services[i], &services[0], round_count);
	for (size_t i = 0; i < KP_COUNT_OF(services); i++)
		finish_coprocess(&services[i].process);
}
