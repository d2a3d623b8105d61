/* Parsing the output of the measured commands. */
#include <err.h>
#include <math.h>
#include <stdlib.h>

#include "tests/bench/bench.h"

FILE *open_output(void)
{
	FILE *output = fopen("output", "re");

	if (!output)
		err(1, "cannot open the output of the last command");
	return output;
}

json_t *read_report(const char *path)
{
	return run_command(format_string("kgmonctl report --json %s", path))
		       ? json_load_file("output", 0, nullptr)
		       : nullptr;
}

double get_unsampled_percent(const json_t *report)
{
	return report ? 100 * json_number_value(json_object_get(report, "unsampled_seconds")) /
				json_number_value(json_object_get(report, "seconds"))
		      : NAN;
}

struct spin_times read_spin_times(FILE *output)
{
	char line[64], *end;

	if (!fgets(line, sizeof line, output))
		return (struct spin_times){ NAN, NAN };

	const double cpu_seconds = strtod(line, &end);

	return (struct spin_times){ cpu_seconds, strtod(end, nullptr) };
}
