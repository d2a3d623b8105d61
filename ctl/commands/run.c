/* kgmonctl run: profiles a command and its descendants. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "ctl/analysis/view.h"
#include "ctl/base/clock.h"
#include "ctl/base/escape.h"
#include "ctl/base/log.h"
#include "ctl/base/memory.h"
#include "ctl/cli/exit.h"
#include "ctl/cli/setting_options.h"
#include "ctl/collector/collector.h"
#include "ctl/perf/events.h"
#include "ctl/report/report.h"
#include "ctl/run/aggregator.h"
#include "ctl/run/child.h"
#include "ctl/run/results.h"
#include "ctl/run/runtime.h"
#include "ctl/trace/text.h"
#include "lib/base/atomic_file.h"
#include "lib/shm/segment_directory.h"

static constexpr int SUMMARY_ROWS = 10;
static constexpr int MIN_FREE_BYTES = 1 << 20;

/* A poll takes longer the more processes there are, and should stay under 1% of a CPU. */
static constexpr uint64_t INTERVAL_PER_PROCESS_NS = 100000;

/* Ctrl-C signals the whole process tree, but the command may exit before its descendants. */
static constexpr uint64_t GRACE_NS = 100000000;
static constexpr uint64_t GRACE_AFTER_FAILURE_NS = 1000000000;
static constexpr uint64_t GRACE_POLL_NS = 5000000;

static bool is_quiet;

static const struct kp_option options[] = {
	{ "quiet", 'q', nullptr, "print no summary at the end", kp_option_flag, &is_quiet },
	{ 0 },
};

static struct {
	struct kp_settings settings;
	struct kp_run_output output;
	struct kp_aggregator *aggregator;
	char *temporary_directory; /* for segments, if the usual one cannot be used */
	struct kp_child child;
	bool is_saved;
} run;

static void clean_up(void)
{
	kp_aggregator_destroy(run.aggregator, run.is_saved);
	if (run.temporary_directory)
		rmdir(run.temporary_directory); /* unless a daemon still has its segment there */
	kp_child_propagate_sigint(&run.child);
}

/* Processes of the tree may change their working directory before they start others. */
static void make_variable_absolute(const char *variable)
{
	const char *path = getenv(variable);
	char *absolute = path && *path && *path != '/' ? realpath(path, nullptr) : nullptr;

	if (absolute)
		kp_xsetenv(variable, absolute);
	free(absolute);
}

static bool check_free_space(const char *directory, struct kp_error *error)
{
	struct statvfs space;

	errno = ENOSPC;
	return (statvfs(directory, &space) == 0 &&
		(!space.f_blocks || space.f_bavail >= MIN_FREE_BYTES / space.f_frsize)) ||
	       kp_error_set(error, "cannot keep segments in %s: %m", directory);
}

static void create_fallback_aggregator(const char *reason)
{
	struct kp_error error;

	run.temporary_directory = kp_make_temporary_directory();
	if (run.temporary_directory && chmod(run.temporary_directory, S_ISVTX | 0777) == 0)
		run.aggregator =
			kp_aggregator_create(run.temporary_directory, run.settings.run, &error);
	if (!run.aggregator)
		kp_fail("%s; set KERNELPROF_DIR to a writable directory", reason);
	kp_warn("%s; using %s", reason, run.temporary_directory);
	kp_xsetenv("KERNELPROF_DIR", run.temporary_directory);
	run.settings.segment_directory = run.temporary_directory;
}

static void create_aggregator(struct kp_error *error)
{
	const char *directory = run.settings.segment_directory;
	uint32_t salt = 0;
	char token[24];

	/* The salt distinguishes containers that share a directory and have the same PIDs. */
	if (getrandom(&salt, sizeof(salt), GRND_NONBLOCK) != sizeof(salt))
		salt = (uint32_t)kp_read_clock(CLOCK_REALTIME);
	run.settings.run = (uint64_t)getpid() << 32 | salt;
	snprintf(token, sizeof(token), "%" PRIu64, run.settings.run);
	kp_xsetenv("KERNELPROF_RUN", token);
	/* A process of a run does not select a directory: without this it uses the default. */
	if (strcmp(directory, KP_DEFAULT_SEGMENT_DIRECTORY) != 0)
		kp_xsetenv("KERNELPROF_DIR", directory);
	if (check_free_space(directory, error))
		run.aggregator = kp_aggregator_create(directory, run.settings.run, error);
	if (!run.aggregator)
		create_fallback_aggregator(error->message);
	run.settings.run_key = kp_aggregator_get_key(run.aggregator);
	snprintf(token, sizeof(token), "%" PRIu64, run.settings.run_key);
	kp_xsetenv(KP_RUN_KEY_VARIABLE, token);
	atexit(clean_up);
}

static void prepare_run(struct kp_error *error)
{
	make_variable_absolute("KERNELPROF_DIR");
	run.settings = kp_export_settings();
	kp_update_segment_directory(&run.settings);
	run.output.name = (struct kp_output_name){ .directory = run.settings.output,
						   .gmon_prefix = run.settings.gmon_prefix,
						   .rank = run.settings.rank };
	kp_require(kp_check_event(&run.settings.event, error) && kp_preload_runtime(error) &&
			   kp_prepare_results(&run.output, error),
		   error);
	kp_output_skip_new_file_sync();
	make_variable_absolute("KERNELPROF_OUTPUT");
	create_aggregator(error);
}

