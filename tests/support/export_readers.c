#include "tests/support/export_readers.h"

#include <ctype.h>

#include "tests/support/test.h"

#define FLAMEGRAPH "/usr/share/perl5/Devel/NYTProf/flamegraph.pl"

#define FOR_EACH_LINE(line, text) \
	for (char *rest_ = (text), *(line); ((line) = strtok_r(rest_, "\n", &rest_));)

static const char *export_profile(const char *format)
{
	OK(KGMONCTL("dump", "--format", format, "-o", format, "gmon.kprof"));
	return format;
}

/* These tools report a malformed line on stderr but still exit with status 0. */
static char *get_stdout_expecting_no_stderr(struct result result)
{
	ck_assert_str_eq(OK(result).err, "");
	return result.out;
}

static struct export_totals create_totals(bool with_calls)
{
	return (struct export_totals){ 0, json_object(), json_object(),
				       with_calls ? json_object() : nullptr };
}

static void add_to_counter(json_t *counters, const char *name, json_int_t increment)
{
	const json_int_t sum = json_integer_value(json_object_get(counters, name)) + increment;

	ck_assert_msg(json_object_set_new(counters, name, json_integer(sum)) == 0,
		      "function name is not valid UTF-8");
}

/* `names` is an array, outermost first. */
static void add_stack(struct export_totals *totals, const json_t *names, json_int_t weight)
{
	json_t *seen = json_object();
	const char *name = "";

	for (size_t i = 0; i < json_array_size(names); i++) {
		name = json_string_value(json_array_get(names, i));
		if (!json_object_get(seen, name))
			add_to_counter(totals->total, name, weight);
		add_to_counter(seen, name, 1);
	}
	add_to_counter(totals->self, name, weight);
	totals->weight += weight;
	json_decref(seen);
}

static json_int_t read_pprof_top(const char *option, json_t *flat, json_t *cumulative)
{
	const struct result top = OK(RUN("go", "tool", "pprof", "-top", "-nodefraction=0",
					 "-nodecount=0", option, "pprof"));
	json_int_t sum = 0;

	FOR_EACH_LINE(line, top.out)
	{
		char flat_text[32], cumulative_text[32];
		int name_offset = 0;

		if (sscanf(line, "%31s %*f%% %*f%% %31s %*f%% %n", flat_text, cumulative_text,
			   &name_offset) != 2 ||
		    !name_offset)
			continue;
		add_to_counter(flat, line + name_offset, strtoll(flat_text, nullptr, 10));
		add_to_counter(cumulative, line + name_offset,
			       strtoll(cumulative_text, nullptr, 10));
		sum += strtoll(flat_text, nullptr, 10);
	}
	return sum;
}

struct export_totals read_with_pprof(bool is_time)
{
	struct export_totals totals = create_totals(true);

	require_tool("go");
	export_profile("pprof");
	totals.weight =
		read_pprof_top(is_time ? "-unit=ns" : "-unit=count", totals.self, totals.total);
	read_pprof_top("-sample_index=calls", totals.calls, json_object());
	return totals;
}

/* Parses "1,234" or "." (zero), and advances `*text` past it. */
static json_int_t parse_count(char **text)
{
	json_int_t count = 0;

	for (*text += strspn(*text, " "); **text && **text != ' '; ++*text)
		if (isdigit((unsigned char)**text))
			count = 10 * count + (**text - '0');
	return count;
}

/* Extracts NAME from "  FILE:NAME [OBJECT]". OBJECT may itself be bracketed, as [system] is. */
static char *parse_annotated_name(char *text)
{
	char *object = strrchr(text, '[');

	ck_assert_ptr_nonnull(object);
	object[object[-1] == '[' ? -2 : -1] = '\0';
	return strchr(text, ':') + 1;
}

static json_int_t read_annotation(const char *option, json_t *costs, json_t *calls)
{
	char *text = get_stdout_expecting_no_stderr(RUN("callgrind_annotate", "--auto=no",
							"--threshold=100", "--show-percs=no",
							option, "callgrind"));
	char *table = strstr(text, "file:function");
	json_int_t sum = 0;

	ck_assert_ptr_nonnull(table);
	FOR_EACH_LINE(line, strchr(table, '\n'))
	{
		if (line[strlen(line) - 1] != ']')
			continue;

		const json_int_t cost = parse_count(&line);
		const json_int_t count = parse_count(&line);
		const char *name = parse_annotated_name(line);

		add_to_counter(costs, name, cost);
		add_to_counter(calls, name, count);
		sum += cost;
	}
	return sum;
}

