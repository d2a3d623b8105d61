/* Compatibility: stock gprof reads kernelprof's gmon.out, and kernelprof reads glibc's. */
#include <errno.h>

#include "gmon/format/gmon_out.h"
#include "gmon/format/load.h"
#include "lib/elf/clones.h"
#include "tests/support/test.h"

#define MS 1000000ULL

static const char *error_message = "";
static const char *executable;
static struct kp_symbol_table elf;
static struct kp_profile profile;
static kp_id object, libc, metric, process;

static const struct build builds[] = {
	{ .injection_mode = INJECT_NONE },
	{ .injection_mode = INJECT_NONE, .flags = "-no-pie" },
	{ .injection_mode = INJECT_NONE, .flags = "-static" },
	{ .injection_mode = INJECT_NONE, .compiler = CLANG },
};

static void init_profile_with_metric(struct build build, const char *metric_name, enum kp_unit unit)
{
	executable = build_program("gmon/layout.c", build);
	ck_assert_int_eq(kp_symbol_table_load(&elf, executable, nullptr), 0);
	kp_profile_init(&profile);
	object = kp_profile_add_object(&profile, &elf.identity, executable);
	libc = kp_profile_add_object(
		&profile, &(struct kp_object_identity){ .kind = KP_OBJECT_LIBRARY }, "/libc.so");
	metric = kp_profile_add_metric(&profile, metric_name, unit);
	process = kp_profile_add_process(
		&profile, &(struct kp_process){ .executable = object, .metric = metric });
}

static void init_profile(struct build build)
{
	init_profile_with_metric(build, "cpu", KP_UNIT_NANOSECONDS);
}

static kp_id add_location(const char *function, uint64_t offset)
{
	const struct kp_elf_symbol *symbol = kp_symbol_table_find_by_name(&elf, function);

	ck_assert_msg(symbol, "no symbol %s", function);
	return kp_profile_add_location(&profile, object, symbol->address + offset);
}

static void add_weight(kp_id location, uint64_t weight)
{
	kp_profile_add_stackless_bin(
		&profile, &(struct kp_bin){ metric, process, location, .weight = { weight, 1 } });
}

static void add_arc(kp_id caller, kp_id callee, uint64_t calls)
{
	kp_profile_add_arc(&profile, &(struct kp_arc){ process, caller, callee, calls });
	profile.objects.at[object].flags |= KP_OBJECT_INSTRUMENTED;
}

static void write_gmon(const char *path)
{
	ck_assert_msg(kp_gmon_write(&profile, nullptr, path, &error_message) == 0, "%s",
		      error_message);
}

static json_t *run_gprof(void)
{
	write_gmon("gmon.out");
	return read_gprof(executable, "gmon.out");
}

static const char *run_gprof_flat(void)
{
	write_gmon("gmon.out");
	require_tool("gprof");
	return OK(RUN("gprof", "-bp", executable, "gmon.out")).out;
}

#define ASSERT_SECONDS(report, name, seconds) \
	ASSERT_NEAR(get_self_seconds(report, name), seconds, 0.006)

TEST(counters_exceed_16_and_32_bits)
{
	init_profile(builds[0]);
	add_weight(add_location("parent", 4), 3600250 * MS);
	add_weight(add_location("helper", 4), 20 * MS);
	add_arc(add_location("caller", 4), add_location("parent", 8), 3 * (1ULL << 32) + 5);

	const json_t *report = run_gprof();

	ASSERT_SECONDS(report, "parent", 3600.25);
	ASSERT_SECONDS(report, "helper", 0.02);
	ck_assert_int_eq(get_calls(report, "parent"), 3 * (1LL << 32) + 5);
}

TEST(years_of_cpu_time_do_not_overflow)
{
	init_profile(builds[0]);
	add_weight(add_location("parent", 4), 100000000 * KP_NS_PER_SECOND);
	ASSERT_CONTAINS(run_gprof_flat(), "100000000.00 ");
}

TEST(fractional_bin_weights_accumulate)
{
	init_profile(builds[0]);
	for (uint64_t offset = 0; offset < 4000; offset += 2)
		add_weight(add_location("far", offset), 40000);
	ASSERT_SECONDS(run_gprof(), "far", 0.08);
}

TEST(samples_are_attributed_exactly_at_odd_function_boundary)
{
	init_profile(builds[0]);
	add_weight(add_location("ends_odd", 16), 1000 * MS);
	add_weight(add_location("starts_odd", 0), 2000 * MS);

	const json_t *report = run_gprof();

	ASSERT_SECONDS(report, "ends_odd", 1);
	ASSERT_SECONDS(report, "starts_odd", 2);
}

