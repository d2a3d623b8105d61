/* The arithmetic and the layout of `report`, and gprof over a whole process. */
#include "tests/support/profile_builder.h"

#define EPSILON 1e-9

static struct profile_builder *build_recursive_profile(void)
{
	struct profile_builder *builder = create_profile_builder(1);

	ADD_SAMPLES(builder, 100, "main");
	ADD_SAMPLES(builder, 200, "main", "walk");
	ADD_SAMPLES(builder, 300, "main", "walk", "visit", "walk", "visit", "walk");
	ADD_SAMPLES(builder, 340, "main", "walk", "visit", "copy");
	add_samples_at(builder, 20, KP_ID_PROFILER);
	add_samples_at(builder, 40, KP_ID_UNSAMPLED);
	add_calls(builder, "main", "walk", 1);
	add_calls(builder, "visit", "walk", 4999999999);
	add_calls(builder, "walk", "visit", 3000);
	return builder;
}

static const json_t *get_array_element(const json_t *report, const char *key, size_t index)
{
	const json_t *element = json_array_get(json_object_get(report, key), index);

	ck_assert_msg(element, "\"%s\" has no element %zu", key, index);
	return element;
}

static size_t get_array_length(const json_t *report, const char *key)
{
	return json_array_size(json_object_get(report, key));
}

TEST(recursion_counts_once_and_self_times_sum_to_total)
{
	const json_t *report = REPORT(save_profile(build_recursive_profile(), "a.kprof"));

	ASSERT_NEAR(get_number(report, "seconds"), 1, EPSILON);
	ASSERT_NEAR(get_object_seconds(report, ""), 1, EPSILON);
	ASSERT_NEAR(get_self_seconds(report, "walk"), 0.5, EPSILON);
	ASSERT_NEAR(get_total_seconds(report, "walk"), 0.84, EPSILON);
	ASSERT_NEAR(get_total_seconds(report, "visit"), 0.64, EPSILON);
	ASSERT_NEAR(get_total_seconds(report, "main"), 0.94, EPSILON);
	ck_assert_int_eq(get_calls(report, "walk"), 5000000000);
}

TEST(sampled_arcs_are_never_call_counts)
{
	const json_t *report = REPORT(save_profile(build_recursive_profile(), "a.kprof"));

	ck_assert(json_is_null(json_object_get(find_function(report, "copy"), "calls")));
	ck_assert_uint_eq(get_array_length(report, "arcs"), 3);
	ck_assert_uint_eq(get_array_length(report, "sampled_arcs"), 4);
	for (size_t i = 0; i < get_array_length(report, "sampled_arcs"); i++)
		ck_assert_ptr_null(
			json_object_get(get_array_element(report, "sampled_arcs", i), "calls"));
}

#define RANDOM_FUNCTION_COUNT 6

/* Adds a random stack, and adds its weight to `totals` once per distinct function on it. */
static void add_random_stack(struct profile_builder *builder, unsigned *seed, double *totals)
{
	const char *stack[12] = { 0 };
	const int depth = 1 + rand_r(seed) % 11, samples = 1 + rand_r(seed) % 9;
	bool is_on_stack[RANDOM_FUNCTION_COUNT] = { 0 };

	for (int i = 0; i < depth; i++) {
		const int function = rand_r(seed) % RANDOM_FUNCTION_COUNT;

		stack[i] = format_string("f%d", function);
		is_on_stack[function] = true;
	}
	add_samples(builder, (uint64_t)samples, stack);
	for (int i = 0; i < RANDOM_FUNCTION_COUNT; i++)
		totals[i] += is_on_stack[i] ? samples / 1e3 : 0;
}

TEST(inclusive_time_equals_a_count_over_random_stacks)
{
	for (unsigned iteration = 1; iteration <= 20; iteration++) {
		struct profile_builder *builder = create_profile_builder(1);
		double totals[RANDOM_FUNCTION_COUNT] = { 0 };
		unsigned seed = iteration;

		for (unsigned i = 0; i < iteration * iteration; i++)
			add_random_stack(builder, &seed, totals);

		const json_t *report = REPORT(save_profile(builder, "a.kprof"));

		for (int i = 0; i < RANDOM_FUNCTION_COUNT; i++)
			ASSERT_NEAR(get_total_seconds(report, format_string("f%d", i)), totals[i],
				    EPSILON);
	}
}

