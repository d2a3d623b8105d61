/* The skips that CI accepts. Any other skip fails there, so a test cannot stop running unnoticed.
 */
#include <fnmatch.h>

#include "tests/support/harness.h"

/* `test` (SUITE:TEST) and `message` are glob patterns. */
static const struct allowed_skip {
	const char *test;
	const char *message;
	bool only_in_guest;
} allowed_skips[] = {
	/* Only x86-64 has a trap flag that user code can set. */
	{ "unwind:*", "a program can step through itself only on x86-64", true },
	/* Containers and kernel.io_uring_disabled deny it. */
	{ "behavior:io_uring_*", "io_uring_setup failed: *", false },
	/* Guests have one core unless VM_CORES is set. */
	{ "*services:*cpu_that_comes_online", "requires a second CPU", true },
	/* Guests have only the packages in tests/vm/fetch.sh. The host runs these tests. */
	{ "api:header_compiles_*", "* is not installed", true },
	{ "loading:hosts_a_library_written_in_go", "go is not installed", true },
	{ "loading:runs_under_gdb_*", "gdb is not installed", true },
	{ "loading:runs_clean_under_valgrind", "valgrind is not installed", true },
	/* Debian has no cross build of clang's sanitizers, and guests lack gcc's shared ones. */
	{ "loading:sanitizers_work_as_before", "*", true },
};

static bool matches_pattern(const char *pattern, const char *text)
{
	return fnmatch(pattern, text, 0) == 0;
}

/* A guest does not inherit CI, so mk/test.mk passes it on as KP_TEST_CI. */
static bool is_running_in_ci(void)
{
	return strcmp(getenv_or("KP_TEST_CI", getenv_or("CI", "")), "true") == 0;
}

bool is_skip_allowed(const char *test, const char *message)
{
	const bool is_guest = getenv("KP_TEST_PREBUILT");

	if (!is_running_in_ci() || getenv("KP_TEST_COLLECT"))
		return true;
	for (size_t i = 0; i < KP_COUNT_OF(allowed_skips); i++) {
		const struct allowed_skip *entry = &allowed_skips[i];

		if ((is_guest || !entry->only_in_guest) && matches_pattern(entry->test, test) &&
		    matches_pattern(entry->message, message))
			return true;
	}
	return false;
}
