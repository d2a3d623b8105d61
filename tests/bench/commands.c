/* How long each command and API call takes, and how that grows with the program. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/bench/bench.h"

/* Limit on the time ratio for a tenfold input, with a margin for cache misses. */
#define MAX_GROWTH 12
#define SIZE_COLUMNS "|tiny|usual|ten times|growth|Target|Verdict"

enum {
	TINY,
	MEDIUM,
	LARGE,
	SIZE_COUNT
};

static const struct size {
	const char *name; /* the program has 10, 10,000 or 100,000 functions */
	int threads;
	int processes;
} sizes[SIZE_COUNT] = {
	[TINY] = { "tiny", 1, 1 },
	[MEDIUM] = { "usual", 8, 4 },
	[LARGE] = { "large", 80, 40 },
};

/* PID and FILE are placeholders for the process and its saved profile. */
static const char *const commands[] = {
	"list",
	"status PID",
	"stats PID",
	"stats --counters PID",
	"dump PID",
	"dump --format kprof PID",
	"dump --format pprof PID",
	"dump --format folded PID",
	"dump --format callgrind PID",
	"dump --format speedscope PID",
	"dump --format html PID",
	"dump --format gmon-all PID",
	"report PID",
	"report FILE",
	"report --graph PID",
	"report --lines PID",
	"report --json PID",
	"gprof PID -- -b -p",
	"diff FILE FILE",
	"merge -o merged.kprof FILE FILE",
	"trace show PID",
	"trace off PID",
	"trace on PID",
	"debug off PID",
	"park PID",
	"off PID",
	"on PID",
	"dump --reset PID",
	"reset PID",
	"clean",
};

static void time_control(pid_t server, const char *command, double target)
{
	struct benchmark benchmarks[] = {
		{ .command = "true" },
		{ .command = format_string("kgmonctl %s %d", command, server) },
	};

	run_benchmarks(benchmarks, KP_COUNT_OF(benchmarks), 200);

	const double ratio = benchmarks[1].elapsed / benchmarks[0].elapsed;

	print_row("`%s`|%.2f|%.2f|%.1f|%s", command, benchmarks[0].elapsed * MS,
		  benchmarks[1].elapsed * MS, ratio, check_max(ratio, target));
}

void bench_control(void)
{
	const pid_t server = start_server(PRELOADED "../duk-O2-pg ../blocking.js 8");

	print_table_header("Controlling Duktape: elapsed ms",
			   "Command|true|kgmonctl|ours over true|Target|Verdict");
	time_control(server, "dump", 10);
	time_control(server, "off", 3);
	time_control(server, "on", 3);
	time_control(server, "reset", 3);
	stop_server(server);
}

static void print_growth(const char *title, const double values[SIZE_COUNT])
{
	const double growth = values[LARGE] / values[MEDIUM];

	print_row("`%s`|%.2f|%.2f|%.2f|%.1f|%s", title, values[TINY], values[MEDIUM], values[LARGE],
		  growth, check_max(growth, MAX_GROWTH));
}

static const char *replace_all(const char *line, const char *word, const char *value)
{
	for (const char *found; (found = strstr(line, word));)
		line = format_string("%.*s%s%s", (int)(found - line), line, value,
				     found + strlen(word));
	return line;
}

/* Each size has a segment directory of its own, so that `list` sees only its processes. */
static const char *with_segment_directory(const struct size *size, const char *command)
{
	return format_string("KERNELPROF_DIR=%s/%s %s", getenv("KERNELPROF_DIR"), size->name,
			     command);
}

static const char *format_command(const struct size *size, pid_t server, const char *command)
{
	command = replace_all(command, "PID", format_string("%d", server));
	command = replace_all(command, "FILE", format_string("%s.kprof", size->name));
	return with_segment_directory(size, format_string("kgmonctl %s", command));
}

static pid_t start_sized_server(const struct size *size)
{
	run_command(format_string("mkdir %s/%s", getenv("KERNELPROF_DIR"), size->name));

	const pid_t server = start_server(with_segment_directory(
		size, format_string(PRELOADED "../sized-%s serve %d %d", size->name, size->threads,
				    size->processes)));

	run_command(format_command(size, server, "dump --format kprof -o FILE PID"));
	return server;
}

void bench_commands(void)
{
	pid_t servers[SIZE_COUNT];

	for (int size = 0; size < SIZE_COUNT; size++)
		servers[size] = start_sized_server(&sizes[size]);
	print_table_header("Every command: elapsed ms", "kgmonctl" SIZE_COLUMNS);
	for (size_t i = 0; i < KP_COUNT_OF(commands); i++) {
		struct benchmark benchmarks[SIZE_COUNT] = { 0 };

		for (int size = 0; size < SIZE_COUNT; size++)
			benchmarks[size].command =
				format_command(&sizes[size], servers[size], commands[i]);
		/* A second reset would find nothing to do, and gprof takes seconds. */
		run_benchmarks(benchmarks, SIZE_COUNT,
			       strstr(commands[i], "reset") || strstr(commands[i], "gprof") ? 1
											    : 3);
		print_growth(commands[i], (double[]){ benchmarks[TINY].elapsed * MS,
						      benchmarks[MEDIUM].elapsed * MS,
						      benchmarks[LARGE].elapsed * MS });
	}
	for (int size = 0; size < SIZE_COUNT; size++)
		stop_server(servers[size]);
}

/* The program times the calls itself, and prints nanoseconds and a name on each line. */
static FILE *time_api(const struct size *size)
{
	if (!run_command(format_string(PRELOADED "../sized-%s api %d", size->name, size->threads)))
		return nullptr;
	return fopen("output", "r");
}

static double read_microseconds(FILE *results, const char **name)
{
	char line[128];
	char *rest;

	if (!results || !fgets(line, sizeof line, results))
		return NAN;

	const double nanoseconds = strtod(line, &rest);

	*name = format_string("%.*s", (int)strcspn(rest + 1, "\n"), rest + 1);
	return nanoseconds * US / NS;
}

void bench_api(void)
{
	FILE *results[SIZE_COUNT];

	for (int size = 0; size < SIZE_COUNT; size++)
		results[size] = time_api(&sizes[size]);
	print_table_header("Every API call: elapsed µs", "Call" SIZE_COLUMNS);
	for (;;) {
		const char *name = nullptr;
		double values[SIZE_COUNT];

		for (int size = 0; size < SIZE_COUNT; size++)
			values[size] = read_microseconds(results[size], &name);
		if (!name)
			break;
		print_growth(name, values);
	}
	for (int size = 0; size < SIZE_COUNT; size++)
		if (results[size])
			fclose(results[size]);
}
