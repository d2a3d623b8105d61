/* Each export, parsed by its real consumer, must match `report --json`. */
#include <math.h>

#include "tests/support/browser.h"
#include "tests/support/export_profiles.h"
#include "tests/support/export_readers.h"
#include "tests/support/profile_builder.h"
#include "tests/support/test.h"

#define UNSAFE_NAME_FOLDED "</script><!--<img src=x onerror=a()>\"'&:\\x0a\\x1b[2J\\xff\xc3\xa9_7"

static void (*const profile_generators[])(void) = {
	profile_real_program, profile_page_faults,         profile_with_start_off,
	make_known_profile,   make_profile_without_stacks, make_profile_without_samples,
};

static const char *const formats[] = { "html", "pprof", "folded", "callgrind", "speedscope" };

static json_int_t get_integer(const json_t *object, const char *name)
{
	return json_integer_value(json_object_get(object, name));
}

/* `key` is "", "self_" or "total_". */
static json_int_t get_reported_weight(const json_t *entry, const char *key, bool is_time)
{
	const double value =
		get_number(entry, format_string("%s%s", key, is_time ? "seconds" : "events"));

	return llround(is_time ? value * 1e9 : value);
}

/* Such as `twin`, or `_start` if a sample landed in the dynamic linker. */
static bool is_name_in_another_object(const json_t *functions, const json_t *function)
{
	for (size_t i = 0; i < json_array_size(functions); i++) {
		const json_t *other = json_array_get(functions, i);

		if (strcmp(get_string(other, "name"), get_string(function, "name")) == 0 &&
		    !json_equal(json_object_get(other, "object"),
				json_object_get(function, "object")))
			return true;
	}
	return false;
}

static const char *get_export_label(const json_t *functions, const json_t *function,
				    const char *escaped_label)
{
	const char *name = get_string(function, "name");

	if (is_name_in_another_object(functions, function))
		return format_string("%s [%s]", name, get_string(function, "object"));
	return strstr(name, "</script>") ? escaped_label : name;
}

/*
 * False without stacks, and for [unknown], to which callgrind attributes the cost of its callees.
 */
static bool has_total(const json_t *function, bool is_time)
{
	return json_is_number(
		       json_object_get(function, is_time ? "total_seconds" : "total_events")) &&
	       strcmp(get_string(function, "name"), "[unknown]") != 0;
}

static void compare_with_report(struct export_totals (*read_export)(bool),
				const char *escaped_label)
{
	const json_t *report = REPORT("gmon.kprof");
	const json_t *functions = json_object_get(report, "functions");
	const bool is_time = !json_object_get(report, "events");
	const struct export_totals totals = read_export(is_time);

	ck_assert_int_eq(totals.weight, get_reported_weight(report, "", is_time));
	for (size_t i = 0; i < json_array_size(functions); i++) {
		const json_t *function = json_array_get(functions, i);
		const char *label = get_export_label(functions, function, escaped_label);
		const json_int_t self = get_integer(totals.self, label);
		const json_int_t total = get_integer(totals.total, label);

		ck_assert_msg(self == get_reported_weight(function, "self_", is_time),
			      "%s: self %lld", label, self);
		if (totals.calls)
			ck_assert_int_eq(get_integer(totals.calls, label),
					 get_integer(function, "calls"));
		if (has_total(function, is_time))
			ck_assert_msg(total == get_reported_weight(function, "total_", is_time),
				      "%s: total %lld", label, total);
	}
}

TEST_EACH(pprof_agrees_with_the_report, profile_generators)
{
	profile_generators[_i]();
	compare_with_report(read_with_pprof, UNSAFE_NAME_ESCAPED);
}

TEST_EACH(callgrind_agrees_with_the_report, profile_generators)
{
	profile_generators[_i]();
	compare_with_report(read_with_callgrind_annotate, UNSAFE_NAME_ESCAPED);
}

TEST_EACH(folded_agrees_with_the_report, profile_generators)
{
	profile_generators[_i]();
	compare_with_report(read_with_flamegraph, UNSAFE_NAME_FOLDED);
}

TEST_EACH(speedscope_agrees_with_the_report, profile_generators)
{
	profile_generators[_i]();
	compare_with_report(read_with_speedscope_schema, UNSAFE_NAME_ESCAPED);
}

TEST(callgrind_has_each_arc_with_its_exact_count)
{
	require_tool("callgrind_annotate");
	make_known_profile();
	OK(KGMONCTL("dump", "--format", "callgrind", "gmon.kprof"));

	const char *tree = OK(RUN("callgrind_annotate", "--inclusive=yes", "--tree=calling",
				  "callgrind.out.gmon"))
				   .out;

	ASSERT_CONTAINS(tree, "eval (5,000,000,000x)");
	ASSERT_CONTAINS(tree, "parse (40x)");
}

TEST(callgrind_attributes_self_cost_to_source_lines)
{
	const char *app = build_program("exported.c", DEFAULT_BUILD);

	require_tool("callgrind_annotate");
	OK(KGMONCTL("run", "--", app));
	OK(KGMONCTL("dump", "--format", "callgrind", "gmon.kprof"));

	const char *source = OK(RUN("callgrind_annotate", "callgrind.out.gmon")).out;

	ASSERT_CONTAINS(source, "exported.c:leaf");
	ASSERT_CONTAINS(source, "sink += i;");
}

TEST(pprof_selects_a_thread_by_its_label)
{
	require_tool("go");
	make_known_profile();
	OK(KGMONCTL("dump", "--format", "pprof", "gmon.kprof"));

	const char *top =
		OK(RUN("go", "tool", "pprof", "-top", "-tagfocus=thread=first", "gmon.pb.gz")).out;

	ASSERT_CONTAINS(top, "File: app\n");
	ASSERT_CONTAINS(top, "650ms, 65.00% of 1000ms total");
}

TEST(speedscope_opens_on_the_heaviest_thread)
{
	const char *package = require_speedscope_package();

	make_known_profile();
	OK(KGMONCTL("dump", "--format", "speedscope", "gmon.kprof"));
	write_text("load.js",
		   format_string("speedscope.loadFileFromBase64('gmon.speedscope.json', '%s')",
				 OK(RUN("base64", "-w0", "gmon.speedscope.json")).out));
	ASSERT_CONTAINS(render_dom(format_string(
				"file://%s/dist/release/index.html#localProfilePath=%s/load.js",
				package, scratch_directory())),
			"first (10)");
}

static size_t measure_wide_export(const char *format, unsigned functions)
{
	make_wide_profile(functions);
	OK(KGMONCTL("dump", "--format", format, "-o", "wide", "gmon.kprof"));
	return file_size("wide");
}

TEST_EACH(export_size_is_linear_in_function_count, formats)
{
	const size_t small_size = measure_wide_export(formats[_i], 2000);

	ck_assert_uint_lt(measure_wide_export(formats[_i], 20000), 12 * small_size);
}

TEST_EACH(a_full_disk_is_an_error, formats)
{
	make_known_profile();
	ASSERT_CONTAINS(EXPECT_STATUS(KGMONCTL("dump", "--format", formats[_i], "-o", "/dev/full",
					       "gmon.kprof"),
				      1)
				.err,
			"No space");
}
