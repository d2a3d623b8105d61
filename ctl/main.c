/* kgmonctl, and kgmon when it is started under that name. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ctl/base/log.h"
#include "ctl/base/memory.h"
#include "ctl/cli/command.h"
#include "ctl/cli/exit.h"
#include "ctl/cli/help.h"
#include "include/kernelprof.h"

/* The bounds of the section in which KP_COMMAND registers commands. */
extern const struct kp_command *const __start_kp_commands[] __attribute__((weak));
extern const struct kp_command *const __stop_kp_commands[] __attribute__((weak));

static size_t count_commands(void)
{
	return ((uintptr_t)__stop_kp_commands - (uintptr_t)__start_kp_commands) / sizeof(void *);
}

static const struct kp_command *find_command(const char *name)
{
	for (size_t i = 0; i < count_commands(); i++) {
		const struct kp_command *command = __start_kp_commands[i];

		if (strcasecmp(name, command->name) == 0 ||
		    (command->alias && strcasecmp(name, command->alias) == 0))
			return command;
	}
	kp_fail_usage("unknown command '%s'; `kgmonctl --help` lists them", name);
}

static void print_overview(FILE *stream)
{
	const struct kp_command **commands = kp_xcalloc(count_commands(), sizeof(void *));

	for (size_t i = 0; i < count_commands(); i++)
		commands[i] = __start_kp_commands[i];
	kp_print_overview(stream, commands, count_commands());
	free(commands);
}

static int run_command(const char *name, char **argv)
{
	const struct kp_command *command = find_command(name);

	if (command->prepare)
		command->prepare();

	const struct kp_arguments arguments = kp_parse_arguments(command, argv);
	const int status = command->run(&arguments);

	free(arguments.operands);
	return status;
}

static int print_help(char **argv)
{
	static char option[] = "--help";

	if (argv[0])
		return run_command(argv[0], (char *[]){ argv[0], option, nullptr });
	print_overview(stdout);
	return KP_EXIT_DONE;
}

static int dispatch_command(char **argv)
{
	if (strcmp(program_invocation_short_name, "kgmon") == 0)
		return run_command("kgmon", argv);
	if (!argv[0] || !argv[1]) {
		print_overview(stderr);
		return KP_EXIT_USAGE;
	}
	if (kp_find_choice("--help|-h|help", argv[1]) >= 0)
		return print_help(&argv[2]);
	if (kp_find_choice("--version|-V|version", argv[1]) >= 0) {
		puts("kgmonctl " KERNELPROF_VERSION);
		return KP_EXIT_DONE;
	}
	return run_command(argv[1], &argv[1]);
}

/* A segment must not reuse a closed standard descriptor, or messages would be written into it. */
static void reserve_standard_descriptors(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0)
			open("/dev/null", O_RDONLY | O_CLOEXEC);
}

int main(int, char **argv)
{
	reserve_standard_descriptors();

	const int status = dispatch_command(argv);

	kp_progress_end();
	if (fflush(stdout) != 0 || ferror(stdout))
		kp_fail("cannot write to standard output: %m");
	return status;
}
