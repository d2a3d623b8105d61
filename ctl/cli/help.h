/* Generates --help from the command and option tables. */
#pragma once

#include <stdio.h>

#include "ctl/cli/command.h"

/* Returns all of a command's options, and --help, as one table. The caller frees it. */
struct kp_option *kp_collect_command_options(const struct kp_command *command);

/* "kgmonctl dump", or "kgmon" if the command is the program. The caller frees it. */
char *kp_format_command_name(const struct kp_command *command);

void kp_print_command_help(const struct kp_command *command);

/* Sorts `commands`. */
void kp_print_overview(FILE *stream, const struct kp_command **commands, size_t count);
