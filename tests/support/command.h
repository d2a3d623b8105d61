/* Running commands, and communicating with background processes. */
#pragma once

#include <stddef.h>
#include <sys/resource.h>
#include <sys/types.h>

/* A nullptr-terminated string array. */
#define LIST(...) ((const char *const[]){ __VA_ARGS__, nullptr })

struct command {
	const char *const *argv;
	const char *const *env; /* NAME=VALUE to add, or NAME to remove */
	const char *input;      /* sent to standard input */
	const char *directory;  /* the working directory; the test's own by default */
	void (*prepare)(void);  /* runs in the child just before exec: rlimits, deny_perf, ... */
};

struct result {
	const char *command_line;
	pid_t pid;
	int status; /* as in a shell: the exit code, or 128 plus the signal */
	int signal; /* the terminating signal, or 0 */
	char *out;
	char *err;
	size_t out_size;
	double cpu_seconds; /* user and system, with the children that it waited for */
	double wall_seconds;
	struct rusage usage;
};

struct result run_command(struct command command);

#define RUN(...) run_command((struct command){ .argv = LIST(__VA_ARGS__) })
#define KGMONCTL(...) RUN(kgmonctl_path(), __VA_ARGS__)
#define SHELL(line) RUN("sh", "-c", line)

/* Returns `result`. Fails the test and prints the output if its status is not `status`. */
#define EXPECT_STATUS(result, status) check_status(result, status, __FILE__, __LINE__)
#define OK(result) EXPECT_STATUS(result, 0)

struct result check_status(struct result result, int status, const char *file, int line);

/* A command that is running, with pipes for its standard input, output and error. */
struct process;

struct process *start_command(struct command command);
#define START(...) start_command((struct command){ .argv = LIST(__VA_ARGS__) })

pid_t get_pid(const struct process *process);
const char *format_pid(const struct process *process);
void send_line(struct process *process, const char *line);
/* Waits for the next line of output, and returns it without the newline. */
char *read_line(struct process *process);
/* Sends a line and reads one. */
char *send_request(struct process *process, const char *line);
/* Returns the standard error output so far. */
const char *read_stderr(struct process *process);
/* Closes stdin and waits for exit. `out` is the output that read_line() has not consumed. */
struct result finish_process(struct process *process);
/* Sends `signal` and waits for exit. */
struct result finish_with_signal(struct process *process, int signal);

/*
 * While enabled, commands run as UNPRIVILEGED_UID, from accessible copies of the tool, the runtime
 * and the programs, so enable it before getting their paths. No effect unless the test runs as
 * root.
 */
#define UNPRIVILEGED_UID 65534
void use_unprivileged_user(bool enable);

/* For `prepare`, or for the test's own process. `action` is a SECCOMP_RET_ value. */
void filter_system_call(int number, unsigned action);
void deny_perf(void);    /* perf_event_open fails with EPERM, as in a container */
void kill_on_perf(void); /* perf_event_open kills, as under systemd's SystemCallFilter= */
