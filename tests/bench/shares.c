#include "tests/bench/shares.h"

#include <err.h>
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "tests/bench/bench.h"

#define TOP_COUNT 10
#define MAX_OBJECT_COUNT 128

static struct object {
	const char *name;
	struct address_range {
		uint64_t start, end;
	} *ranges;
	size_t range_count;
} objects[MAX_OBJECT_COUNT];
static size_t object_count;

static const struct object *find_object(const char *name)
{
	for (size_t i = 0; i < object_count; i++)
		if (strcmp(objects[i].name, name) == 0)
			return &objects[i];
	return nullptr;
}

static void load_object(const char *path)
{
	if (path[0] != '/' || find_object(basename(path)) || object_count == MAX_OBJECT_COUNT ||
	    !run_command(format_string("readelf --debug-dump=frames,no-follow-links %s", path)))
		return;

	struct object *object = &objects[object_count++];
	FILE *frames = open_output();

	object->name = format_string("%s", basename(path));
	for (char line[256]; fgets(line, sizeof line, frames);) {
		char *field = strstr(line, " pc=");

		if (!field)
			continue;
		object->ranges = reallocarray(object->ranges, object->range_count + 1,
					      sizeof *object->ranges);
		if (!object->ranges)
			err(1, "reallocarray");

		struct address_range *range = &object->ranges[object->range_count++];

		range->start = strtoull(field + strlen(" pc="), &field, 16);
		range->end = strtoull(field + strlen(".."), nullptr, 16);
	}
	fclose(frames);
}

/* All code of an object that is outside its ranges, such as the vDSO's, has one key. */
static const char *make_function_key(const char *object_name, uint64_t address)
{
	const struct object *object = find_object(object_name);

	for (size_t i = 0; object && i < object->range_count; i++)
		if (address >= object->ranges[i].start && address < object->ranges[i].end)
			return format_string("%s+%#lx", object_name, object->ranges[i].start);
	return strstr(object_name, "vdso") ? "[vdso]" : object_name;
}

static double get_number(const json_t *object, const char *key)
{
	return json_number_value(json_object_get(object, key));
}

static void add_weight(json_t *weights, const char *key, double weight)
{
	json_object_set_new(weights, key, json_real(get_number(weights, key) + weight));
}

static json_t *convert_to_percentages(json_t *weights)
{
	const char *key;
	json_t *weight;
	double total = 0;

	json_object_foreach(weights, key, weight) total += json_real_value(weight);
	json_object_foreach(weights, key, weight)
		json_real_set(weight, 100 * json_real_value(weight) / total);
	return total > 0 ? weights : nullptr;
}

/*
 * A sample is lines of "ADDRESS (PATH)", innermost first, and then an empty line. ADDRESS is a file
 * offset, which GNU ld makes equal to the virtual address in position-independent code.
 */
json_t *read_perf_shares(const char *perf_data_path)
{
	if (!run_command(
		    format_string("perf script -f --no-inline -F ip,dso -i %s", perf_data_path)))
		return nullptr;

	FILE *samples = open_output();
	json_t *weights = json_object();
	bool is_sample_counted = false;

	for (char line[4096]; fgets(line, sizeof line, samples);) {
		char *path = strchr(line, '(');
		const uint64_t address = strtoull(line, nullptr, 16);
		const bool is_kernel = address >> 63;

		if (!path) {
			is_sample_counted = false;
		} else if (!is_kernel && !is_sample_counted) {
			path[strcspn(path, ")")] = '\0';
			load_object(++path);
			add_weight(weights, make_function_key(basename(path), address), 1);
			is_sample_counted = true;
		}
	}
	fclose(samples);
	return convert_to_percentages(weights);
}

/* Returns nullptr for a row without an address, such as [system] or [unsampled]. */
static const char *make_row_key(const json_t *row)
{
	const char *object = json_string_value(json_object_get(row, "object"));
	const char *address = json_string_value(json_object_get(row, "address"));

	return object && address ? make_function_key(object, strtoull(address, nullptr, 16))
				 : nullptr;
}

json_t *get_report_shares(const json_t *report, bool includes_kernel)
{
	json_t *weights = json_object(), *row;
	size_t index;

	json_array_foreach(json_object_get(report, "functions"), index, row)
	{
		const char *key = make_row_key(row);

		if (key)
			add_weight(
				weights, key,
				get_number(row, "self_seconds") -
					(includes_kernel ? 0 : get_number(row, "system_seconds")));
	}
	return convert_to_percentages(weights);
}

const char *get_function_name(const json_t *report, const char *function)
{
	json_t *row;
	size_t index;

	json_array_foreach(json_object_get(report, "functions"), index, row)
	{
		const char *key = make_row_key(row);

		if (key && strcmp(key, function) == 0)
			return json_string_value(json_object_get(row, "name"));
	}
	return function;
}

static bool is_in_top(json_t *shares, double share)
{
	const char *key;
	json_t *other;
	size_t larger_count = 0;

	json_object_foreach(shares, key, other) larger_count += json_real_value(other) > share;
	return larger_count < TOP_COUNT;
}

static void update_difference(struct share_difference *largest, json_t *shares,
			      const json_t *other_shares)
{
	const char *key;
	json_t *share;

	json_object_foreach(shares, key, share)
	{
		const double points = fabs(json_real_value(share) - get_number(other_shares, key));

		if (points > largest->points && is_in_top(shares, json_real_value(share)))
			*largest = (struct share_difference){ key, points };
	}
}

struct share_difference compare_shares(json_t *first, json_t *second)
{
	struct share_difference largest = { "", first && second ? 0 : NAN };

	update_difference(&largest, first, second);
	update_difference(&largest, second, first);
	return largest;
}
