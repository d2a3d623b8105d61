#include "ctl/cli/help.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "ctl/base/memory.h"

static constexpr int HELP_COLUMN = 24;

char *kp_format_command_name(const struct kp_command *command)
{
	if (strcmp(command->name, program_invocation_short_name) == 0)
		return kp_xstrdup(command->name);
	return kp_xasprintf("kgmonctl %s", command->name);
}

static void print_option(const struct kp_option *option)
{
	int width = option->letter ? printf("  -%c", option->letter) : printf("    ");

	if (option->name)
		width += printf("%s --%s", option->letter ? "," : " ", option->name);
	if (option->argument)
		width += printf(" %s", option->argument);
	if (width + 2 > HELP_COLUMN) {
		putchar('\n');
		width = 0;
	}
	printf("%*s%s\n", HELP_COLUMN - width, "", option->help);
}

void kp_print_command_help(const struct kp_command *command)
{
	struct kp_option *options = kp_collect_command_options(command);
	char *title = kp_format_command_name(command);

	printf("Usage: %s [OPTION]...%s%s\n", title, command->operands ? " " : "",
	       command->operands ? command->operands : "");
	printf("%s: %s\n\nOptions:\n", command->name, command->summary);
	for (const struct kp_option *option = options; option->parse; option++)
		if (option->help)
			print_option(option);
	if (command->details)
		printf("\n%s", command->details);
	free(title);
	free(options);
}

static int compare_commands(const void *left, const void *right)
{
	const struct kp_command *a = *(const struct kp_command *const *)left;
	const struct kp_command *b = *(const struct kp_command *const *)right;

	return a->group != b->group ? (int)a->group - (int)b->group : strcmp(a->name, b->name);
}

void kp_print_overview(FILE *stream, const struct kp_command **commands, size_t count)
{
	static const char *const headings[] = {
		[KP_GROUP_RECORD] = "Record",
		[KP_GROUP_INSPECT] = "Inspect",
		[KP_GROUP_READ] = "Read a profile",
		[KP_GROUP_MANAGE] = "Manage",
	};

	qsort(commands, count, sizeof(const struct kp_command *), compare_commands);
	fputs("Usage: kgmonctl COMMAND [OPTION]... [TARGET | SOURCE]\n"
	      "To begin: kgmonctl run -- ./app\n",
	      stream);
	for (size_t i = 0; i < count && commands[i]->group != KP_GROUP_HIDDEN; i++) {
		if (i == 0 || commands[i]->group != commands[i - 1]->group)
			fprintf(stream, "\n%s:\n", headings[commands[i]->group]);
		fprintf(stream, "  %-11s%s\n", commands[i]->name, commands[i]->summary);
	}
	fputs("\nTARGET is a PID, a program name or `kernel`. SOURCE is a running or exited TARGET,\n"
	      "or a saved file. The default is your only profiled process, then ./gmon.kprof.\n"
	      "See `kgmonctl COMMAND --help` and kgmonctl(1).\n",
	      stream);
}
