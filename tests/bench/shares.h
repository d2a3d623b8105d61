/*
 * Each function's share of a profile, from perf or from kgmonctl. Distributions strip their
 * binaries, so a function is an address range of .eh_frame, as readelf prints it.
 */
#pragma once

#include <jansson.h>

/*
 * Both return an object that maps "OBJECT+0xSTART" to a percentage of the located time, or nullptr
 * if a command failed. Kernel time belongs to the user function that entered the kernel.
 *
 * read_perf_shares() also loads the ranges of the objects that perf sampled, so call it first.
 */
json_t *read_perf_shares(const char *perf_data_path);
json_t *get_report_shares(const json_t *report, bool includes_kernel);

struct share_difference {
	const char *function;
	double points;
};

/* The largest difference among the functions that are in the top ten of either profile. */
struct share_difference compare_shares(json_t *first, json_t *second);

/* The name that `report` gives to the key `function`, or else the key. */
const char *get_function_name(const json_t *report, const char *function);