TEST_EACH(clones_fold_into_their_parents, builds)
{
	init_profile(builds[_i]);
	add_weight(add_location("parent", 4), 100 * MS);
	add_weight(add_location("parent.part.0", 4), 200 * MS);
	add_weight(add_location("parent.cold", 4), 400 * MS);
	add_weight(add_location("parent._omp_fn.0", 4), 800 * MS);
	add_weight(add_location("parent.isra.0", 4), 1600 * MS);
	add_weight(add_location("helper.constprop.0.isra.0", 4), 500 * MS);
	add_arc(add_location("caller", 4), add_location("parent", 8), 100);
	add_arc(add_location("caller", 4), add_location("parent.part.0", 8),
		60); /* tail call from parent */
	add_arc(add_location("parent", 12), add_location("parent.part.0", 8),
		40); /* call from parent */
	add_arc(add_location("caller", 12), add_location("parent.part.0", 8),
		20); /* parent's entry was inlined */
	add_arc(add_location("caller", 16), add_location("parent.isra.0", 8), 3);
	add_arc(KP_ID_UNKNOWN, add_location("parent._omp_fn.0", 8), 4000);
	add_arc(add_location("parent.cold", 8), add_location("helper.constprop.0.isra.0", 8), 7);

	const json_t *report = run_gprof();

	ASSERT_SECONDS(report, "parent", 3.1);
	ASSERT_SECONDS(report, "helper", 0.5);
	ck_assert_int_eq(get_calls(report, "parent"), 123);
	ck_assert_int_eq(get_arc_calls(report, "parent", "parent"), 0);
	ck_assert_int_eq(get_arc_calls(report, "parent", "helper"), 7);
	ck_assert_ptr_null(find_function(report, "before_clones"));
	ck_assert_ptr_null(find_function(report, "before_helper_clone"));
}

TEST(clone_does_not_fold_into_same_name_in_other_file)
{
	struct kp_elf_symbol symbols[] = {
		{ 0x10, 0x20, "scan.isra.0", 1, .is_visible_to_gprof = false },
		{ 0x20, 0x30, "init.isra.0", 1, .is_visible_to_gprof = false },
		{ 0x30, 0x40, "scan", 2, .is_visible_to_gprof = true },
		{ 0x40, 0x50, "scan.part.0", 2, .is_visible_to_gprof = false },
		{ 0x50, 0x60, "init", 0, .is_visible_to_gprof = true },
		{ 0x60, 0x70, "init.part.0", 3, .is_visible_to_gprof = false },
	};
	struct kp_clones clones = { .elf = &elf };

	elf.symbols.at = symbols;
	elf.symbols.count = KP_COUNT_OF(symbols);
	ck_assert_ptr_null(kp_clone_parent(&clones, &symbols[0]));
	ck_assert_ptr_null(kp_clone_parent(&clones, &symbols[1]));
	ck_assert_ptr_eq(kp_clone_parent(&clones, &symbols[3]), &symbols[2]);
	ck_assert_ptr_eq(kp_clone_parent(&clones, &symbols[5]), &symbols[4]);
	elf = (struct kp_symbol_table){ 0 };
}

static void add_unresolvable_weights(void)
{
	add_weight(add_location("caller", 4), 1000 * MS);
	add_weight(add_location("orphan.isra.0", 4), 500 * MS);
	add_weight(add_location("parent.lto_priv.0", 4), 500 * MS);
	add_weight(add_location("starts_odd", 20), 500 * MS); /* in no symbol, like a PLT stub */
	add_weight(kp_profile_add_location(&profile, libc, 0x1000), 500 * MS);
	add_weight(KP_ID_PROFILER, 500 * MS);
	add_weight(KP_ID_UNSAMPLED, 500 * MS);
}

TEST_EACH(unresolvable_samples_count_in_total_without_misattribution, builds)
{
	init_profile(builds[_i]);
	add_unresolvable_weights();
	add_arc(add_location("caller", 4), add_location("orphan.isra.0", 8), 9);
	add_arc(add_location("orphan.isra.0", 12), add_location("helper", 8), 5);
	add_arc(kp_profile_add_location(&profile, libc, 0x1000), add_location("helper", 8), 6);

	const json_t *report = run_gprof();

	ASSERT_SECONDS(report, "caller", 1);
	ASSERT_SECONDS(report, "etext", 3);
	ck_assert_int_eq(get_calls(report, "helper"), 11);
	ck_assert_int_eq(get_calls(report, "before_clones"), 0);
}

