#include "tests/support/profile_builder.h"

/* Builds the profile of a server whose requests call lookup(). Each has a distinct build ID. */
static struct profile_builder *build_server_profile(uint64_t requests, uint64_t lookups,
						    uint64_t lookup_samples)
{
	static uint8_t build_id;
	struct profile_builder *builder = create_profile_builder(++build_id);

	add_calls(builder, "start", "main", 1);
	add_calls(builder, "main", "serve", requests);
	add_calls(builder, "serve", "lookup", lookups);
	ADD_SAMPLES(builder, lookup_samples, "main", "serve", "lookup");
	return builder;
}

static void save_profiles(struct profile_builder *before, struct profile_builder *after)
{
	save_profile(before, "a.kprof");
	save_profile(after, "b.kprof");
}

#define DIFF(...) KGMONCTL("diff", "a.kprof", "b.kprof", __VA_ARGS__)

static const struct {
	uint64_t lookups, samples;
	const char *verdict;
} verdict_cases[] = {
	{ 1000, 400, "unchanged" },
	{ 1000, 430, "within sampling error" },
	{ 2000, 800, "called more often" },
	{ 1000, 800, "slower per call" },
	{ 2000, 400, "called more often, faster per call" },
	{ 500, 800, "called less often, slower per call" },
};

TEST_EACH(verdict_distinguishes_call_count_from_cost_per_call, verdict_cases)
{
	save_profiles(
		build_server_profile(10, 1000, 400),
		build_server_profile(10, verdict_cases[_i].lookups, verdict_cases[_i].samples));
	ck_assert_str_eq(
		get_string(find_function(parse_json(OK(DIFF("--json")).out), "lookup"), "verdict"),
		verdict_cases[_i].verdict);
	ASSERT_CONTAINS(find_line(OK(DIFF("--filter", "lookup")).out, "lookup"),
			verdict_cases[_i].verdict);
}

TEST(noise_is_marked_and_ranks_below_real_changes)
{
	struct profile_builder *before = build_server_profile(10, 1000, 10000),
			       *after = build_server_profile(10, 1000, 10100);

	ADD_SAMPLES(after, 50, "main", "log");
	save_profiles(before, after);

	const char *text = OK(DIFF("--all")).out;

	ck_assert_str_eq(find_line(text, "lookup"),
			 "10.0s 10.1s ~+1.0% 1000 1000 = ~+1.0% lookup within sampling error");
	ck_assert(strstr(text, "log  slower") && strstr(text, "log") < strstr(text, "lookup"));
}

TEST(per_normalizes_by_call_count)
{
	save_profiles(build_server_profile(100, 1000, 400), build_server_profile(25, 250, 100));

	const json_t *result =
		parse_json(OK(DIFF("--per", "serve", "--fail-over", "0", "--json")).out);
	const json_t *lookup = find_function(result, "lookup");

	ASSERT_NEAR(get_number(lookup, "calls.after"), 10, 0);
	ASSERT_NEAR(get_number(lookup, "self.after"), 0.004, 1e-12);
	ck_assert_str_eq(get_string(lookup, "verdict"), "unchanged");
	save_profile(build_server_profile(50, 1000, 400), "b.kprof");
	EXPECT_STATUS(DIFF("--per", "serve", "--fail-over", "5%"), 1);
	ASSERT_CONTAINS(EXPECT_STATUS(DIFF("--per", "absent"), 1).err, "absent");
	ASSERT_CONTAINS(EXPECT_STATUS(DIFF("--per", "start"), 1).err, "-pg");
}

static const struct {
	uint64_t lookups;
	const char *threshold;
	int status;
} threshold_cases[] = {
	{ 1050, "5%", 0 },    { 1051, "5%", 1 },  { 500, "5", 0 },     { 1001, "0%", 1 },
	{ 1007, "0.7 %", 0 }, { 1000, "-1%", 2 }, { 1000, "five", 2 }, { 1000, "nan", 2 },
};

