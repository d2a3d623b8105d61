/* Internal interface of tests/support/. */
#pragma once

#include "tests/support/test.h"

/* The runner calls these around each test. destroy_sandbox() also kills remaining processes. */
void create_sandbox(void);
void destroy_sandbox(void);

/* Finds the source tree and the build directory, before any test changes the working directory. */
void locate_trees(void);

/* Setup fixture, run in the test process. */
void enter_sandbox(void);

/* Teardown fixture, run in the test process. Fails the test if a sanitizer reported an error. */
void leave_sandbox(void);

/* Whether `test`, as SUITE:TEST, may be skipped with `message`. Outside CI any test may. */
bool is_skip_allowed(const char *test, const char *message);

/* Makes the sanitizers of later commands write into `report_directory`. */
void redirect_sanitizer_reports(const char *report_directory);
/* One of the reports in `report_directory`, or nullptr if there is none. */
const char *read_sanitizer_report(const char *report_directory);

/* The path of `command`, searched for in PATH unless it has a slash, or nullptr. */
const char *find_executable(const char *command);

bool is_using_unprivileged_user(void);

/* Returns `path`, or an accessible copy while commands run as UNPRIVILEGED_UID. */
const char *make_accessible(const char *path);

/* Runs a compiler: as the test's own user, and also while a cross build collects programs. */
struct result run_build_step(const char *shell_line);

const char *getenv_or(const char *variable, const char *fallback);
size_t list_length(const char *const *list);
const char *const *join_lists(const char *const *first, const char *const *second);
