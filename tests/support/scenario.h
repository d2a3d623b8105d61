/*
 * Runs the programs in tests/programs/scenarios/ and checks the profile against the expectations
 * that they print: see tests/programs/scenario.h. Nothing here is async-signal-safe.
 */
#pragma once

#include "include/segment.h"
#include "tests/support/test.h"

struct scenario_run {
	const char *file; /* in tests/programs/scenarios/ */
	const char *name;
	struct build build;
	const char *flags; /* appended to build.flags */
	const char *libraries;
	bool with_plugins; /* pass build_two_plugins() as arguments */
	bool as_root;      /* skip the test unless run as root */
	const char *const *env;
	void (*prepare)(void);
	int status;
	bool allows_warnings; /* the runtime may write to stderr */
};

struct scenario_result {
	struct result result;
	json_t *report; /* merged over all processes */
};

/*
 * Runs the scenario. Checks its exit status, that stderr is empty, that no call is lost, and each
 * expectation.
 */
struct scenario_result run_scenario(struct scenario_run run);

/* Runs the scenario and checks only its exit status. */
struct result execute_scenario(struct scenario_run run);

const char *build_scenario_program(const char *file, struct build build);

/* Defines a test that runs one scenario of SCENARIO_FILE with each of `builds`. */
#define SCENARIO_TEST(scenario, builds, ...)                                               \
	TEST_EACH(scenario, builds)                                                        \
	{                                                                                  \
		run_scenario(SCENARIO_RUN(#scenario, .build = (builds)[_i], __VA_ARGS__)); \
	}

/* Initializes a scenario_run, for tests that make additional assertions. */
#define SCENARIO_RUN(scenario, ...) \
	((struct scenario_run){ .file = SCENARIO_FILE, .name = scenario, __VA_ARGS__ })

/* Merges all .kprof files in the working directory and all remaining segments into one report. */
json_t *collect_reports(void);

/* Returns the sum of the expected values for `key`, such as "self step". */
double sum_expectations(const char *expectations, const char *key);

/* Call counts must be exact. Times have a tolerance of 25% plus a few ticks. */
void check_expectations(const char *expectations, const json_t *report);

/* Both return a static copy of the segment header, which the next call overwrites. */
struct kp_segment *read_segment_header(const char *path);
struct kp_segment *read_sole_segment_header(void);

/*
 * Starts scenarios/server.c and waits until it is ready. It accepts the requests "call N", "thread
 * N", "compute MS", "fault N", "fork N" and "exec 0".
 */
struct process *start_server(struct build build, const char *const *env);

/* Two builds of scenarios/plugin.c, whose functions are `first` and `second`. */
const char *const *build_two_plugins(struct build build);

size_t count_lines(const char *text);
