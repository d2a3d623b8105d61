/*
 * The benchmarks: see docs/performance.md. They run in a scratch directory, with the programs one
 * level up and kgmonctl on the PATH.
 */
#pragma once

#include <jansson.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/types.h>

#include "include/annotations.h"

#define PRELOADED "LD_PRELOAD=../../lib/libkernelprof.so "
#define PERF_RECORD "perf record -q -N --no-bpf-event "
#define PROGRAM_SOURCES "../source/tests/bench/programs/"
#define MS 1e3
#define US 1e6
#define NS 1e9

#define PRINTF_LIKE __attribute__((format(printf, 1, 2)))

/* ---- Measuring ---- */

/* `command` is split at spaces, without a shell. Leading NAME=VALUE tokens set the environment. */
struct benchmark {
	const char *command;
	const char *setup; /* runs untimed before each round; or nullptr */
	/* Median seconds per round, or NAN if a round failed. `cpu` includes child processes. */
	double cpu;
	double elapsed;
};

/* Runs `benchmarks` interleaved, `rounds` times each. The ROUNDS variable overrides `rounds`. */
void run_benchmarks(struct benchmark *benchmarks, size_t count, unsigned rounds);

/* The ROUNDS variable, or `default_count`. */
unsigned get_round_count(unsigned default_count);

/* Multiplies `size` by the SCALE variable, which shortens a section to check that it works. */
double scale_workload(double size);

/* The median of `values`, each divided by its element of `divisors` unless that is nullptr. */
double get_median(const double *values, const double *divisors, unsigned count);

/* Redirects stdout to the file "output". On failure, prints a warning and returns false. */
bool run_command(const char *command);

/* Like run_command(). Returns the CPU time, child processes included, or NAN on failure. */
double measure_cpu_seconds(const char *command);

/* A running command, with pipes to its standard input and output. */
struct coprocess {
	pid_t pid;
	FILE *input;
	FILE *output;
};

struct coprocess start_coprocess(const char *command);
/* Closes the pipes and waits for exit. */
void finish_coprocess(const struct coprocess *process);

/* Returns after the server's first output. The server is killed when this process exits. */
pid_t start_server(const char *command);
void stop_server(pid_t server);

/* NAN if there is no such file. */
double get_file_size(const char *path);

/* Never freed. */
PRINTF_LIKE const char *format_string(const char *format, ...);

/* ---- Parsing results ---- */

/* The standard output of the last command. The stream stays valid while other commands run. */
FILE *open_output(void);

/* `kgmonctl report --json PATH`, or nullptr on failure. */
json_t *read_report(const char *path);
/* NAN if `report` is nullptr. */
double get_unsampled_percent(const json_t *report);

/* One line from programs/spinner.c. Both are NAN at the end of `output`. */
struct spin_times {
	double cpu_seconds;
	double useful_seconds;
};

struct spin_times read_spin_times(FILE *output);

/* ---- Reporting, in Markdown ---- */

/* `columns` are separated by '|'. */
void print_table_header(const char *title, const char *columns);
PRINTF_LIKE void print_row(const char *format, ...);

/* Each returns two cells, the target and the result, and updates the summary counts. */
const char *check_max(double value, double target);
const char *check_min(double value, double target);

/*
 * The overhead of `peer` over `baseline`, divided by that of `kernelprof`; INFINITY if the latter
 * has none.
 */
double get_overhead_ratio(double baseline, double peer, double kernelprof);

void count_failure(void);

/* Returns the exit status, which is 1 if something could not be measured. */
int print_summary(void);

/* ---- Sections ---- */

/* The value of make's BUILD variable. */
extern const char *build_directory;

void bench_counting(void);
void bench_threads(void);
void bench_sampling(void);
void bench_reports(void);
void bench_tracing(void);
void bench_processes(void);
void bench_build(void);
void bench_startup(void);
void bench_long_run(void);
void bench_long_duktape(void);
void bench_make(void);
void bench_script(void);
void bench_service(void);
void bench_servers(void);
void bench_control(void);
void bench_commands(void);
void bench_api(void);
