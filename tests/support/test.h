/*
 * Common test header. A suite is one file of TEST blocks that use Check's ck_assert macros;
 * it needs no main and no list. See docs/testing.md.
 *
 * Each test runs in a process of its own, in an empty scratch directory, with a private
 * KERNELPROF_DIR. Its processes and files are removed however it ends. Helpers fail the test
 * instead of returning errors, and their results are never freed.
 */
#pragma once

#include <check.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "include/annotations.h"
#include "tests/support/command.h"
#include "tests/support/files.h"
#include "tests/support/program.h"
#include "tests/support/reports.h"

#define DEFAULT_TIMEOUT_SECONDS 60

#define TEST(name) DEFINE_TEST(name, 1, DEFAULT_TIMEOUT_SECONDS)
#define SLOW_TEST(name, seconds) DEFINE_TEST(name, 1, seconds)
/* Runs once for each element of `array`, with its index in `_i`. */
#define TEST_EACH(name, array) DEFINE_TEST(name, KP_COUNT_OF(array), DEFAULT_TIMEOUT_SECONDS)

#define DEFINE_TEST(name, repeats, seconds)                                         \
	static void name##_fn(int _i);                                              \
	__attribute__((constructor)) static void name##_register(void)              \
	{                                                                           \
		static const TTest test = { #name, name##_fn, __FILE__, __LINE__ }; \
		register_test(&test, repeats, seconds);                             \
	}                                                                           \
	static void name##_fn(int _i __attribute__((unused)))

void register_test(const TTest *test, size_t repeats, double timeout_seconds);

/*
 * Skips the test and prints the message. In CI it fails the test, unless skips.c lists it. Decide
 * from the machine's state, never from the result of kgmonctl or the runtime.
 */
__attribute__((noreturn, format(printf, 1, 2))) void skip(const char *format, ...);

/* Each skips the test if the prerequisite is missing. */
void require_tool(const char *command);
void require_root(void);
void require_perf(void);

/* Whether this process may open a perf clock on itself. */
bool is_perf_allowed(void);

/* Whether kgmonctl_path() is the build of `make test-sanitized`. */
bool is_kgmonctl_sanitized(void);

/* sprintf into a new string. */
__attribute__((format(printf, 1, 2), returns_nonnull)) char *format_string(const char *format, ...);

/* The monotonic clock. */
double read_monotonic_seconds(void);

/* Total CPU steal time since boot. */
double read_steal_seconds(void);

/* Returns `seconds` multiplied by CK_TIMEOUT_MULTIPLIER, which applies to every timeout. */
double scale_timeout(double seconds);

/* Polls `condition`, and fails the test if it is still false after 20 seconds. */
#define WAIT_UNTIL(condition)                                                                     \
	for (const double deadline_ = read_monotonic_seconds() + scale_timeout(20); !(condition); \
	     usleep(2000))                                                                        \
	ck_assert_msg(read_monotonic_seconds() < deadline_, "timed out waiting for %s", #condition)

#define ASSERT_CONTAINS(text, substring) check_contains(text, substring, true, __FILE__, __LINE__)
#define ASSERT_NOT_CONTAINS(text, substring) \
	check_contains(text, substring, false, __FILE__, __LINE__)
/* `value` is within `tolerance` of `expected`. */
#define ASSERT_NEAR(value, expected, tolerance) \
	check_near(value, expected, tolerance, #value, __FILE__, __LINE__)

void check_contains(const char *text, const char *substring, bool expected, const char *file,
		    int line);
void check_near(double value, double expected, double tolerance, const char *expression,
		const char *file, int line);
