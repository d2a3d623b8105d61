#include "ctl/cli/command.h"

#include <getopt.h>
#include <stdlib.h>
#include <string.h>

#include "ctl/base/memory.h"
#include "ctl/cli/exit.h"
#include "ctl/cli/help.h"
#include "lib/base/parse.h"

/* getopt_long's codes. */
static constexpr int OPERAND = 1;
static constexpr int FIRST_LONG_OPTION = 256;

struct option_parser {
	const struct kp_command *command;
	struct kp_option *options;
	struct option *long_options;
	char *short_options;
};

static bool is_help_requested;

const char *kp_option_flag(const struct kp_option *option, const char *)
{
	*(bool *)option->value = true;
	return nullptr;
}

const char *kp_option_text(const struct kp_option *option, const char *text)
{
	*(const char **)option->value = text;
	return *text ? nullptr : "given a value";
}

const char *kp_option_count(const struct kp_option *option, const char *text)
{
	return kp_parse_count(text, option->value) ? nullptr
						   : "a whole number, such as 0, 20 or 1k";
}

const char *kp_option_duration(const struct kp_option *option, const char *text)
{
	uint64_t *nanoseconds = option->value;

	if (kp_parse_duration(text, nanoseconds) && *nanoseconds)
		return nullptr;
	return "a time above zero, such as 5s, 500ms or 2m";
}

int kp_find_choice(const char *choices, const char *word)
{
	for (int index = 0; *choices; index++) {
		const size_t length = strcspn(choices, "|");

		if (strlen(word) == length && strncasecmp(choices, word, length) == 0)
			return index;
		choices += length + (choices[length] == '|');
	}
	return -1;
}

const char *kp_option_choice(const struct kp_option *option, const char *text)
{
	const int index = kp_find_choice(option->argument, text);

	if (index < 0)
		return option->argument;
	*(int *)option->value = index;
	return nullptr;
}

struct kp_option *kp_collect_command_options(const struct kp_command *command)
{
	struct kp_option help = { "help",         'h',
				  nullptr,        "print this help",
				  kp_option_flag, &is_help_requested };
	struct kp_option *options = nullptr;
	size_t count = 0;

	for (size_t table = 0; table < KP_MAX_OPTION_TABLES; table++) {
		for (const struct kp_option *next = command->options[table]; next && next->parse;
		     next++) {
			*KP_APPEND(options, count) = *next;
			if (next->letter == help.letter)
				help.letter = 0;
		}
	}
	*KP_APPEND(options, count) = help;
	*KP_APPEND(options, count) = (struct kp_option){ 0 };
	return options;
}

static struct option_parser make_parser(const struct kp_command *command)
{
	struct option_parser parser = { .command = command,
					.options = kp_collect_command_options(command) };
	size_t count = 0;

	while (parser.options[count].parse)
		count++;
	parser.long_options = kp_xcalloc(count + 1, sizeof(struct option));
	parser.short_options = kp_xcalloc(count + 2, 2);

	struct option *next_long = parser.long_options;
	char *next_letter =
		stpcpy(parser.short_options, command->rest == KP_REST_IS_COMMAND ? "+:" : "-:");

	for (size_t i = 0; i < count; i++) {
		const struct kp_option *option = &parser.options[i];

		if (option->name)
			*next_long++ = (struct option){ option->name, option->argument != nullptr,
							nullptr, FIRST_LONG_OPTION + (int)i };
		if (option->letter)
			*next_letter++ = option->letter;
		if (option->letter && option->argument)
			*next_letter++ = ':';
	}
	return parser;
}

static const struct kp_option *find_option(const struct option_parser *parser, int code)
{
	if (code >= FIRST_LONG_OPTION)
		return &parser->options[code - FIRST_LONG_OPTION];
	for (const struct kp_option *option = parser->options; code && option->parse; option++)
		if (option->letter == code)
			return option;
	return nullptr;
}

static char *format_option(const struct kp_option *option)
{
	return option->name ? kp_xasprintf("--%s", option->name)
			    : kp_xasprintf("-%c", option->letter);
}

[[noreturn]] static void fail_invalid_option(const struct option_parser *parser, const char *word)
{
	const struct kp_option *option = find_option(parser, optopt);

	if (option && option->argument)
		kp_fail_usage("%s needs a value: %s", format_option(option), option->argument);
	if (option)
		kp_fail_usage("%s takes no value", format_option(option));
	kp_fail_usage("unknown option %s; see `%s --help`",
		      optopt ? kp_xasprintf("-%c", optopt) : word,
		      kp_format_command_name(parser->command));
}

static void apply_option(const struct option_parser *parser, int code, const char *word)
{
	const struct kp_option *option = find_option(parser, code);

	if (!option)
		fail_invalid_option(parser, word);

	const char *expected = option->parse(option, optarg);

	if (expected)
		kp_fail_usage("%s must be %s, not '%s'", format_option(option), expected,
			      optarg ? optarg : "");
	if (is_help_requested) {
		kp_print_command_help(parser->command);
		exit(KP_EXIT_DONE);
	}
}

static void check_operands(const struct kp_command *command, const struct kp_arguments *arguments)
{
	const char *operands = command->operands ? command->operands : "";

	if (arguments->count > command->max_operands)
		kp_fail_usage("unexpected argument '%s'; usage: %s %s",
			      arguments->operands[command->max_operands],
			      kp_format_command_name(command), operands);
	if (arguments->count < command->min_operands ||
	    (command->rest == KP_REST_IS_COMMAND && !arguments->rest[0]))
		kp_fail_usage("an argument is missing; usage: %s %s",
			      kp_format_command_name(command), operands);
}

struct kp_arguments kp_parse_arguments(const struct kp_command *command, char **argv)
{
	const struct option_parser parser = make_parser(command);
	int count = 0;
	int code;

	while (argv[count])
		count++;

	struct kp_arguments arguments = { .operands =
						  kp_xcalloc((size_t)count + 1, sizeof(char *)) };

	optind = 0;
	while ((code = getopt_long(count, argv, parser.short_options, parser.long_options,
				   nullptr)) != -1) {
		if (code == OPERAND)
			arguments.operands[arguments.count++] = optarg;
		else
			apply_option(&parser, code, argv[optind - 1]);
	}
	arguments.rest = &argv[optind];
	while (command->rest == KP_REST_NONE && *arguments.rest)
		arguments.operands[arguments.count++] = *arguments.rest++;
	check_operands(command, &arguments);
	free(parser.options);
	free(parser.long_options);
	free(parser.short_options);
	return arguments;
}
