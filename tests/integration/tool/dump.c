/* `kgmonctl dump` on saved profiles: lossless conversion, overwrite checks and build mismatches. */
#include <sys/stat.h>

#include "tests/support/profile_builder.h"

static void build_and_profile(const char *name, const char *flags)
{
	copy_file(build_program("views/requests.c",
				BUILD(.injection_mode = INJECT_NONE, .flags = flags)),
		  name);
	ck_assert_int_eq(chmod(name, 0755), 0);
	OK(KGMONCTL("run", "--", format_string("./%s", name), "100", "30"));
}

static const char *const overwriting_commands[][8] = {
	{ "dump", "-o", "fw.elf" },
	{ "dump", "--format", "gmon-all", "-o", "fw.out" },
	{ "dump", "--format", "kprof", "--cpu", "0" },
	{ "dump", "--format", "folded", "-o", "./gmon.kprof", "gmon.kprof" },
	{ "merge", "-o", "fw.elf", "gmon.kprof" },
	{ "trace", "show", "-o", "gmon.kprof", "gmon.kprof" },
};

TEST_EACH(executable_and_input_profile_are_not_overwritten, overwriting_commands)
{
	const char *argv[1 + KP_COUNT_OF(overwriting_commands[0])] = { kgmonctl_path() };

	build_and_profile("fw.elf", nullptr);
	OK(SHELL("cksum fw.elf gmon.kprof >sums"));
	memcpy(argv + 1, overwriting_commands[_i], sizeof(overwriting_commands[0]));
	ASSERT_CONTAINS(EXPECT_STATUS(run_command((struct command){ .argv = argv }), 1).err,
			"give -o another name");
	OK(SHELL("cksum fw.elf gmon.kprof | cmp - sums"));
}

TEST(previous_output_can_be_overwritten)
{
	build_and_profile("app", nullptr);
	for (int i = 0; i < 2; i++) {
		OK(KGMONCTL("dump", "--format", "kprof"));
		OK(KGMONCTL("dump", "--format", "gmon-all"));
	}
	ck_assert_int_eq(
		get_calls(parse_json(OK(SHELL(format_string("'%s' report --json - <gmon.kprof",
							    kgmonctl_path())))
					     .out),
			  "lookup"),
		3000);
}

TEST(gprof_is_suggested_only_for_matching_build)
{
	build_and_profile("app", nullptr);
	ck_assert_int_eq(rename("gmon.kprof", "old.kprof"), 0);
	ck_assert_int_eq(rename("app", "app.old"), 0);
	build_and_profile("app", "-O0");

	const char *messages = OK(KGMONCTL("dump", "old.kprof")).err;

	ASSERT_CONTAINS(messages, "was rebuilt");
	ck_assert_ptr_null(strstr(messages, "Next:"));
	ASSERT_CONTAINS(OK(KGMONCTL("dump", "--exe", "app.old", "old.kprof")).err,
			"Next: gprof app.old gmon.out");
	OK(KGMONCTL("merge", "-o", "both.kprof", "old.kprof", "gmon.kprof"));
	ASSERT_CONTAINS(OK(KGMONCTL("dump", "both.kprof")).err, "holds one build");
}

TEST(any_of_the_events_can_be_exported)
{
	struct profile_builder *builder = create_profile_builder(1);

	ADD_SAMPLES(builder, 3, "main", "compute");
	builder->metric = kp_profile_add_metric(&builder->profile, "page-faults", KP_UNIT_EVENTS);
	ADD_SAMPLES(builder, 2, "main", "touch");
	save_profile(builder, "gmon.kprof");

	const char *folded =
		OK(KGMONCTL("dump", "-f", "folded", "-e", "page-faults", "-o", "-")).out;

	ASSERT_CONTAINS(folded, "main;touch");
	ck_assert_ptr_null(strstr(folded, "compute"));
	ASSERT_CONTAINS(EXPECT_STATUS(KGMONCTL("dump", "-e", "cycles"), 1).err, "cpu, page-faults");
}

static const char *const sum_flags[] = { "-s", "-bs", "-zsb", "-Bs", "--sum", "--su", "@flags" };

TEST_EACH(gprof_never_overwrites_gmon_sum, sum_flags)
{
	build_and_profile("app", nullptr);
	write_text("gmon.sum", "good");
	write_text("flags", "-b '-s'\n");

	const struct result result = KGMONCTL("gprof", "--", "-b", sum_flags[_i]);

	ck_assert_str_eq(read_file("gmon.sum", nullptr), "good");
	ASSERT_CONTAINS(EXPECT_STATUS(result, 2).err, "kgmonctl merge");
}

TEST(gprof_accepts_an_s_in_an_option_argument)
{
	build_and_profile("app", nullptr);
	write_text("flags", "-b -Psort\n");
	OK(KGMONCTL("gprof", "--", "-bqserve", "--separate-files", "@flags"));
}
