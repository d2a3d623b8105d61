/* The exported page, driven in headless Chromium by tests/integration/page/scenarios.js. */
#include "tests/support/browser.h"
#include "tests/support/export_profiles.h"
#include "tests/support/test.h"

TEST(zooms_searches_sorts_and_escapes_names)
{
	const char *name = json_dumps(json_string(UNSAFE_NAME_ESCAPED),
				      JSON_ENCODE_ANY | JSON_ENSURE_ASCII | JSON_ESCAPE_SLASH);

	make_known_profile();
	run_page_scenario(format_string("testAllControls(%s)", name));
}

TEST(handles_100000_functions_and_max_stack_depth)
{
	make_wide_profile(100000);
	run_page_scenario("testLargeProfile()");
	ck_assert_uint_lt(file_size("page.html"), 100000 * 100);
}

static void (*const profile_generators[])(void) = { profile_real_program, profile_with_start_off,
						    make_profile_without_samples };

TEST_EACH(agrees_with_the_report, profile_generators)
{
	profile_generators[_i]();

	const json_t *report = REPORT("gmon.kprof");

	run_page_scenario(format_string(
		"testWeights(%.0f, %.0f, %.0f)", get_number(report, "seconds") * 1e9,
		get_self_seconds(report, "main") * 1e9, get_total_seconds(report, "main") * 1e9));
}