TEST(piped_flat_profile_has_no_escape_sequences)
{
	const char *text =
		OK(KGMONCTL("report", save_profile(build_recursive_profile(), "a.kprof"))).out;

	ASSERT_CONTAINS(text, "app: 1.000 s of CPU time, 5000003000 calls\n");
	ASSERT_CONTAINS(text, "(perf clock at 1000 Hz); lost 0 samples and 0 calls\n");
	ASSERT_CONTAINS(text, "overhead 2.0%, unsampled 4.0%\n");
	ck_assert_str_eq(find_line(text, "visit"), "0.0% 0.000 64.0% 0.640 3000 - 213us visit");
	ck_assert_str_eq(find_line(text, "copy"), "34.0% 0.340 34.0% 0.340 - - - copy");
	ASSERT_NOT_CONTAINS(text, "\033");
	ASSERT_NOT_CONTAINS(text, "Too few samples");
}

TEST(the_graph_shows_callers_and_callees)
{
	const char *file = save_profile(build_recursive_profile(), "a.kprof");
	const char *text = OK(KGMONCTL("report", "--graph", "--filter", "^visit$", file)).out;

	ck_assert_str_eq(find_line(text, "<-  walk"), "64.0% 0.640 3000 <- walk");
	ck_assert_str_eq(find_line(text, "visit"), "64.0% 0.640 0.000 3000 visit");
	ck_assert_str_eq(find_line(text, "->  walk"), "30.0% 0.300 4999999999 -> walk");
	ck_assert_str_eq(find_line(text, "->  copy"), "34.0% 0.340 - -> copy");
	ASSERT_NOT_CONTAINS(text, "main");
}

TEST(rows_are_sorted_filtered_and_limited)
{
	struct profile_builder *builder = build_recursive_profile();

	ADD_SAMPLES(builder, 1, "_ZN1AixEi");

	const char *file = save_profile(builder, "a.kprof");

	ck_assert_str_eq(get_string(get_array_element(REPORT(file), "functions", 0), "name"),
			 "walk");
	ck_assert_str_eq(
		get_string(get_array_element(REPORT("--sort", "total", file), "functions", 0),
			   "name"),
		"main");
	ck_assert_str_eq(
		get_string(get_array_element(REPORT("--sort", "calls", file), "functions", 1),
			   "name"),
		"visit");
	ck_assert_uint_eq(get_array_length(REPORT("--top", "2", file), "functions"), 2);
	ck_assert_uint_eq(get_array_length(REPORT("--filter", "walk|copy", file), "functions"), 2);
	ck_assert_uint_eq(get_array_length(REPORT("--filter", "operator[]", file), "functions"), 1);
	ASSERT_CONTAINS(OK(KGMONCTL("report", "-f", "absent", file)).out, "No functions match");
}

TEST(static_functions_with_same_name_remain_separate)
{
	struct profile_builder *builder = create_profile_builder(1);

	add_calls(builder, "main", "helper", 7);
	add_calls(builder, "main", "helper#2", 5);

	const json_t *report = REPORT(save_profile(builder, "a.kprof"));

	ASSERT_NEAR(get_number(get_array_element(report, "functions", 0), "calls"), 7, 0);
	ASSERT_NEAR(get_number(get_array_element(report, "functions", 1), "calls"), 5, 0);
	ASSERT_CONTAINS(OK(KGMONCTL("report", "a.kprof")).out, "helper  app+0x");
}

static const char *const table_options[] = { "--all", "--graph", "--lines", "--by=thread" };

TEST_EACH(every_table_shows_losses_and_low_sample_warning, table_options)
{
	struct profile_builder *builder = create_profile_builder(1);
	const struct kp_cpu losses = { .statistics = { [KP_STAT_LOST_SAMPLES] = 3,
						       [KP_STAT_LOST_CALLS] = 4 } };

	ADD_SAMPLES(builder, 9, "main");
	kp_profile_add_cpu(&builder->profile, &losses);

	const char *text =
		OK(KGMONCTL("report", table_options[_i], save_profile(builder, "a.kprof"))).out;

	ASSERT_CONTAINS(text, "lost 3 samples and 4 calls");
	ASSERT_CONTAINS(text, "Too few samples (9)");
}

