#include "tests/support/scenario.h"

#include "tests/support/harness.h"

const char *build_scenario_program(const char *file, struct build build)
{
	return build_program(format_string("scenarios/%s", file), build);
}

static void add_to_field(json_t *sum, const char *key, double value)
{
	json_object_set_new(sum, key,
			    json_real(json_number_value(json_object_get(sum, key)) + value));
}

static void add_report(json_t *sum, const char *source)
{
	const json_t *report = REPORT(source);

	json_array_extend(json_object_get(sum, "functions"), json_object_get(report, "functions"));
	json_array_extend(json_object_get(sum, "arcs"), json_object_get(report, "arcs"));
	add_to_field(sum, "seconds", json_number_value(json_object_get(report, "seconds")));
	add_to_field(json_object_get(sum, "lost"), "calls", get_number(report, "lost.calls"));
	add_to_field(json_object_get(sum, "lost"), "samples", get_number(report, "lost.samples"));
}

json_t *collect_reports(void)
{
	json_t *sum = json_pack("{s:[], s:[], s:{}}", "functions", "arcs", "lost");
	long previous = 0;

	for (char **file = glob_files("gmon.kprof*"); *file; file++)
		add_report(sum, format_string("./%s", *file));
	/* A process has one segment per exec, and their names sort consecutively. */
	for (char **file = list_segment_files(); *file; file++) {
		const long pid = strtol(strchr(basename(*file), '.') + 1, nullptr, 10);

		/* A process that dropped its privileges can clear its segment but not unlink it. */
		if (!read_segment_header(*file)->magic)
			continue;
		if (pid != previous)
			add_report(sum, format_string("%ld", pid));
		previous = pid;
	}
	ck_assert_msg(json_object_get(sum, "seconds"), "no .kprof file or segment was found");
	return sum;
}

/* Parses lines of the form "KEY NUMBER". Returns the sum of the numbers for each key. */
static json_t *parse_expectations(const char *text)
{
	json_t *expectations = json_object();
	char *rest = format_string("%s", text);

	for (char *line; (line = strsep(&rest, "\n")) && *line;) {
		char *number = strrchr(line, ' ');

		ck_assert_msg(number, "unexpected output: %s", line);
		*number = '\0';
		add_to_field(expectations, line, strtod(number + 1, nullptr));
	}
	return expectations;
}

double sum_expectations(const char *expectations, const char *key)
{
	return get_number(parse_expectations(expectations), key);
}

static double get_profiled_value(const json_t *report, const char *expectation)
{
	char *rest = format_string("%s", expectation);
	const char *kind = strsep(&rest, " ");
	const char *function = strsep(&rest, " ");

	if (strcmp(kind, "calls") == 0)
		return (double)get_calls(report, function);
	if (strcmp(kind, "arc") == 0)
		return (double)get_arc_calls(report, function, rest);
	if (strcmp(kind, "self") == 0)
		return 1e3 * get_self_seconds(report, function);
	ck_assert_str_eq(kind, "total");
	return 1e3 * get_total_seconds(report, function);
}

void check_expectations(const char *expectations, const json_t *report)
{
	json_t *sums = parse_expectations(expectations);
	const char *expectation;
	json_t *sum;

	ck_assert_msg(json_object_size(sums) > 0, "the program printed no expectations");
	json_object_foreach(sums, expectation, sum)
	{
		const double expected = json_number_value(sum);
		const double actual = get_profiled_value(report, expectation);
		const bool is_time = strstr(expectation, "self ") == expectation ||
				     strstr(expectation, "total ") == expectation;
		const double margin = is_time ? expected / 4 + scale_timeout(16) : 0;

		/* The thread's CPU clock includes the profiler's sampling overhead. */
		const double overhead = is_time ? 1e3 * get_self_seconds(report, "[profiler]") : 0;

		ck_assert_msg(actual >= expected - margin - KP_MIN(overhead, margin) &&
				      actual <= expected + margin,
			      "%s: expected %.0f, but the profile has %.0f", expectation, expected,
			      actual);
	}
}

struct result execute_scenario(struct scenario_run run)
{
	struct build build = run.flags ? with_flags(run.build, run.flags) : run.build;

	build.libraries = run.libraries;
	if (run.as_root)
		require_root();

	const char *path = build_scenario_program(run.file, build);
	const char *const *arguments = run.with_plugins ? build_two_plugins(run.build) : nullptr;
	const struct command command = { .argv = join_lists(LIST(path, run.name), arguments),
					 .env = run.env,
					 .prepare = run.prepare };

	return EXPECT_STATUS(run_command(add_profiler(run.build.injection_mode, command)),
			     run.status);
}

struct scenario_result run_scenario(struct scenario_run run)
{
	const struct result result = execute_scenario(run);

	if (run.build.injection_mode != INJECT_RUN && !run.allows_warnings)
		ck_assert_str_eq(result.err, "");

	json_t *report = collect_reports();

	check_expectations(result.out, report);
	ck_assert_double_eq(get_number(report, "lost.calls"), 0);
	return (struct scenario_result){ result, report };
}

struct kp_segment *read_segment_header(const char *path)
{
	static struct kp_segment header;
	FILE *file = fopen(path, "re");

	ck_assert(file && fread(&header, sizeof header, 1, file) == 1);
	fclose(file);
	return &header;
}

struct kp_segment *read_sole_segment_header(void)
{
	ck_assert_uint_eq(count_segments(), 1);
	return read_segment_header(list_segment_files()[0]);
}

struct process *start_server(struct build build, const char *const *env)
{
	const struct command command = { .argv = LIST(build_scenario_program("server.c", build)),
					 .env = env };
	struct process *server = start_command(add_profiler(build.injection_mode, command));

	send_request(server, "call 0");
	return server;
}

const char *const *build_two_plugins(struct build build)
{
	const struct build first = { .compiler = build.compiler, .flags = "-DNAME=first" };
	const struct build second = { .compiler = build.compiler, .flags = "-DNAME=second" };

	return join_lists(LIST(build_library("scenarios/plugin.c", first),
			       build_library("scenarios/plugin.c", second)),
			  nullptr);
}

size_t count_lines(const char *text)
{
	size_t count = 0;

	for (; (text = strchr(text, '\n')); text++)
		count++;
	return count;
}
