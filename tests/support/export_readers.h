/* Parses each export of ./gmon.kprof with its real consumer. Skips the test if that is missing. */
#pragma once

#include <jansson.h>

/* Weights are nanoseconds or events. The objects map a function's name to an integer. */
struct export_totals {
	json_int_t weight;
	json_t *self;
	json_t *total;
	json_t *calls; /* nullptr if the format has none */
};

struct export_totals read_with_pprof(bool is_time);
struct export_totals read_with_callgrind_annotate(bool is_time);
struct export_totals read_with_flamegraph(bool is_time);
struct export_totals read_with_speedscope_schema(bool is_time);

/* Returns the directory of speedscope's npm package. Skips the test if it is not installed. */
const char *require_speedscope_package(void);
