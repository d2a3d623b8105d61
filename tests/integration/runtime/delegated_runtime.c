/* The runtime's side of delegated sampling. The test holds the run's marker, but takes no samples.
 */
#include <fcntl.h>

#include "lib/shm/segment_directory.h"
#include "tests/support/scenario.h"

#define RUN_ID 4242

static struct result run_delegated(const char *scenario, struct build build)
{
	const char *program = build_scenario_program("delegated.c", build);
	char marker[KP_PATH_BYTES];

	unsetenv("KERNELPROF_IN_PROCESS");
	ck_assert(kp_format_run_marker_path(marker, getenv("KERNELPROF_DIR"), RUN_ID));
	ck_assert_int_eq(
		kp_mark_run_sampling(open(marker, O_RDWR | O_CREAT | O_CLOEXEC, 0644), true), 0);

	const struct command command = { .argv = LIST(program, scenario, marker),
					 .env = LIST(format_string("KERNELPROF_RUN=%d", RUN_ID)) };

	return OK(run_command(add_profiler(build.injection_mode, command)));
}

TEST(program_without_pg_gets_no_signal_or_source)
{
	run_delegated("has_no_signal_or_source",
		      BUILD(.injection_mode = INJECT_PRELOAD, .without_pg = true));
}

static const struct build instrumented_builds[] = {
	{ .injection_mode = INJECT_PRELOAD },
	{ .injection_mode = INJECT_PRELOAD, .flags = "-fno-pie -no-pie -mno-fentry" },
	{ .injection_mode = INJECT_PRELOAD, .flags = "-Wl,--hash-style=sysv" },
	{ .injection_mode = INJECT_STATIC },
};

TEST_EACH(program_with_pg_counts_calls_but_takes_no_samples, instrumented_builds)
{
	run_delegated("has_only_a_heartbeat", instrumented_builds[_i]);

	const json_t *report = collect_reports();

	ck_assert_int_eq(get_calls(report, "step"), 40);
	ck_assert_double_eq(get_self_seconds(report, "step"), 0);
	ck_assert_double_eq(get_self_seconds(report, "[profiler]"), 0);
}

TEST(child_forked_after_the_run_samples_itself)
{
	const struct result result =
		run_delegated("forks_after_the_run_has_ended",
			      BUILD(.injection_mode = INJECT_PRELOAD, .without_pg = true));

	check_expectations(result.out, collect_reports());
}
