#include <err.h>
#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ctl/base/clock.h"
#include "tests/bench/bench.h"

#define MAX_ARGS 512
#define LINE_BYTES 4096
#define MAX_ROUNDS 1000UL

/* Prepared before timing starts, to exclude parsing and the PATH search. */
struct exec_args {
	char line[LINE_BYTES];
	char path[LINE_BYTES];
	char *argv[MAX_ARGS];
	char *environment[MAX_ARGS];
};

const char *format_string(const char *format, ...)
{
	va_list arguments;
	char *result;

	va_start(arguments, format);
	if (vasprintf(&result, format, arguments) < 0)
		err(1, "vasprintf");
	va_end(arguments);
	return result;
}

static const char *get_search_path(void)
{
	const char *path = getenv("PATH");

	return path ? path : "/usr/bin:/bin";
}

static void find_program(char path[LINE_BYTES], const char *name)
{
	for (const char *directory = get_search_path(); *directory && !strchr(name, '/');) {
		const size_t length = strcspn(directory, ":");

		snprintf(path, LINE_BYTES, "%.*s/%s", (int)length, directory, name);
		if (access(path, X_OK) == 0)
			return;
		directory += length + (directory[length] == ':');
	}
	snprintf(path, LINE_BYTES, "%s", name);
}

static void parse_command(struct exec_args *exec_args, const char *command)
{
	size_t argc = 0;
	size_t variable_count = 0;

	*exec_args = (struct exec_args){ 0 };
	snprintf(exec_args->line, sizeof exec_args->line, "%s", command);
	for (char *word = strtok(exec_args->line, " "); word; word = strtok(nullptr, " ")) {
		if (argc + variable_count == MAX_ARGS / 2)
			errx(1, "too many arguments in command: %s", command);
		if (argc == 0 && strchr(word, '='))
			exec_args->environment[variable_count++] = word;
		else
			exec_args->argv[argc++] = word;
	}
	if (argc == 0)
		errx(1, "no program in command: %s", command);
	for (char **variable = environ; *variable && variable_count < MAX_ARGS - 1; variable++)
		exec_args->environment[variable_count++] = *variable;
	find_program(exec_args->path, exec_args->argv[0]);
}

static int create_file(const char *path)
{
	const int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (fd < 0)
		err(1, "%s", path);
	return fd;
}

static pid_t spawn_with_fork(const struct exec_args *exec_args, int input, int output, int errors)
{
	const pid_t child = fork();

	if (child < 0)
		err(1, "fork");
	if (child > 0)
		return child;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	dup2(input, STDIN_FILENO);
	dup2(output, STDOUT_FILENO);
	dup2(errors, STDERR_FILENO);
	execve(exec_args->path, exec_args->argv, exec_args->environment);
	warn("%s", exec_args->path);
	_exit(127);
}

/* Uses posix_spawn() to exclude the cost of fork() from the measurement. */
static pid_t spawn_without_fork(const struct exec_args *exec_args, int output, int errors)
{
	posix_spawn_file_actions_t actions;
	pid_t child;

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
	posix_spawn_file_actions_adddup2(&actions, errors, STDERR_FILENO);

	const int error = posix_spawn(&child, exec_args->path, &actions, nullptr, exec_args->argv,
				      exec_args->environment);

	posix_spawn_file_actions_destroy(&actions);
	/* On failure, retry with fork() so that the child prints the exec error. */
	return error == 0 ? child : spawn_with_fork(exec_args, STDIN_FILENO, output, errors);
}

static void report_failure(const char *command)
{
	char message[512] = "";
	FILE *errors = fopen("errors", "r");

	if (errors) {
		message[fread(message, 1, sizeof message - 1, errors)] = '\0';
		fclose(errors);
	}
	warnx("command failed: %s\n%s", command, message);
	count_failure();
}

static double timeval_to_seconds(struct timeval time)
{
	return (double)time.tv_sec + (double)time.tv_usec / US;
}

static bool run_timed(const char *command, double *cpu, double *elapsed)
{
	struct exec_args exec_args;
	struct rusage usage;
	int status;

	parse_command(&exec_args, command);
	unlink("output");
	unlink("errors");

	const int output = create_file("output");
	const int errors = create_file("errors");
	const uint64_t start = kp_read_clock(CLOCK_MONOTONIC);

	if (wait4(spawn_without_fork(&exec_args, output, errors), &status, 0, &usage) < 0)
		err(1, "wait4");
	*elapsed = (double)(kp_read_clock(CLOCK_MONOTONIC) - start) / NS;
	*cpu = timeval_to_seconds(usage.ru_utime) + timeval_to_seconds(usage.ru_stime);
	close(output);
	close(errors);
	if (status != 0)
		report_failure(command);
	return status == 0;
}

bool run_command(const char *command)
{
	double cpu, elapsed;

	return run_timed(command, &cpu, &elapsed);
}

