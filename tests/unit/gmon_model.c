/* Tables, and arithmetic on profiles. */
#include <errno.h>
#include <sys/resource.h>

#include "gmon/model/combine.h"
#include "gmon/model/schema.h"
#include "tests/support/synthetic_segment.h"
#include "tests/support/test.h"

#define SEGMENT_LIMIT_BYTES (4U << 20)
#define SEED_COUNT 20

static struct kp_profile *create_empty_profile(void)
{
	struct kp_profile *profile = malloc(sizeof *profile);

	ck_assert_ptr_nonnull(profile);
	kp_profile_init(profile);
	return profile;
}

static struct kp_profile *take_snapshot(const struct synthetic_segment *synthetic, unsigned flags)
{
	struct kp_profile *profile = create_empty_profile();
	const char *error_message = "";

	ck_assert_msg(kp_snapshot(profile, synthetic->view, flags, &error_message) == 0, "%s",
		      error_message);
	return profile;
}

static struct kp_profile *create_random_profile(uint32_t seed)
{
	struct synthetic_segment *synthetic = synthetic_segment_create(seed, SEGMENT_LIMIT_BYTES);

	synthetic_segment_record(synthetic, 300);
	return take_snapshot(synthetic, 0);
}

static uint64_t get_total_calls(const struct kp_profile *profile)
{
	uint64_t calls = 0;

	for (kp_id id = 0; id < profile->arcs.count; id++)
		calls += profile->arcs.at[id].calls;
	return calls;
}

/* Returns the total time in the bins, and asserts that the stacks have the same total. */
static uint64_t get_total_ns(struct kp_profile *profile)
{
	const kp_id metric = kp_profile_add_metric(profile, "cpu", KP_UNIT_NANOSECONDS);
	uint64_t time = 0;

	for (kp_id id = 0; id < profile->stacks.count; id++)
		if (profile->stacks.at[id].metric == metric)
			time += profile->stacks.at[id].weight.value;
	ck_assert_uint_eq(time, kp_profile_get_total(profile, metric).value);
	return time;
}

struct pair {
	uint64_t key;
	uint64_t value;
};

#define PAIR_LAYOUT KP_ROW_LAYOUT(struct pair, value)

TEST(table_finds_and_sorts_interned_and_appended_rows)
{
	KP_TABLE(struct pair) table = { .rows = { 0 } };
	const uint64_t count = 50000;
	const uint64_t multiplier = 0x9e3779b97f4a7c15ULL;
	uint64_t mismatch_count = 0;

	for (uint64_t i = 0; i < count; i++)
		mismatch_count +=
			(i % 7 ? kp_table_intern : kp_table_append)(
				&table.rows, PAIR_LAYOUT, &(struct pair){ i * multiplier, i }) != i;
	for (uint64_t i = 0; i < count; i++)
		mismatch_count += kp_table_intern(&table.rows, PAIR_LAYOUT,
						  &(struct pair){ i * multiplier, 0 }) != i;
	ck_assert(kp_table_sort(&table.rows, PAIR_LAYOUT));
	for (kp_id id = 1; id < table.count; id++)
		mismatch_count += table.at[id - 1].key >= table.at[id].key ||
				  table.at[id].key != table.at[id].value * multiplier ||
				  kp_table_find(&table.rows, PAIR_LAYOUT, &table.at[id]) != id;
	ck_assert_uint_eq(mismatch_count, 0);
	ck_assert_uint_eq(table.count, count);
	ck_assert_uint_eq(kp_table_find(&table.rows, PAIR_LAYOUT, &(uint64_t){ 1 }), KP_NONE);
}

TEST(columns_cover_each_key_and_never_overlap)
{
	for (enum kp_table_id table = 0; table < KP_TABLES; table++) {
		const struct kp_schema *schema = &kp_schemas[table];
		uint8_t uses[sizeof(union kp_any_row)] = { 0 };

		ck_assert_uint_le(schema->column_count, KP_MAX_COLUMNS);
		for (size_t i = 0; i < schema->column_count; i++)
			for (size_t byte = 0; byte < schema->columns[i].size; byte++)
				ck_assert_uint_eq(uses[schema->columns[i].offset + byte]++, 0);
		ck_assert_ptr_null(memchr(uses, 0, schema->layout.key_size));
	}
}

