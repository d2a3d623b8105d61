#include "tests/support/profile_builder.h"

static const char *save_run(uint32_t pid, int32_t rank, uint64_t sample_count, uint8_t build_id)
{
	struct profile_builder *builder = create_profile_builder(build_id);

	set_current_process(builder, pid, rank);
	ADD_SAMPLES(builder, sample_count, "main", "solve");
	add_calls(builder, "main", "solve", sample_count);
	if (rank == 0)
		ADD_SAMPLES(builder, 40, "main", "gather");
	return save_profile(builder, format_string("run.%u", pid));
}

TEST(thousand_runs_sum_exactly_without_file_growth)
{
	for (uint32_t pid = 1000; pid < 2000; pid++)
		save_run(pid, -1, 3, 1);
	OK(SHELL(format_string("'%s' merge -o sum.kprof run.*", kgmonctl_path())));

	const json_t *report = REPORT("sum.kprof");

	ck_assert_int_eq(get_calls(report, "solve"), 3000);
	ASSERT_NEAR(get_total_seconds(report, "main"), 3, 1e-9);
	ck_assert_uint_lt(file_size("sum.kprof"), 2 * file_size("run.1000"));
}

TEST(directory_argument_resolves_to_its_profile)
{
	OK(SHELL(format_string("mkdir out && mv %s out/gmon.kprof", save_run(1, -1, 3, 1))));
	OK(KGMONCTL("merge", "-o", "sum.kprof", "out", save_run(2, -1, 4, 1)));
	ck_assert_int_eq(get_calls(REPORT("sum.kprof"), "solve"), 7);
}

TEST(different_builds_remain_separate_objects)
{
	OK(KGMONCTL("merge", "-o", "sum.kprof", save_run(1, -1, 3, 1), save_run(2, -1, 4, 2)));
	ck_assert_uint_eq(
		json_array_size(json_object_get(REPORT("--by", "object", "sum.kprof"), "groups")),
		2);
}

TEST(report_shows_spread_across_ranks)
{
	OK(KGMONCTL("merge", "-o", "sum.kprof", save_run(1, 0, 100, 1), save_run(2, 1, 500, 1)));
	OK(KGMONCTL("merge", "-o", "sum.kprof", "sum.kprof", save_run(3, 2, 300, 1),
		    save_run(4, 3, 300, 1)));

	const char *table = strstr(OK(KGMONCTL("report", "sum.kprof")).out, "Spread over 4 ranks");

	ck_assert_ptr_nonnull(table);
	ck_assert_str_eq(find_line(table, "solve"), "0.100 0.300 0.500 1 100 500 solve");
	ck_assert_str_eq(find_line(table, "gather"), "0.000 0.010 0.040 0 - - gather");
}

TEST(invalid_input_leaves_output_unchanged)
{
	const char *valid_input = save_run(1, -1, 3, 1);

	write_text("sum.kprof", "original");
	write_text("notes", "no profile");
	ASSERT_CONTAINS(
		EXPECT_STATUS(KGMONCTL("merge", "-o", "sum.kprof", valid_input, "notes"), 1).err,
		"notes");
	EXPECT_STATUS(KGMONCTL("merge", "-o", "sum.kprof", valid_input, "absent"), 1);
	EXPECT_STATUS(KGMONCTL("merge", valid_input), 2);
	ck_assert_str_eq(read_file("sum.kprof", nullptr), "original");
}

TEST(gmon_out_input_requires_executable)
{
	const char *app = build_program("views/requests.c", BUILD(.injection_mode = INJECT_NONE));

	OK(RUN(app, "10", "3"));
	ASSERT_CONTAINS(EXPECT_STATUS(KGMONCTL("merge", "-o", "sum.kprof", "gmon.out"), 1).err,
			"--exe");
	OK(KGMONCTL("merge", "-o", "sum.kprof", "--exe", app, "gmon.out", "gmon.out"));
	ck_assert_int_eq(get_calls(REPORT("sum.kprof"), "lookup"), 60);
}

TEST(the_title_is_the_program_and_not_its_launcher)
{
	const char *app = build_program("views/requests.c", BUILD(.injection_mode = INJECT_NONE));

	OK(KGMONCTL("run", "--", "nice", app, "10", "3"));
	OK(KGMONCTL("merge", "-o", "sum.kprof", "gmon.kprof", "gmon.kprof"));
	OK(KGMONCTL("merge", "-o", "again.kprof", "sum.kprof", "gmon.kprof"));
	ck_assert_str_eq(json_string_value(json_object_get(REPORT("sum.kprof"), "program")),
			 strrchr(app, '/') + 1);
	ck_assert_str_eq(json_string_value(json_object_get(REPORT("again.kprof"), "program")),
			 strrchr(app, '/') + 1);
}

TEST(an_mpi_job_merges_to_exact_totals)
{
	const char *app = build_program("views/requests.c", BUILD(.injection_mode = INJECT_SHARED));

	require_tool("mpirun");
	OK(RUN("mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "oob_tcp_if_include",
	       "lo", "-n", "4", app, "1000", "10"));
	ck_assert_uint_eq(count_files("gmon.kprof*"), 4);
	OK(SHELL(format_string("'%s' merge -o job.kprof gmon.kprof*", kgmonctl_path())));

	const json_t *report = REPORT("job.kprof");

	ck_assert_int_eq(get_calls(report, "serve"), 4000);
	ck_assert_int_eq(get_calls(report, "lookup"), 100000);
	ASSERT_NEAR(get_number(find_function(report, "lookup"), "spread.min_calls"), 10000, 0);
	ASSERT_NEAR(get_number(find_function(report, "lookup"), "spread.max_calls"), 40000, 0);
}