static void start_collector(const char *command, struct kp_collector_thread *collector)
{
	const char *obstacle = kp_get_preload_obstacle(command);
	struct kp_error error;

	if (kp_start_collector_thread(run.child.pid, obstacle != nullptr, &run.settings, collector,
				      &error)) {
		kp_aggregator_set_collector(run.aggregator,
					    collector->samples_all ? collector : nullptr);
		return;
	}
	if (run.settings.event.kind == KP_EVENT_WALL)
		kp_fail("cannot measure off-CPU time: %s", error.message);
	if (obstacle)
		kp_warn("%s %s and cannot be sampled from outside: %s", command, obstacle,
			error.message);
}

static void wait_for_command(void)
{
	size_t running_count = 0;

	while (!kp_child_wait(&run.child,
			      KP_AGGREGATOR_INTERVAL_NS + running_count * INTERVAL_PER_PROCESS_NS))
		running_count = kp_aggregator_poll(run.aggregator);
}

static void wait_for_descendants(const struct kp_collector_thread *collector)
{
	const struct timespec interval = kp_ns_to_timespec(GRACE_POLL_NS);
	const uint64_t deadline = kp_read_clock(CLOCK_MONOTONIC) +
				  (run.child.status ? GRACE_AFTER_FAILURE_NS : GRACE_NS);

	/* The collector's own segments count as running until it has seen their processes exit. */
	for (;; nanosleep(&interval, nullptr)) {
		kp_flush_collector_thread(collector);
		if (!kp_aggregator_poll(run.aggregator) ||
		    kp_read_clock(CLOCK_MONOTONIC) >= deadline)
			return;
	}
}

static void print_summary(const struct kp_profile *profile, const struct kp_results *results)
{
	struct kp_view *view = kp_view_create(profile, nullptr);

	kp_report_print_summary(view, SUMMARY_ROWS, stderr);
	kp_view_destroy(view);
	if (results->kprof[0])
		kp_suggest_command("Next: kgmonctl report", results->kprof, nullptr);
	if (results->gmon[0] && results->executable[0] != '[')
		kp_suggest_command(results->kprof[0] ? "  or: gprof" : "Next: gprof",
				   results->executable, results->gmon);
}

static bool has_crashed(const struct kp_profile *profile)
{
	for (kp_id id = 0; id < profile->processes.count; id++)
		if (profile->processes.at[id].crashed_tid)
			return true;
	return run.child.signal && run.child.signal != SIGINT && run.child.signal != SIGTERM;
}

static void report_termination(const char *command, size_t running_count)
{
	const int signal = run.child.signal;

	/* Shells do not report SIGINT and SIGPIPE either. */
	if (signal && signal != SIGINT && signal != SIGPIPE)
		kp_warn("%s was terminated by signal %d (%s)", command, signal, strsignal(signal));
	if (running_count)
		kp_warn("%zu of the command's processes %s still running, with a profile of its own; see `kgmonctl list`",
			running_count, running_count == 1 ? "is" : "are each");
}

static void finish_run(const char *command)
{
	const struct kp_aggregator_result result = kp_aggregator_finish(run.aggregator);
	struct kp_results results;

	report_termination(command, result.running_count);
	if (!result.profile->processes.count) {
		kp_warn("nothing was recorded of %s, so no profile is written", command);
		return;
	}
	run.output.name.pid = (uint32_t)run.child.pid;
	if (result.was_always_on && run.settings.start == KP_MODE_ON)
		kp_account_run_cpu_time(result.profile, run.output.name.pid, run.child.cpu_ns);
	run.is_saved = kp_save_results(result.profile, &run.output, &results);
	if (!run.is_saved)
		kp_warn("the segments are kept: `kgmonctl list` shows them, and `kgmonctl dump PID` saves one");
	if (!is_quiet && run.settings.rank <= 0)
		print_summary(result.profile, &results);
	if (result.profile->trace.count && has_crashed(result.profile))
		kp_print_crash_trace(result.profile, stderr);
}

static void report_exec_error(const char *command, int error)
{
	if (error == ENOENT && strchr(command, '/') && access(command, X_OK) == 0)
		kp_warn("cannot run %s: its interpreter is missing; see its #! line, or `readelf -l`",
			command);
	else if (error != ENOENT || strchr(command, '/'))
		kp_warn("cannot run %s: %s", command, strerror(error));
	else if (access(command, X_OK) == 0)
		kp_warn("%s: command not found; for the one in this directory, type ./%s", command,
			command);
	else
		kp_warn("%s: command not found", command);
}

static int profile_command(const struct kp_arguments *arguments)
{
	const char *command = arguments->rest[0];
	struct kp_collector_thread collector = { 0 };
	struct kp_error error;

	prepare_run(&error);
	kp_require(kp_child_fork(&run.child, arguments->rest, &error), &error);
	start_collector(command, &collector);

	const int exec_errno = kp_child_exec(&run.child);

	if (!exec_errno) {
		wait_for_command();
		wait_for_descendants(&collector);
	}
	kp_aggregator_set_collector(run.aggregator, nullptr);
	kp_stop_collector_thread(&collector);
	if (exec_errno) {
		report_exec_error(command, exec_errno);
		kp_aggregator_finish(run.aggregator);
		run.is_saved = true;
	} else {
		finish_run(command);
	}
	return run.child.status;
}

static void add_setting_options(void)
{
	kp_add_setting_options(nullptr);
}

KP_COMMAND(run) = {
	.name = "run",
	.operands = "-- COMMAND [ARGUMENT]...",
	.summary = "profile a command and its descendants",
	.details = "Writes gmon.kprof and gmon.out however the command ends, and passes on its\n"
		   "exit status. Code that was compiled with -pg gets exact call counts too.\n",
	.group = KP_GROUP_RECORD,
	.rest = KP_REST_IS_COMMAND,
	.options = { kp_setting_options, options },
	.prepare = add_setting_options,
	.run = profile_command,
};
