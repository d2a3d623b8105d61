/* A process disables its -pg call sites and restores them. Counts before and after are exact. */
#include "tests/support/scenario.h"

#define SCENARIO_FILE "park.c"

/* On x86-64: ff 15, 67 e8, e8 through a PLT and e8 direct, each for mcount and __fentry__. */
static const struct build encodings[] = {
	{ .injection_mode = INJECT_SHARED, .flags = "-mno-fentry" },
	{ .injection_mode = INJECT_SHARED },
	{ .injection_mode = INJECT_ARCHIVE, .compiler = GCC_12 },
	{ .injection_mode = INJECT_ARCHIVE, .flags = "-O0 -mfentry" },
	{ .injection_mode = INJECT_SHARED, .compiler = GCC_12, .flags = "-fno-pie -no-pie" },
	{ .injection_mode = INJECT_SHARED, .compiler = CLANG },
	{ .injection_mode = INJECT_SHARED, .compiler = CLANG_22, .flags = "-O0 -mfentry" },
	{ .injection_mode = INJECT_STATIC, .flags = "-fno-pie -mno-fentry" },
	{ .injection_mode = INJECT_STATIC, .compiler = CLANG, .flags = "-mfentry" },
};

static const struct build linked_builds[] = {
	{ .injection_mode = INJECT_SHARED },
	{ .injection_mode = INJECT_SHARED, .compiler = CLANG },
};

SCENARIO_TEST(parks_and_restores_a_site, encodings)
SCENARIO_TEST(parks_and_restores_a_hot_site, encodings)
SCENARIO_TEST(parks_and_resumes_under_concurrent_calls, encodings)
SCENARIO_TEST(threads_park_and_resume_concurrently, linked_builds)
SCENARIO_TEST(child_of_a_parked_process_resumes_independently, linked_builds)
SCENARIO_TEST(forks_while_another_thread_parks, linked_builds)
SCENARIO_TEST(unloads_a_parked_plugin, linked_builds, .with_plugins = true)
SCENARIO_TEST(parks_under_mdwe, linked_builds, .allows_warnings = true)
SCENARIO_TEST(parks_when_patching_is_denied, linked_builds, .allows_warnings = true)