TEST_EACH(an_empty_profile_is_reported, table_options)
{
	const char *file = save_profile(create_profile_builder(1), "a.kprof");

	ASSERT_CONTAINS(OK(KGMONCTL("report", table_options[_i], file)).out, "0.000 s");
	ck_assert_uint_eq(get_array_length(REPORT(table_options[_i], file), "functions"), 0);
}

TEST_EACH(names_are_escaped, table_options)
{
	struct profile_builder *builder = create_profile_builder(1);

	set_current_thread(builder, 7, "\033[2J\n");
	ADD_SAMPLES(builder, 1, "main", "\033]0;\"</script>\xff\n");

	const char *text =
		OK(KGMONCTL("report", table_options[_i], save_profile(builder, "a.kprof"))).out;

	ASSERT_CONTAINS(text, "\\x1b]0;\"</script>\\xff\\x0a");
	ASSERT_NOT_CONTAINS(text, "\033");
	ck_assert_ptr_nonnull(
		find_function(REPORT(table_options[_i], "a.kprof"), "\033]0;\"</script>\\xff\n"));
}

static const char *save_long_profile(void)
{
	struct profile_builder *builder = build_recursive_profile();

	for (int i = 0; i < 100; i++)
		ADD_SAMPLES(
			builder, 50, "main",
			format_string("std::vector<%0100d>::a_rather_long_name_\xc3\xa9_%d(int)", 0,
				      i));
	return save_profile(builder, "a.kprof");
}

TEST_EACH(tables_fit_terminal_and_honour_no_color, table_options)
{
	const char *const *arguments = LIST("report", table_options[_i], save_long_profile());
	char *screen = run_on_terminal(80, 24, LIST("TERM=xterm", "NO_COLOR=1"), arguments);

	ASSERT_NOT_CONTAINS(screen, "\033");
	ASSERT_CONTAINS(screen, "5,000,003,000");
	ASSERT_CONTAINS(screen, "_0(");
	while (screen)
		ck_assert_uint_le(strlen(strsep(&screen, "\n")), 80);
	ASSERT_CONTAINS(run_on_terminal(80, 24, LIST("TERM=xterm", "NO_COLOR"), arguments),
			"\033[1m");
}

static const char *const truncation_cases[][2] = {
	{ "a::f<b<c, d>, some_long_argument>(int, another_long_type)", " a::f<>()\n" },
	{ "<u64 as Show>::fmt<a_rather_long_type_argument>", " <u64 as Show>::fmt<>\n" },
	{ "a_long_namespace::and_a_class::and_another::run()", "...ss::and_another::run()\n" },
	{ "main::{lambda}::run() [clone .constprop.0] [clone .isra.0]",
	  " main::{lambda}::run()\n" },
	{ "never<closed_and_far_too_long_for_this_screen", " never<close...this_screen\n" },
};

TEST_EACH(truncated_names_keep_distinguishing_part, truncation_cases)
{
	struct profile_builder *builder = create_profile_builder(1);

	ADD_SAMPLES(builder, 1, truncation_cases[_i][0]);
	ASSERT_CONTAINS(run_on_terminal(49, 24, LIST("NO_COLOR=1"),
					LIST("report", save_profile(builder, "a.kprof"))),
			truncation_cases[_i][1]);
}

TEST(the_flat_profile_fills_one_screen)
{
	char *screen = run_on_terminal(80, 24, nullptr, LIST("report", save_long_profile()));
	int line_count = 0;

	ASSERT_CONTAINS(screen, "of 106 functions; --all shows the rest");
	while (strsep(&screen, "\n"))
		line_count++;
	ck_assert_int_le(line_count, 24);
}

static const char *const group_keys[] = { "object", "thread", "cpu", "process" };

