/*
 * A command is one file under ctl/commands/, which registers itself:
 *
 *	static bool graph;
 *	static const struct kp_option options[] = {
 *		{ "graph", 'g', nullptr, "show callers and callees", kp_option_flag, &graph },
 *		{ 0 },
 *	};
 *	KP_COMMAND(report) = {
 *		.name = "report", .operands = "[SOURCE]", .max_operands = 1,
 *		.summary = "print the flat profile", .group = KP_GROUP_READ,
 *		.options = { options, kp_source_options, kp_json_option }, .run = report,
 *	};
 *
 * --help and shell completion are generated from this.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "ctl/base/log.h"

/* A table of options ends with an entry that is all zeros. */
struct kp_option {
	const char *name;     /* nullptr if it has only a letter */
	char letter;          /* or 0 */
	const char *argument; /* nullptr for a switch; "a|b|c" lists choices, and is completed */
	const char *help;     /* nullptr hides the option */
	/* Stores into `value`. Returns nullptr, or what completes "--name must be ". */
	const char *(*parse)(const struct kp_option *option, const char *text);
	void *value;
};

/* Standard parsers, by the type that `value` points to. */
const char *kp_option_flag(const struct kp_option *option, const char *text);  /* bool */
const char *kp_option_text(const struct kp_option *option, const char *text);  /* const char * */
const char *kp_option_count(const struct kp_option *option, const char *text); /* uint64_t */
/* uint64_t, in nanoseconds and above zero */
const char *kp_option_duration(const struct kp_option *option, const char *text);
/* int: the index of the choice in `argument` */
const char *kp_option_choice(const struct kp_option *option, const char *text);

struct kp_arguments {
	size_t count;
	char **operands; /* ends with nullptr, so operands[0] is nullptr when there are none */
	char **rest;     /* see enum kp_rest; ends with nullptr */
};

enum kp_rest : uint8_t {
	KP_REST_NONE,         /* what follows "--" is more operands */
	KP_REST_AFTER_DASHES, /* what follows "--" is `rest` */
	KP_REST_IS_COMMAND,   /* `rest` begins after "--" or at the first operand */
};

/* The headings of `kgmonctl --help`. */
enum kp_group : uint8_t {
	KP_GROUP_RECORD,
	KP_GROUP_INSPECT,
	KP_GROUP_READ,
	KP_GROUP_MANAGE,
	KP_GROUP_HIDDEN,
};

static constexpr size_t KP_MAX_OPTION_TABLES = 5;
static constexpr size_t KP_UNLIMITED_OPERANDS = SIZE_MAX;

struct kp_command {
	const char *name;
	const char *alias;    /* or nullptr */
	const char *operands; /* for the usage line; a first word such as "on|off" is completed */
	const char *summary;  /* one line, in lower case */
	const char *details;  /* whole lines that end --help, such as examples; or nullptr */
	enum kp_group group;
	enum kp_rest rest;
	size_t min_operands;
	size_t max_operands;
	const struct kp_option *options[KP_MAX_OPTION_TABLES];
	void (*prepare)(void); /* fills in option tables that are not constant; or nullptr */
	int (*run)(const struct kp_arguments *arguments); /* returns the exit status */
};

#define KP_COMMAND(id)                                                         \
	static const struct kp_command id##_command;                           \
	static const struct kp_command *const id##_registration                \
		__attribute__((used, section("kp_commands"))) = &id##_command; \
	static const struct kp_command id##_command

/* Applies the options in `argv`. Exits on --help or a usage error. */
struct kp_arguments kp_parse_arguments(const struct kp_command *command, char **argv);

/* The index of `word` in "a|b|c", ignoring case, or -1. */
int kp_find_choice(const char *choices, const char *word);
