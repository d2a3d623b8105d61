/* Reading `kgmonctl report --json` and stock gprof. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "tests/support/command.h"

json_t *parse_json(const char *text);

/* Returns the number at `path`, such as "lost.calls". Fails the test if it is missing. */
double get_number(const json_t *object, const char *path);

/* `kgmonctl report --json ARGUMENTS`, which must succeed. */
json_t *read_report(const char *const *arguments);
#define REPORT(...) read_report(LIST(__VA_ARGS__))

/* The first entry of that name in "functions", or nullptr. */
json_t *find_function(const json_t *report, const char *name);

/* These sum over the entries called `name`, and return 0 if there is none. */
double sum_function_field(const json_t *report, const char *name, const char *key);
int64_t get_calls(const json_t *report, const char *name);
double get_self_seconds(const json_t *report, const char *name);
double get_total_seconds(const json_t *report, const char *name);
int64_t get_arc_calls(const json_t *report, const char *caller, const char *callee);

/* The self time of all functions in objects whose name contains `object`. */
double get_object_seconds(const json_t *report, const char *object);

/*
 * Runs stock gprof, which must succeed without warnings, and returns its flat profile and call
 * graph in the schema of `report --json`, for the functions above. "calls" leaves out a function's
 * calls to itself, as gprof's column does; "arcs" has them.
 */
json_t *read_gprof(const char *executable, const char *gmon_file);

/* The same from text that `gprof -b` has printed. */
json_t *parse_gprof(const char *text);