TEST_EACH(groups_sum_to_total, group_keys)
{
	struct profile_builder *builder = create_profile_builder(1);

	ADD_SAMPLES(builder, 300, "work");
	add_calls(builder, "main", "work", 3);
	set_current_object(builder, "/nowhere/libm.so", 2);
	set_current_process(builder, 200, -1);
	builder->cpu = 5;
	ADD_SAMPLES(builder, 100, "sin");

	const json_t *report = REPORT("--by", group_keys[_i], save_profile(builder, "a.kprof"));
	const json_t *first = get_array_element(report, "groups", 0),
		     *second = get_array_element(report, "groups", 1);
	const bool has_calls = _i == 0 || _i == 3;

	ck_assert_uint_eq(get_array_length(report, "groups"), 2);
	ASSERT_NEAR(get_number(first, "seconds"), 0.3, EPSILON);
	ASSERT_NEAR(get_self_seconds(second, "sin"), 0.1, EPSILON);
	ck_assert_int_eq(get_calls(first, "work"), has_calls ? 3 : 0);
	ck_assert(json_is_null(json_object_get(first, "calls")) == !has_calls);
}

TEST(cpu_filter_omits_calls_and_totals)
{
	const char *file = save_profile(build_recursive_profile(), "a.kprof");
	const json_t *walk = find_function(REPORT("--cpu", "0", file), "walk");

	ck_assert(json_is_null(json_object_get(walk, "calls")));
	ck_assert(json_is_null(json_object_get(walk, "total_seconds")));
	ASSERT_CONTAINS(OK(KGMONCTL("report", "--cpu", "0", file)).out, "left out");
}

TEST(other_events_are_counted_not_timed)
{
	struct profile_builder *builder = build_recursive_profile();

	builder->metric = kp_profile_add_metric(&builder->profile, "page-faults", KP_UNIT_EVENTS);
	ADD_SAMPLES(builder, 2, "main", "touch");

	const char *file = save_profile(builder, "a.kprof");
	const json_t *report = REPORT("--event", "page-faults", file);

	ASSERT_NEAR(sum_function_field(report, "touch", "self_events"), 2 * SAMPLE_NS, 0);
	ASSERT_NEAR(sum_function_field(report, "main", "total_events"), 2 * SAMPLE_NS, 0);
	ck_assert_ptr_null(json_object_get(find_function(report, "touch"), "self_seconds"));
	ck_assert_ptr_null(find_function(report, "copy"));
	ASSERT_CONTAINS(OK(KGMONCTL("report", "--event", "cpu", file)).out, "--event page-faults");
	ASSERT_CONTAINS(EXPECT_STATUS(KGMONCTL("report", "--event", "cycles", file), 1).err,
			"cpu, page-faults");
}

TEST(per_call_time_is_omitted_for_calls_counted_under_another_event)
{
	struct profile_builder *builder = create_profile_builder(1);

	add_calls(builder, "main", "touch", 4);
	ADD_SAMPLES(builder, 200, "main", "touch");
	ASSERT_CONTAINS(OK(KGMONCTL("report", save_profile(builder, "a.kprof"))).out, "50.0ms");
	builder->profile.processes.at[builder->process].metric =
		kp_profile_add_metric(&builder->profile, "page-faults", KP_UNIT_EVENTS);

	const char *text = OK(KGMONCTL("report", save_profile(builder, "a.kprof"))).out;

	ck_assert_ptr_null(strstr(text, "50.0ms"));
	ASSERT_CONTAINS(text, "figures per call are left out");
}

TEST(per_call_wall_time_is_omitted_after_merge_with_cpu_profile)
{
	const char *app = build_program("views/requests.c", BUILD(.injection_mode = INJECT_NONE));

	OK(KGMONCTL("run", "-o", "cpu", "--", app, "100", "30"));
	usleep(300000);
	OK(KGMONCTL("run", "-o", "wall", "--event", "wall", "--", app, "100", "30"));
	ASSERT_CONTAINS(OK(KGMONCTL("report", "wall")).out, "self/call");
	OK(KGMONCTL("merge", "-o", "both.kprof", "cpu", "wall"));
	ck_assert_ptr_null(
		strstr(OK(KGMONCTL("report", "--event", "wall", "both.kprof")).out, "self/call"));
}

