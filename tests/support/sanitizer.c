/*
 * Collects the reports of a sanitized kgmonctl in files, because a test may ignore its exit status
 * and standard error, and a detached collector has neither.
 */
#include "tests/support/harness.h"

bool is_kgmonctl_sanitized(void)
{
	return getenv("KP_TEST_SANITIZED");
}

void redirect_sanitizer_reports(const char *report_directory)
{
	/* LeakSanitizer is off: a command leaves its allocations to process exit. */
	setenv("ASAN_OPTIONS", format_string("log_path=%s/report:detect_leaks=0", report_directory),
	       1);
	setenv("UBSAN_OPTIONS",
	       format_string("log_path=%s/report:print_stacktrace=1", report_directory), 1);
}

const char *read_sanitizer_report(const char *report_directory)
{
	const char *path = glob_files(format_string("%s/report.*", report_directory))[0];

	return path ? read_file(path, nullptr) : nullptr;
}