TEST_EACH(fail_over_compares_calls_and_ignores_time, threshold_cases)
{
	save_profiles(build_server_profile(10, 1000, 100),
		      build_server_profile(10, threshold_cases[_i].lookups, 9000));

	const struct result result = EXPECT_STATUS(
		DIFF("--fail-over", threshold_cases[_i].threshold), threshold_cases[_i].status);

	if (threshold_cases[_i].status == 1)
		ASSERT_CONTAINS(result.err, "lookup: calls grew from 1000");
}

TEST(fail_over_accepts_rename_and_rejects_new_calls)
{
	struct profile_builder *before = build_server_profile(10, 1000, 1),
			       *after = build_server_profile(10, 1000, 1);

	add_calls(before, "serve", "old_name", 500);
	add_calls(after, "serve", "new_name", 500);
	save_profiles(before, after);
	OK(DIFF("--fail-over", "5%"));
	add_calls(after, "serve", "audit", 500);
	save_profiles(before, after);
	EXPECT_STATUS(DIFF("--fail-over", "5%"), 1);
}

TEST(fail_over_fails_without_call_counts)
{
	struct profile_builder *without_calls = create_profile_builder(9);

	ADD_SAMPLES(without_calls, 5, "main");
	save_profiles(build_server_profile(10, 1000, 1), without_calls);
	ASSERT_CONTAINS(EXPECT_STATUS(DIFF("--fail-over", "5%"), 1).err, "no call counts");
	save_profile(build_server_profile(10, 1000, 1), "b.kprof");
	EXPECT_STATUS(DIFF("--fail-over", "5%", "--filter", "absent"), 1);
}

TEST(fail_over_fails_without_symbols)
{
	struct profile_builder *unsymbolized = create_profile_builder(9);
	const kp_id location =
		kp_profile_add_location(&unsymbolized->profile, unsymbolized->object, 0x1000);

	kp_profile_add_arc(&unsymbolized->profile,
			   &(struct kp_arc){ unsymbolized->process, location, location, 1000000 });
	save_profiles(unsymbolized, build_server_profile(10, 1000, 1));
	ASSERT_CONTAINS(EXPECT_STATUS(DIFF("--fail-over", "5%"), 1).err, "a.kprof has no names");
}

TEST(clones_count_as_their_parent)
{
	struct profile_builder *before = build_server_profile(10, 10, 1),
			       *after = build_server_profile(10, 10, 1);

	add_calls(before, "serve", "parse", 100);
	add_calls(before, "serve", "_Z4findi", 100);
	add_calls(after, "serve", "parse", 60);
	add_calls(after, "parse", "parse.part.0", 30);
	add_calls(after, "serve", "parse.constprop.1", 40);
	add_calls(after, "serve", "_Z4findi.isra.0", 100);
	save_profiles(before, after);

	const json_t *result =
		parse_json(OK(DIFF("--fail-over", "0%", "--per", "find", "--json")).out);

	ASSERT_NEAR(get_number(find_function(result, "parse"), "after.calls"), 100, 0);
	ASSERT_NEAR(get_number(find_function(result, "find(int)"), "after.calls"), 100, 0);
}

TEST(real_builds_are_matched_by_name)
{
	const char *slow = build_program("views/requests.c", BUILD(.flags = "-O0"));
	const char *fast = build_program("views/requests.c", DEFAULT_BUILD);

	OK(RUN_PROFILED(INJECT_RUN, slow, "100", "10"));
	rename("gmon.kprof", "a.kprof");
	OK(RUN_PROFILED(INJECT_RUN, fast, "300", "11"));
	rename("gmon.kprof", "b.kprof");
	OK(DIFF("--per", "serve", "--fail-over", "10%"));
	ASSERT_CONTAINS(EXPECT_STATUS(DIFF("--per", "serve", "--fail-over", "9%"), 1).err,
			"lookup: calls per serve grew from 10 to 11");
}