struct export_totals read_with_callgrind_annotate(bool is_time)
{
	struct export_totals totals = create_totals(true);

	require_tool("callgrind_annotate");
	ASSERT_CONTAINS(read_file(export_profile("callgrind"), nullptr),
			is_time ? "events: cpu_ns Calls\n" : "events: page_faults Calls\n");
	totals.weight = read_annotation("--inclusive=no", totals.self, totals.calls);
	read_annotation("--inclusive=yes", totals.total, json_object());
	return totals;
}

static void add_folded_line(struct export_totals *totals, char *line)
{
	char *weight = strrchr(line, ' ');
	json_t *names = json_array();

	ck_assert_ptr_nonnull(weight);
	*weight++ = '\0';
	while (line)
		json_array_append_new(names, json_string(strsep(&line, ";")));
	add_stack(totals, names, strtoll(weight, nullptr, 10));
}

struct export_totals read_with_flamegraph(bool is_time __attribute__((unused)))
{
	struct export_totals totals = create_totals(false);

	if (!file_exists(FLAMEGRAPH))
		skip("flamegraph.pl is not installed (libdevel-nytprof-perl)");
	FOR_EACH_LINE(line, read_file(export_profile("folded"), nullptr))
	add_folded_line(&totals, line);
	/* flamegraph.pl rejects empty input. */
	if (totals.weight == 0)
		return totals;

	char *root_title = strstr(get_stdout_expecting_no_stderr(RUN("perl", FLAMEGRAPH, "folded")),
				  "<title>all (");

	ck_assert_ptr_nonnull(root_title);
	root_title += strlen("<title>all (");
	ck_assert_int_eq(parse_count(&root_title), totals.weight);
	return totals;
}

const char *require_speedscope_package(void)
{
	const char *package = source_path("node_modules/speedscope");

	require_tool("node");
	if (!file_exists(package))
		skip("speedscope is not installed: run `make deps FOR=test`");
	return package;
}

static void add_speedscope_profile(struct export_totals *totals, const json_t *profile,
				   const json_t *frames)
{
	const json_t *samples = json_object_get(profile, "samples");
	const json_t *weights = json_object_get(profile, "weights");
	const json_int_t before = totals->weight;

	ck_assert_uint_eq(json_array_size(samples), json_array_size(weights));
	for (size_t i = 0; i < json_array_size(samples); i++) {
		const json_t *sample = json_array_get(samples, i);
		json_t *names = json_array();

		for (size_t depth = 0; depth < json_array_size(sample); depth++) {
			const size_t frame =
				(size_t)json_integer_value(json_array_get(sample, depth));

			json_array_append(names,
					  json_object_get(json_array_get(frames, frame), "name"));
		}
		add_stack(totals, names, json_integer_value(json_array_get(weights, i)));
	}
	ck_assert_int_eq(json_integer_value(json_object_get(profile, "endValue")),
			 totals->weight - before);
}

struct export_totals read_with_speedscope_schema(bool is_time)
{
	static const char validation_script[] =
		"const [, packageDir, file] = process.argv;"
		"const ajv = new (require(packageDir + '/../ajv'))({ strict: false });"
		"const schema = require(packageDir + '/dist/release/file-format-schema.json');"
		"if (!ajv.validate(schema, JSON.parse(fs.readFileSync(file)))) throw ajv.errorsText();";
	struct export_totals totals = create_totals(false);

	OK(RUN("node", "-e", validation_script, require_speedscope_package(),
	       export_profile("speedscope")));

	const json_t *file = parse_json(read_file("speedscope", nullptr));
	const json_t *profiles = json_object_get(file, "profiles");

	ck_assert_uint_gt(json_array_size(profiles), 0);
	for (size_t i = 0; i < json_array_size(profiles); i++) {
		const json_t *profile = json_array_get(profiles, i);

		ck_assert_str_eq(json_string_value(json_object_get(profile, "unit")),
				 is_time ? "nanoseconds" : "none");
		add_speedscope_profile(&totals, profile,
				       json_object_get(json_object_get(file, "shared"), "frames"));
	}
	return totals;
}