TEST(truncated_stack_warning_appears_in_thread_report)
{
	struct profile_builder *builder = create_profile_builder(1);
	const struct kp_cpu cpu = { builder->process,
				    .statistics = { [KP_STAT_USER_SAMPLES] = 200,
						    [KP_STAT_SHORT_STACKS] = 150 } };

	set_current_thread(builder, 101, "7");
	ADD_SAMPLES(builder, 200, "recurse", "recurse");
	kp_profile_add_cpu(&builder->profile, &cpu);
	ASSERT_CONTAINS(OK(KGMONCTL("report", save_profile(builder, "a.kprof"))).out,
			"150 of 200 stacks are cut short");
	ASSERT_CONTAINS(OK(KGMONCTL("report", "--thread", "7", "a.kprof")).out, "cut short");
}

TEST(glibc_gmon_out_is_rejected_with_mismatched_executable)
{
	OK(RUN(build_program("views/requests.c", BUILD(.injection_mode = INJECT_NONE)), "100",
	       "30"));

	const char *rebuilt = build_program("views/requests.c",
					    BUILD(.injection_mode = INJECT_NONE, .flags = "-O0"));

	ASSERT_CONTAINS(EXPECT_STATUS(KGMONCTL("report", rebuilt, "gmon.out"), 1).err,
			"another build");
	ASSERT_CONTAINS(EXPECT_STATUS(KGMONCTL("report", "/bin/ls", "gmon.out"), 1).err,
			"another build");
}

TEST(glibc_gmon_out_is_read)
{
	const char *app = build_program("views/requests.c", BUILD(.injection_mode = INJECT_NONE));

	OK(RUN(app, "100", "30"));

	const json_t *report = REPORT("--exe", app, "gmon.out");

	ck_assert_int_eq(get_calls(report, "lookup"), 3000);
	ck_assert_int_eq(get_arc_calls(report, "main", "serve"), 100);
	ck_assert_int_eq(get_calls(REPORT(app, "gmon.out"), "lookup"), 3000);
	ASSERT_CONTAINS(EXPECT_STATUS(KGMONCTL("report", "gmon.out", "gmon.out"), 2).err, "merge");
}

TEST(gprof_shows_libraries_and_clones_as_report_does)
{
	const char *app = build_program("views/whole.c", DEFAULT_BUILD);

	require_tool("gprof");
	OK(RUN_PROFILED(INJECT_RUN, app));

	const json_t *report = REPORT("gmon.kprof");
	const json_t *gprof_report =
		parse_gprof(OK(KGMONCTL("gprof", "gmon.kprof", "--", "-b")).out);

	ck_assert_int_eq(get_calls(gprof_report, "scale.constprop.0"), 100);
	ck_assert_int_eq(get_arc_calls(gprof_report, "main", "draw"), 1);
	ck_assert_double_gt(
		get_self_seconds(report, "random") + get_self_seconds(report, "random_r"), 0.03);
	ASSERT_NEAR(get_self_seconds(gprof_report, "random"), get_self_seconds(report, "random"),
		    0.011);
	ASSERT_NEAR(get_number(gprof_report, "seconds"), get_number(report, "seconds"), 0.02);
}

TEST(gprof_symbolizes_thousands_of_functions)
{
	struct profile_builder *builder = create_profile_builder(1);

	require_tool("gprof");
	ADD_SAMPLES(builder, 100, "main");
	for (unsigned i = 1; i <= 6000; i++)
		add_calls(builder, "main", format_string("f%u.isra.0", i), i);

	const json_t *report = parse_gprof(
		OK(KGMONCTL("gprof", save_profile(builder, "a.kprof"), "--", "-b")).out);

	ck_assert_int_eq(get_calls(report, "f1.isra.0"), 1);
	ck_assert_int_eq(get_arc_calls(report, "main", "f6000.isra.0"), 6000);
}

TEST(gmon_all_keeps_the_files_for_gprof)
{
	require_tool("gprof");
	OK(KGMONCTL("dump", "--format", "gmon-all",
		    save_profile(build_recursive_profile(), "a.kprof")));

	const json_t *report = read_gprof("gmon-all.elf", "gmon-all.out");

	ASSERT_NEAR(get_self_seconds(report, "copy"), 0.34, EPSILON);
	ASSERT_NEAR(get_number(report, "seconds"), 1, EPSILON);
	ck_assert_int_eq(get_arc_calls(report, "visit", "walk"), 4999999999);
}
