/* Reads what `gprof -b` prints. */
#include <ctype.h>

#include "tests/support/harness.h"

/* A row of either table: some numbers, then a name. "3/7" and "3+7" count as 3. */
struct row {
	double numbers[6];
	size_t count;
	const char *name;
};

static void truncate_at(char *text, const char *delimiter)
{
	char *found = strstr(text, delimiter);

	if (found)
		*found = '\0';
}

static struct row parse_row(char *line)
{
	struct row row = { 0 };

	for (line += strspn(line, " "); isdigit(*line) && row.count < KP_COUNT_OF(row.numbers);) {
		row.numbers[row.count++] = strtod(line, nullptr);
		line += strcspn(line, " ");
		line += strspn(line, " ");
	}
	row.name = line;
	return row;
}

static void read_flat_row(json_t *report, char *line)
{
	const struct row row = parse_row(line);

	if (row.count < 3)
		return;
	json_object_set_new(report, "seconds", json_real(row.numbers[1]));
	json_array_append_new(
		json_object_get(report, "functions"),
		json_pack("{s:s, s:f, s:f, s:o}", "name", row.name, "percent", row.numbers[0],
			  "self_seconds", row.numbers[2], "calls",
			  row.count > 3 ? json_integer((json_int_t)row.numbers[3]) : json_null()));
}

/* An entry lists callers, then the function after its [index], then callees. Callees suffice. */
static void read_graph_row(json_t *report, char *line, const char **caller)
{
	const bool is_primary = line[0] == '[';
	char *index = strrchr(line, '[');

	if (line[0] == '-')
		*caller = nullptr;
	if (!index || index == line)
		return;
	index[-1] = '\0';
	truncate_at(line, " <cycle ");

	const struct row row = parse_row(is_primary ? strchr(line, ']') + 1 : line);

	if (is_primary && *row.name && row.count >= 3) {
		*caller = row.name;
		json_object_set_new(find_function(report, row.name), "total_seconds",
				    json_real(row.numbers[1] + row.numbers[2]));
	} else if (!is_primary && *caller && row.count > 0) {
		json_array_append_new(json_object_get(report, "arcs"),
				      json_pack("{s:s, s:s, s:I}", "caller", *caller, "callee",
						row.name, "calls",
						(json_int_t)row.numbers[row.count - 1]));
	}
}

json_t *parse_gprof(const char *text)
{
	json_t *report = json_pack("{s:f, s:[], s:[]}", "seconds", 0.0, "functions", "arcs");
	char *rest = format_string("%s", text);
	const char *caller = nullptr;
	bool in_graph = false;

	truncate_at(rest, "Index by function name");
	for (char *line; (line = strsep(&rest, "\n"));) {
		in_graph |= strncmp(line, "index % time", strlen("index % time")) == 0;
		if (in_graph)
			read_graph_row(report, line, &caller);
		else
			read_flat_row(report, line);
	}
	return report;
}

json_t *read_gprof(const char *executable, const char *gmon_file)
{
	require_tool("gprof");

	const struct result gprof = OK(RUN("gprof", "-b", executable, gmon_file));

	ck_assert_str_eq(gprof.err, "");
	return parse_gprof(gprof.out);
}
