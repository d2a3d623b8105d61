/* The achieved rate, the causes of time without a location, and samples of unequal weight. */
#include <errno.h>

#include "tests/support/profile_builder.h"

static struct kp_process *get_current_process(struct profile_builder *builder)
{
	return &builder->profile.processes.at[builder->process];
}

/* Gives the samples that were added last the weight that they have after the rate has decayed. */
static void decay_last_samples(struct profile_builder *builder, uint64_t sample_count)
{
	struct kp_profile *profile = &builder->profile;

	profile->bins.at[profile->bins.count - 1].weight.value += 15 * sample_count * SAMPLE_NS;
	profile->stacks.at[profile->stacks.count - 1].weight.value += 15 * sample_count * SAMPLE_NS;
	get_current_process(builder)->window_start_ns = 1;
	get_current_process(builder)->window_end_ns = 60 * KP_NS_PER_SECOND;
}

static const char *save_decayed_profile(const char *path, uint64_t decayed_sample_count)
{
	struct profile_builder *builder = create_profile_builder(1);

	ADD_SAMPLES(builder, 30000 + decayed_sample_count, "main");
	decay_last_samples(builder, decayed_sample_count);
	return save_profile(builder, path);
}

TEST(reports_show_the_achieved_rate_unless_it_is_near_the_nominal_one)
{
	const char *path = save_decayed_profile("a.kprof", 1875);

	ASSERT_CONTAINS(OK(KGMONCTL("report", path)).out, "(perf clock at 531 Hz on average)");
	ck_assert_double_eq(get_number(REPORT(path), "rate"), 531);
	ck_assert_double_eq(
		get_number(parse_json(OK(KGMONCTL("stats", "--json", path)).out), "rate"), 531);
	ASSERT_CONTAINS(find_line(OK(KGMONCTL("stats", path)).out, "rate"), "531 Hz");
	ck_assert_double_eq(get_number(REPORT(save_decayed_profile("b.kprof", 100)), "rate"), 1000);
}

/* The standard error of the difference is 1.0 s; with equal weights it would be 0.5 s. */
TEST(diff_allows_for_the_variance_of_decayed_samples)
{
	const char *before = save_decayed_profile("a.kprof", 1875);

	ASSERT_CONTAINS(
		OK(KGMONCTL("diff", "--json", before, save_decayed_profile("b.kprof", 1975))).out,
		"within sampling error");
	ASSERT_NOT_CONTAINS(
		OK(KGMONCTL("diff", "--json", before, save_decayed_profile("c.kprof", 2075))).out,
		"within sampling error");
}

static const struct {
	const char *expected;
	uint32_t source;
	int32_t perf_error, timer_error;
	uint64_t instances, thread_count, lost_samples, lost_stacks;
} cause_cases[] = {
	{ "ulimit -i", KP_SOURCE_NONE, .timer_error = EAGAIN },
	{ "segment was full", KP_SOURCE_PERF_CLOCK, .lost_samples = 900, .lost_stacks = 1 },
	{ "lower --rate", KP_SOURCE_PERF_CLOCK, .lost_samples = 900 },
	{ "allow perf events", KP_SOURCE_TICK, .perf_error = EPERM, .instances = 500 },
	{ "use --event cpu", .source = KP_SOURCE_TICK },
	{ "exec and exit", KP_SOURCE_PERF_CLOCK, .instances = 500 },
	{ "Threads ended", KP_SOURCE_PERF_CLOCK, .thread_count = 50 },
	{ "collector was killed", KP_SOURCE_PERF_CLOCK, .lost_samples = 3 },
};

TEST_EACH(unsampled_time_is_explained_by_its_cause, cause_cases)
{
	struct profile_builder *builder = create_profile_builder(1);
	struct kp_process *process = get_current_process(builder);
	struct kp_cpu losses = { 0 };

	process->source = cause_cases[_i].source;
	process->perf_error = cause_cases[_i].perf_error;
	process->timer_error = cause_cases[_i].timer_error;
	process->instances = KP_MAX(cause_cases[_i].instances, 1);
	process->cpu_ns = KP_NS_PER_SECOND;
	losses.statistics[KP_STAT_LOST_SAMPLES] = cause_cases[_i].lost_samples;
	losses.statistics[KP_STAT_LOST_STACKS] = cause_cases[_i].lost_stacks;
	kp_profile_add_cpu(&builder->profile, &losses);
	for (uint64_t i = 0; i < cause_cases[_i].thread_count; i++)
		set_current_thread(builder, 1000 + i, "worker");
	ADD_SAMPLES(builder, 50, "main");
	kp_profile_add_stackless_bin(&builder->profile,
				     &(struct kp_bin){ .location = KP_ID_UNSAMPLED,
						       .cpu = KP_NO_CPU,
						       .weight.value = 950ULL * SAMPLE_NS });

	const char *text = OK(KGMONCTL("report", "--json", save_profile(builder, "a.kprof"))).out;

	ASSERT_CONTAINS(find_line(text, "95% of the time is unsampled"), cause_cases[_i].expected);
	ASSERT_NOT_CONTAINS(text, "run longer");
	ASSERT_NOT_CONTAINS(OK(KGMONCTL("stats", "a.kprof")).out, "run longer");
}

TEST(system_time_has_one_note_and_its_own_row_in_exports)
{
	struct profile_builder *builder = create_profile_builder(1);
	const struct kp_object_identity label = { .text_end = 1, .kind = KP_OBJECT_LIBRARY };
	const kp_id object = kp_profile_add_object(&builder->profile, &label, "[system]");

	ADD_SAMPLES(builder, 600, "main");
	add_samples_at(builder, 400, kp_profile_add_location(&builder->profile, object, 0));

	const json_t *report = REPORT(save_profile(builder, "a.kprof"));
	const json_t *notes = json_object_get(report, "notes");

	ck_assert_uint_eq(json_array_size(notes), 1);
	ASSERT_CONTAINS(json_string_value(json_array_get(notes, 0)), "perf_event_paranoid");
	ASSERT_NEAR(get_self_seconds(report, "[system]"), 0.4, 1e-9);
	ASSERT_CONTAINS(OK(KGMONCTL("dump", "-f", "folded", "-o", "-", "a.kprof")).out,
			"[system] 400");
}