TEST(is_visible_to_gprof_matches_gprof_output)
{
	size_t dropped_count = 0;

	init_profile(builds[2]);
	write_gmon("gmon.out");
	require_tool("gprof");

	const char *gprof_output = OK(RUN("gprof", "-bzp", executable, "gmon.out")).out;

	for (kp_id id = 0; id < elf.symbols.count; id++) {
		const struct kp_elf_symbol *symbol = &elf.symbols.at[id];

		if (!strchr(symbol->name, '.') ||
		    kp_symbol_table_find_by_address(&elf, symbol->address) != symbol)
			continue;
		dropped_count += !symbol->is_visible_to_gprof;
		if (symbol->is_visible_to_gprof)
			ASSERT_CONTAINS(gprof_output, format_string(" %s\n", symbol->name));
	}
	ck_assert_uint_gt(dropped_count, 6);
}

TEST(without_pg_total_is_exact_and_arcs_are_sampled)
{
	init_profile(BUILD(.injection_mode = INJECT_NONE, .without_pg = true));
	add_unresolvable_weights();

	const kp_id root = kp_profile_add_frame(&profile, KP_NONE, add_location("caller", 8));
	const struct kp_stack stack = { metric,
					0,
					kp_profile_add_frame(&profile, root,
							     add_location("helper", 4)),
					{ 0, 17 } };

	kp_profile_add_stack(&profile, &stack);
	ASSERT_CONTAINS(run_gprof_flat(), " 25.00      1.00     1.00 ");
	ck_assert_int_eq(get_arc_calls(run_gprof(), "caller", "helper"), 17);
	kp_profile_init(&profile);
	ck_assert_int_eq(kp_profile_load(&profile, "gmon.out", executable, &error_message), 0);
	ck_assert_uint_eq(profile.arcs.count, 0);
}

TEST(a_pg_function_that_was_not_called_in_the_window_has_no_calls)
{
	init_profile(builds[0]);
	add_weight(add_location("helper", 4), 1000 * MS);

	const kp_id root = kp_profile_add_frame(&profile, KP_NONE, add_location("caller", 8));
	const struct kp_stack stack = { metric,
					0,
					kp_profile_add_frame(&profile, root,
							     add_location("helper", 4)),
					{ 0, 17 } };

	kp_profile_add_stack(&profile, &stack);
	ck_assert_int_eq(get_calls(run_gprof(), "helper"), 0);
}

static const struct {
	const char *event;
	uint64_t weight;
	const char *expected_heading;
	const char *expected_value;
} event_cases[] = {
	{ "page-faults", 70001, "counts as 1 page-faults", "70001.00" },
	{ "branch-misses", 50000100, "counts as 0.1 kbranch-misses", "50000.10" },
	{ "cycles", 90000500000, "counts as 0.1 Mcycles", "90000.50" },
};

TEST_EACH(event_unit_round_trips, event_cases)
{
	init_profile_with_metric(builds[0], event_cases[_i].event, KP_UNIT_EVENTS);
	add_weight(add_location("parent", 4), event_cases[_i].weight);
	ASSERT_CONTAINS(run_gprof_flat(), event_cases[_i].expected_heading);
	ASSERT_CONTAINS(run_gprof_flat(), event_cases[_i].expected_value);
	kp_profile_init(&profile);
	ck_assert_int_eq(kp_profile_load(&profile, "gmon.out", executable, &error_message), 0);
	ck_assert_str_eq(profile.metrics.at[0].name, event_cases[_i].event);
	ck_assert_uint_eq(kp_profile_get_total(&profile, 0).value, event_cases[_i].weight);
}

TEST(gprof_sums_files_and_reads_empty_file)
{
	require_tool("gprof");
	init_profile(builds[0]);
	write_gmon("empty");
	add_weight(add_location("far", 100), 10 * MS);
	write_gmon("short");
	add_weight(add_location("far", 3000), 100000 * MS);
	write_gmon("long");
	ASSERT_CONTAINS(OK(RUN("gprof", "-b", executable, "empty")).out, "no time accumulated");
	ASSERT_SECONDS(
		parse_gprof(OK(RUN("gprof", "-b", executable, "empty", "short", "long")).out),
		"far", 100.02);
	ck_assert_uint_lt(file_size("short"), 1024);
}

TEST(only_processes_that_ran_the_executable_are_summed)
{
	init_profile(builds[0]);
	add_weight(add_location("caller", 4), 1000 * MS);
	process = kp_profile_add_process(
		&profile, &(struct kp_process){ .pid = 2, .executable = object, .metric = metric });
	add_weight(add_location("caller", 4), 1000 * MS);
	process = kp_profile_add_process(
		&profile, &(struct kp_process){ .pid = 3, .executable = libc, .metric = metric });
	add_weight(KP_ID_UNSAMPLED, 1000 * MS);
	ASSERT_CONTAINS(run_gprof_flat(), "100.00      2.00     2.00 ");
}