TEST(objects_match_by_build_id_or_path_size_and_mtime)
{
	struct kp_object_identity identity = { .build_id_size = 20, .build_id = { 1 } };
	struct kp_profile *profile = create_empty_profile();
	const kp_id with_id = kp_profile_add_object(profile, &identity, "/a");

	ck_assert_uint_eq(kp_profile_add_object(profile, &identity, "/b"), with_id);
	identity.build_id[19] = 1;
	ck_assert_uint_ne(kp_profile_add_object(profile, &identity, "/a"), with_id);
	identity.build_id_size = 0;

	const kp_id without_id = kp_profile_add_object(profile, &identity, "/a");

	ck_assert_uint_eq(kp_profile_add_object(profile, &identity, "/a"), without_id);
	ck_assert_uint_ne(kp_profile_add_object(profile, &identity, "/b"), without_id);
	identity.file_mtime_ns = 1;
	ck_assert_uint_ne(kp_profile_add_object(profile, &identity, "/a"), without_id);
}

TEST(add_sums_weights_and_merges_objects)
{
	for (uint32_t seed = 1; seed <= SEED_COUNT; seed++) {
		struct kp_profile *a = create_random_profile(seed);
		struct kp_profile *b = create_random_profile(seed + seed % 2);
		struct kp_profile *sum = create_empty_profile();

		synthetic_segment_add_names(a);
		synthetic_segment_add_names(b);
		ck_assert_int_eq(kp_profile_add(sum, a), 0);
		ck_assert_int_eq(kp_profile_add(sum, b), 0);
		ck_assert_uint_eq(compute_profile_digest(sum),
				  compute_profile_digest(a) + compute_profile_digest(b));
		ck_assert_uint_eq(sum->objects.count,
				  KP_PSEUDO_OBJECTS + SYNTHETIC_SEGMENT_OBJECTS);
	}
}

TEST(window_is_exact_across_reset)
{
	struct synthetic_segment *synthetic = synthetic_segment_create(1, SEGMENT_LIMIT_BYTES);
	struct kp_profile *earlier = create_empty_profile(), *window = create_empty_profile();
	struct kp_baseline baseline = { 0 };
	const char *error_message;

	synthetic_segment_record(synthetic, 200);
	synthetic_segment_add_ring(synthetic);

	ck_assert_int_eq(kp_snapshot_since(earlier, synthetic->view, 0, &baseline, &error_message),
			 0);
	synthetic->calls = synthetic->cpu_ns = 0;
	synthetic_segment_record(synthetic, 20);
	ck_assert_int_eq(kp_reset(synthetic->view, &error_message), 0);
	synthetic_segment_record(synthetic, 20);
	ck_assert_int_eq(kp_snapshot_since(window, synthetic->view, KP_SNAPSHOT_NO_TRACE, &baseline,
					   &error_message),
			 0);
	ck_assert_uint_eq(get_total_calls(window), synthetic->calls);
	ck_assert_uint_eq(get_total_ns(window), synthetic->cpu_ns);
	ck_assert_uint_le(window->arcs.count, 40);
	ck_assert_uint_eq(window->trace.count, 0);
	ck_assert_uint_eq(window->processes.at[0].instances, 1);
	ck_assert_uint_eq(window->processes.at[0].window_start_ns,
			  earlier->processes.at[0].window_end_ns);
}

