/* Behaviour common to all commands: help, usage errors, name escaping and completion. */
#include "ctl/base/escape.h"
#include "tests/support/scenario.h"

static char *run_completion(const char *line)
{
	const char *script = "PATH=$1:$PATH; . \"$2\"; read -ra COMP_WORDS <<<\"$3\"; "
			     "COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); "
			     "COMP_WORDS[COMP_CWORD]=${COMP_WORDS[COMP_CWORD]%^}; "
			     "_kgmonctl; echo \"${COMPREPLY[*]}\"";

	require_tool("bash");
	return OK(RUN("bash", "-c", script, "bash", build_path("bin"),
		      source_path("ctl/cli/completion.bash"), line))
		.out;
}

static char *read_manual(const char *page)
{
	return OK(RUN("sed", "s/\\\\-/-/g", source_path(format_string("docs/man/%s", page)))).out;
}

/* Returns the man page of `command`, followed by the pages that document its shared options. */
static const char *read_command_manuals(const char *command)
{
	const char *command_page =
		read_manual(strcmp(command, "kgmon") != 0 ? format_string("kgmonctl-%s.1", command)
							  : "kgmon.8");

	return format_string("%s%s%s", command_page, read_manual("kgmonctl.1"),
			     strstr(command_page, "kgmonctl-run") ? read_manual("kgmonctl-run.1")
								  : "");
}

TEST(every_command_has_help_and_a_manual_with_all_its_options)
{
	char *commands = run_completion("kgmonctl ^");
	size_t count = 0;

	for (const char *name; (name = strsep(&commands, " \n")) && *name; count++) {
		const char *manual = read_command_manuals(name);
		char *options = run_completion(format_string("kgmonctl %s --^", name));

		ASSERT_CONTAINS(OK(KGMONCTL(name, "--help")).out,
				format_string("Usage: kgmonctl %s", name));
		ASSERT_CONTAINS(read_manual("kgmonctl.1"), name);
		for (const char *option; (option = strsep(&options, " \n")) && *option;)
			ck_assert_msg(strstr(manual, option), "the manual of %s lacks %s", name,
				      option);
	}
	ck_assert_uint_ge(count, 18);
}

static const struct {
	const char *const *argv;
	const char *message;
} usage_errors[] = {
	{ LIST("frobnicate"), "unknown command 'frobnicate'" },
	{ LIST("dump", "--colour"), "unknown option --colour" },
	{ LIST("dump", "--format"), "--format needs a value" },
	{ LIST("dump", "--format", "svg"), "gmon|kprof|gmon-all|" },
	{ LIST("dump", "--reset=1"), "--reset takes no value" },
	{ LIST("dump", "--reset", "--cpu", "0"), "--reset would drop" },
	{ LIST("stats", "--for", "soon"), "such as 5s" },
	{ LIST("stats", "--for", "0"), "above zero" },
	{ LIST("stats", "--cpu", "-1"), "a whole number" },
	{ LIST("on", "1", "2"), "unexpected argument '2'" },
	{ LIST("debug"), "an argument is missing" },
	{ LIST("debug", "loud"), "on or off" },
	{ LIST("run"), "an argument is missing" },
	{ LIST("run", "--rate", "0", "true"), "--rate must be" },
	{ LIST("run", "--rate", "1k", "--period", "1ms", "true"), "not both" },
	{ LIST("run", "--start", "later", "true"), "on, off or parked" },
};

TEST_EACH(usage_error_is_one_line_and_status_2, usage_errors)
{
	const char *argv[8] = { kgmonctl_path() };

	for (size_t i = 0; usage_errors[_i].argv[i]; i++)
		argv[i + 1] = usage_errors[_i].argv[i];

	const struct result result =
		EXPECT_STATUS(run_command((struct command){ .argv = argv }), 2);

	ck_assert_str_eq(result.out, "");
	ck_assert_uint_eq(count_lines(result.err), 1);
	ASSERT_CONTAINS(result.err, usage_errors[_i].message);
}

TEST(stdout_write_error_exits_with_status_1)
{
	EXPECT_STATUS(RUN("sh", "-c", "\"$0\" --help >/dev/full", kgmonctl_path()), 1);
}

static const char *const escape_cases[][3] = {
	/* Input, expected kp_escape_text() result, expected kp_escape_invalid_utf8() result. */
	{ "caf\xc3\xa9 \xf0\x9f\x94\xa5", "caf\xc3\xa9 \xf0\x9f\x94\xa5",
	  "caf\xc3\xa9 \xf0\x9f\x94\xa5" },
	{ "\033[2J\n\x7f", "\\x1b[2J\\x0a\\x7f", "\033[2J\n\x7f" },
	{ "\xc2\x9b", "\\xc2\\x9b", "\xc2\x9b" },
	{ "\xff\xc0\xaf\xe2\x82", "\\xff\\xc0\\xaf\\xe2\\x82", "\\xff\\xc0\\xaf\\xe2\\x82" },
	{ "\xed\xa0\x80", "\\xed\\xa0\\x80", "\\xed\\xa0\\x80" },
};

TEST_EACH(names_are_escaped, escape_cases)
{
	char *printable = kp_escape_text(escape_cases[_i][0]);
	char *valid = kp_escape_invalid_utf8(escape_cases[_i][0]);

	ck_assert_str_eq(printable, escape_cases[_i][1]);
	ck_assert_str_eq(valid, escape_cases[_i][2]);
	free(printable);
	free(valid);
}

static const char *const completion_cases[][2] = {
	{ "kgmonctl du^", "dump\n" },
	{ "kgmonctl dump --form^", "--format\n" },
	{ "kgmonctl dump --format g^", "gmon gmon-all\n" },
	{ "kgmonctl dump -f = sp^", "speedscope\n" },
	{ "kgmonctl debug ^", "on off\n" },
	{ "kgmonctl on --rate 1k ke^", "kernel\n" },
	{ "kgmonctl report sav^", "saved.kprof\n" },
	{ "kgmonctl run --start p^", "parked\n" },
	{ "kgmonctl run -- ls --sta^", "\n" },
	{ "kgmon -M sa^", "saved.kprof\n" },
};

TEST_EACH(completion_matches_help, completion_cases)
{
	write_text("saved.kprof", "");
	ck_assert_str_eq(run_completion(completion_cases[_i][0]), completion_cases[_i][1]);
}