static const char *const build_id_flags[] = { "-Wl,--build-id", "-Wl,--build-id=none" };

TEST_EACH(mismatched_build_is_not_used_for_symbols, build_id_flags)
{
	const char *other_build = build_program(
		"gmon/layout.c", BUILD(.injection_mode = INJECT_NONE,
				       .flags = format_string("-O0 %s", build_id_flags[_i])));
	struct kp_symbol_table loaded_elf;

	init_profile(BUILD(.injection_mode = INJECT_NONE, .flags = build_id_flags[_i]));
	ck_assert_int_eq(kp_symbol_table_load(&loaded_elf, executable, &elf.identity), 0);
	ck_assert_int_eq(kp_symbol_table_load(&loaded_elf, other_build, &elf.identity), -ESTALE);
	profile.objects.at[object].path = other_build;
	add_weight(add_location("helper", 4), 1000 * MS);
	ASSERT_SECONDS(run_gprof(), "helper", 1);
	if (elf.identity.build_id_size > 0)
		ck_assert_int_eq(kp_profile_load(&profile, "gmon.out", other_build, &error_message),
				 -ESTALE);
}

TEST(gmon_out_of_stripped_executable_matches_unstripped_copy)
{
	init_profile(builds[0]);
	require_tool("strip");
	OK(RUN("strip", "-o", "stripped", executable));
	profile.objects.at[object].path = "stripped";
	add_weight(add_location("helper", 4), 1000 * MS);
	add_weight(KP_ID_UNSAMPLED, 1000 * MS);
	add_arc(KP_ID_UNKNOWN, add_location("helper", 8), 5);
	ASSERT_CONTAINS(run_gprof_flat(), " 50.00      1.00     1.00        5 ");
}

TEST(saved_symbols_fold_clones_without_elf_file)
{
	init_profile(builds[0]);
	for (kp_id id = 0; id < elf.symbols.count; id++) {
		const struct kp_elf_symbol *symbol = &elf.symbols.at[id];

		kp_profile_add_function(&profile,
					&(struct kp_function){ symbol->address, symbol->name,
							       object, .end = symbol->end });
	}
	profile.objects.at[object].path = "[kernel]";
	add_weight(add_location("parent.cold", 4), 1000 * MS);
	ASSERT_SECONDS(run_gprof(), "parent", 1);
}

static uint64_t count_loaded_calls(const char *function)
{
	uint64_t calls = 0;

	for (kp_id id = 0; id < profile.arcs.count; id++) {
		const struct kp_profile_location *callee =
			&profile.locations.at[profile.arcs.at[id].callee];
		const struct kp_elf_symbol *symbol =
			kp_symbol_table_find_by_address(&elf, callee->address);

		if (symbol && strcmp(symbol->name, function) == 0)
			calls += profile.arcs.at[id].calls;
	}
	return calls;
}

TEST_EACH(glibc_gmon_out_loads_as_in_gprof, builds)
{
	executable = build_program("gmon/split.c", with_flags(builds[_i], "-O0"));
	OK(RUN(executable));
	ck_assert_int_eq(kp_symbol_table_load(&elf, executable, nullptr), 0);
	ck_assert(elf.is_instrumented);
	kp_profile_init(&profile);
	ck_assert_int_eq(kp_profile_load(&profile, "gmon.out", nullptr, &error_message), -ENOEXEC);
	ck_assert_int_eq(kp_profile_load(&profile, "gmon.out", executable, &error_message), 0);
	ck_assert_uint_eq(count_loaded_calls("look_up"), 3000);

	const double seconds = get_self_seconds(read_gprof(executable, "gmon.out"), "look_up");

	ASSERT_NEAR(get_self_seconds(run_gprof(), "look_up"), seconds, 0.021);
	ck_assert_int_eq(truncate("gmon.out", (off_t)file_size("gmon.out") - 1), 0);
	ck_assert_int_eq(kp_profile_load(&profile, "gmon.out", executable, &error_message),
			 -EBADMSG);
}

TEST(partially_inlined_function_is_counted_once_per_call)
{
	executable = build_program("gmon/split.c", BUILD(.injection_mode = INJECT_PRELOAD));
	ck_assert_int_eq(kp_symbol_table_load(&elf, executable, nullptr), 0);
	if (!kp_symbol_table_find_by_name(&elf, "look_up.part.0"))
		skip("this gcc does not split the function");
	OK(RUN_PROFILED(INJECT_PRELOAD, executable));
	/* Direct calls that return from the inlined entry block are not counted. */
	ck_assert_int_eq(get_calls(read_gprof(executable, "gmon.out"), "look_up"), 2000 + 500);
}