TEST(collapsing_keeps_totals_and_ranks_and_does_not_grow)
{
	struct kp_profile *run = create_random_profile(1);
	struct kp_profile *sum = create_empty_profile();

	for (uint32_t i = 0; i < 1000; i++) {
		run->threads.at[0].tid = run->processes.at[0].pid = 100 + i;
		run->processes.at[0].rank = (int32_t)(i % 4);
		ck_assert_int_eq(kp_profile_add_collapsed(sum, run), 0);
	}
	ck_assert_uint_eq(get_total_calls(sum), 1000 * get_total_calls(run));
	ck_assert_uint_eq(get_total_ns(sum), 1000 * get_total_ns(run));
	ck_assert_uint_eq(sum->processes.count, 4);
	ck_assert_uint_eq(sum->processes.at[3].instances, 250);
	ck_assert_uint_eq(sum->threads.count, 4 * 2);
	ck_assert_uint_eq(sum->arcs.count, 4 * run->arcs.count);
	ck_assert_uint_eq(sum->frames.count, run->frames.count);
}

static struct kp_profile *select_profile(const struct kp_profile *profile,
					 struct kp_selection selection)
{
	struct kp_profile *subset = create_empty_profile();

	ck_assert_int_eq(kp_profile_select(subset, profile, &selection), 0);
	return subset;
}

TEST(selections_sum_to_total)
{
	struct kp_profile *first = create_random_profile(10);
	struct kp_profile *profile = create_random_profile(20);
	uint64_t by_cpu = 0;
	uint64_t by_name = 0;

	ck_assert_int_eq(kp_profile_add(profile, first), 0);
	ck_assert_uint_eq(compute_profile_digest(select_profile(
				  profile, (struct kp_selection){ 10, KP_ANY, KP_ANY, nullptr })),
			  compute_profile_digest(first));
	for (int64_t cpu = 0; cpu < SYNTHETIC_SEGMENT_CPUS; cpu++) {
		struct kp_profile *subset = select_profile(
			profile, (struct kp_selection){ KP_ANY, KP_ANY, cpu, nullptr });

		ck_assert_uint_eq(subset->arcs.count, 0);
		ck_assert_uint_eq(subset->omissions, KP_OMITS_CALLS | KP_OMITS_STACKS);
		by_cpu += get_total_ns(subset);
	}
	by_name += get_total_ns(
		select_profile(profile, (struct kp_selection){ KP_ANY, KP_ANY, KP_ANY, "worker" }));
	for (int64_t tid = 10; tid <= 20; tid += 10)
		by_name += get_total_ns(select_profile(
			profile, (struct kp_selection){ KP_ANY, tid, KP_ANY, nullptr }));
	ck_assert_uint_eq(by_cpu, get_total_ns(profile));
	ck_assert_uint_eq(by_name, get_total_ns(profile));
	ck_assert_int_eq(kp_profile_select(create_empty_profile(), profile,
					   &(struct kp_selection){ KP_ANY, 10, 0, nullptr }),
			 -EINVAL);
}

TEST(full_stack_table_preserves_total_time)
{
	struct synthetic_segment *synthetic = synthetic_segment_create(1, 256 * 1024);

	synthetic_segment_record(synthetic, 3000);

	struct kp_profile *profile = take_snapshot(synthetic, 0);

	ck_assert_uint_gt(kp_profile_get_statistic(profile, KP_STAT_LOST_STACKS), 0);
	ck_assert_uint_eq(get_total_ns(profile), synthetic->cpu_ns);
}

TEST(allocation_failure_returns_enomem)
{
	struct kp_profile *big = create_random_profile(1);
	struct kp_profile *sum = create_empty_profile();
	struct rlimit limit;

	for (uint64_t address = 0; address < 100000; address++)
		kp_profile_add_location(big, KP_PSEUDO_OBJECTS, address);
	ck_assert_int_eq(getrlimit(RLIMIT_AS, &limit), 0);

	const rlim_t in_use = strtoul(read_file("/proc/self/statm", nullptr), nullptr, 10) *
			      (rlim_t)getpagesize();

	ck_assert_int_eq(
		setrlimit(RLIMIT_AS, &(struct rlimit){ in_use + (1 << 20), limit.rlim_max }), 0);

	const int result = kp_profile_add(sum, big);

	ck_assert_int_eq(setrlimit(RLIMIT_AS, &limit), 0);
	ck_assert_int_eq(result, -ENOMEM);
	ck_assert(sum->out_of_memory);
}