double measure_cpu_seconds(const char *command)
{
	double cpu, elapsed;

	return run_timed(command, &cpu, &elapsed) ? cpu : NAN;
}

struct timing {
	double cpu[MAX_ROUNDS];
	double elapsed[MAX_ROUNDS];
};

static void run_round(struct benchmark *benchmark, struct timing *timing, unsigned round)
{
	if ((benchmark->setup && !run_command(benchmark->setup)) ||
	    !run_timed(benchmark->command, &timing->cpu[round], &timing->elapsed[round]))
		benchmark->cpu = benchmark->elapsed = NAN;
}

static int compare_doubles(const void *left, const void *right)
{
	const double a = *(const double *)left, b = *(const double *)right;

	return (a > b) - (a < b);
}

double get_median(const double *values, const double *divisors, unsigned count)
{
	double sorted[MAX_ROUNDS];

	if (count == 0)
		errx(EXIT_FAILURE, "cannot take the median of 0 rounds");
	for (unsigned i = 0; i < count; i++)
		sorted[i] = divisors ? values[i] / divisors[i] : values[i];
	qsort(sorted, count, sizeof *sorted, compare_doubles);
	return (sorted[(count - 1) / 2] + sorted[count / 2]) / 2;
}

/*
 * Median ratio of `values` to `first` within a round, scaled by the median of `first`. This cancels
 * drift in a shared machine's speed between rounds.
 */
static double get_normalized_median(const double *values, const double *first, unsigned rounds)
{
	return get_median(values, first, rounds) * get_median(first, nullptr, rounds);
}

unsigned get_round_count(unsigned default_count)
{
	const char *requested = getenv("ROUNDS");
	const unsigned long count = requested ? strtoul(requested, nullptr, 10) : 0;

	return count > 0 ? (unsigned)KP_MIN(count, MAX_ROUNDS) : default_count;
}

double scale_workload(double size)
{
	const char *requested = getenv("SCALE");
	const double scale = requested ? strtod(requested, nullptr) : 0;

	return scale > 0 ? size * scale : size;
}

void run_benchmarks(struct benchmark *benchmarks, size_t count, unsigned rounds)
{
	struct timing *timings = calloc(count, sizeof *timings);

	if (!timings)
		err(1, "calloc");
	rounds = get_round_count(rounds);
	for (size_t i = 0; i < count; i++)
		benchmarks[i].cpu = benchmarks[i].elapsed = 0;
	for (unsigned round = 0; round < rounds; round++)
		for (size_t i = 0; i < count; i++)
			if (!isnan(benchmarks[i].cpu))
				run_round(&benchmarks[i], &timings[i], round);

	const struct timing *first = nullptr;

	for (size_t i = 0; i < count; i++) {
		if (isnan(benchmarks[i].cpu))
			continue;
		first = first ? first : &timings[i];
		benchmarks[i].cpu = get_normalized_median(timings[i].cpu, first->cpu, rounds);
		benchmarks[i].elapsed =
			get_normalized_median(timings[i].elapsed, first->elapsed, rounds);
	}
	free(timings);
}

struct coprocess start_coprocess(const char *command)
{
	struct exec_args exec_args;
	int input[2], output[2];

	parse_command(&exec_args, command);
	if (pipe2(input, O_CLOEXEC) != 0 || pipe2(output, O_CLOEXEC) != 0)
		err(1, "pipe");

	const struct coprocess process = {
		.pid = spawn_with_fork(&exec_args, input[0], output[1], STDERR_FILENO),
		.input = fdopen(input[1], "w"),
		.output = fdopen(output[0], "r"),
	};

	if (!process.input || !process.output)
		err(1, "fdopen");
	close(input[0]);
	close(output[1]);
	return process;
}

void finish_coprocess(const struct coprocess *process)
{
	fclose(process->input);
	fclose(process->output);
	waitpid(process->pid, nullptr, 0);
}

/* The pipe's read end stays open, so that further output blocks instead of raising SIGPIPE. */
pid_t start_server(const char *command)
{
	struct exec_args exec_args;
	int pipe_fds[2];
	char first;

	parse_command(&exec_args, command);
	if (pipe2(pipe_fds, O_CLOEXEC) != 0)
		err(1, "pipe");

	const pid_t server = spawn_with_fork(&exec_args, STDIN_FILENO, pipe_fds[1], STDERR_FILENO);

	close(pipe_fds[1]);
	if (read(pipe_fds[0], &first, 1) != 1)
		errx(1, "server failed to start: %s", command);
	return server;
}

void stop_server(pid_t server)
{
	kill(server, SIGKILL);
	waitpid(server, nullptr, 0);
}

double get_file_size(const char *path)
{
	struct stat status;

	return stat(path, &status) == 0 ? (double)status.st_size : NAN;
}
