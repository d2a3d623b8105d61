/* The runner that each suite is linked with. Arguments name the tests to run; all, by default. */
#include <errno.h>
#include <fnmatch.h>
#include <stdarg.h>
#include <sys/mman.h>

#include "tests/support/harness.h"

#define MAX_TESTS 512

static struct registration {
	const TTest *test;
	size_t repeats;
	double timeout_seconds;
} registrations[MAX_TESTS];
static size_t registration_count;

/* Check has no skips. A skipped test passes, and counts itself in memory shared with the runner. */
static int *skip_count;

void register_test(const TTest *test, size_t repeats, double timeout_seconds)
{
	if (registration_count == MAX_TESTS)
		abort();
	registrations[registration_count++] =
		(struct registration){ test, repeats, timeout_seconds };
}

void skip(const char *format, ...)
{
	va_list arguments;
	char *message;

	va_start(arguments, format);
	if (vasprintf(&message, format, arguments) < 0)
		abort();
	va_end(arguments);

	const char *test = format_string("%s:%s", program_invocation_short_name, tcase_name());

	ck_assert_msg(is_skip_allowed(test, message),
		      "skipped in CI, but not listed in tests/support/skips.c: %s", message);
	leave_sandbox();
	printf("%s: skipped: %s\n", test, message);
	++*skip_count;
	exit(0);
}

/* A case for each repeat, because only a case's fixtures run in the runner, which outlives it. */
static void add_cases(Suite *suite, const struct registration *entry)
{
	const int selected_index = (int)((size_t)(entry - registrations) % entry->repeats);

	for (int i = 0; i < (int)entry->repeats; i++) {
		if (i != selected_index && getenv("KP_TEST_ONE_VARIANT"))
			continue;

		TCase *test_case = tcase_create(entry->test->name);

		tcase_set_timeout(test_case, entry->timeout_seconds);
		tcase_add_unchecked_fixture(test_case, create_sandbox, destroy_sandbox);
		tcase_add_checked_fixture(test_case, enter_sandbox, leave_sandbox);
		tcase_add_loop_test(test_case, entry->test, i, i + 1);
		suite_add_tcase(suite, test_case);
	}
}

static bool is_selected(const char *name, char *const *patterns)
{
	for (char *const *pattern = patterns; *pattern; pattern++)
		if (fnmatch(*pattern, name, 0) == 0)
			return true;
	return !patterns[0];
}

int main(int argc, char **argv)
{
	Suite *suite = suite_create(program_invocation_short_name);

	skip_count = mmap(nullptr, sizeof *skip_count, PROT_READ | PROT_WRITE,
			  MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (argc < 1 || skip_count == MAP_FAILED)
		return EXIT_FAILURE;
	setvbuf(stdout, nullptr, _IOLBF, 0);
	check_set_max_msg_size(1 << 16);
	locate_trees();
	for (size_t i = 0; i < registration_count; i++)
		if (is_selected(registrations[i].test->name, argv + 1))
			add_cases(suite, &registrations[i]);

	SRunner *runner = srunner_create(suite);
	const double start_seconds = read_monotonic_seconds();

	srunner_run_all(runner, CK_ENV);

	const int failure_count = srunner_ntests_failed(runner);
	const int run_count = srunner_ntests_run(runner);

	printf("%s: %d passed, %d failed, %d skipped (%.1f s)\n", program_invocation_short_name,
	       run_count - failure_count - *skip_count, failure_count, *skip_count,
	       read_monotonic_seconds() - start_seconds);
	srunner_free(runner);
	return failure_count || !run_count ? EXIT_FAILURE : EXIT_SUCCESS;
}
