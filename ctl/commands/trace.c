#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ctl/base/clock.h"
#include "ctl/base/log.h"
#include "ctl/base/memory.h"
#include "ctl/cli/exit.h"
#include "ctl/cli/output_options.h"
#include "ctl/cli/overwrite_check.h"
#include "ctl/cli/source_options.h"
#include "ctl/symbols/symbols.h"
#include "ctl/trace/chrome.h"
#include "ctl/trace/follow.h"
#include "ctl/trace/json.h"
#include "ctl/trace/text.h"
#include "kernelprof/core/control.h"
#include "lib/base/atomic_file.h"

#define ACTIONS "on|off|show"
enum trace_action : int {
	ACTION_ON,
	ACTION_OFF,
	ACTION_SHOW
};

#define FORMATS "text|json|chrome"
enum trace_format : int {
	FORMAT_TEXT,
	FORMAT_JSON,
	FORMAT_CHROME
};

static void (*const writers[])(const struct kp_traced_threads *, FILE *) = {
	[FORMAT_TEXT] = kp_print_trace,
	[FORMAT_JSON] = kp_write_trace_json,
	[FORMAT_CHROME] = kp_write_trace_chrome,
};

static uint64_t max_calls = UINT64_MAX;
static bool follows;
static int format = FORMAT_TEXT;
static const char *output_path;

static const struct kp_option options[] = {
	{ "last", 'n', "N", "only each thread's last N calls", kp_option_count, &max_calls },
	{ "follow", 'f', nullptr, "print new calls as they come", kp_option_flag, &follows },
	{ "format", 0, FORMATS, "chrome is for timeline viewers", kp_option_choice, &format },
	{ "output", 'o', "FILE", "write a file that only you can read", kp_option_text,
	  &output_path },
	{ "cpu", 0, "N", nullptr, kp_option_count,
	  &kp_requested_read_options.cpu }, /* accepted only for a specific error */
	{ 0 },
};

static struct kp_segment *require_runtime_segment(const struct kp_target *target)
{
	const struct kp_target_segment *segment = kp_target_get_writer(target);

	if (!segment || segment->writer != KP_WRITER_RUNTIME)
		kp_fail("%s has not loaded the runtime, which tracing needs; build it with -pg and start it with `kgmonctl run --trace`",
			kp_format_target(target).text);
	return segment->reader.segment;
}

static void set_tracing(const char *name, bool tracing)
{
	struct kp_target *target = kp_require_target(name, KP_NEED_WRITER);
	struct kp_segment *segment = require_runtime_segment(target);

	if (tracing && segment->is_cycle_counter_disabled)
		kp_fail("%s has disabled access to the cycle counter, which tracing needs",
			kp_format_target(target).text);
	kp_set_tracing(segment, tracing);
	if (tracing && segment->state.mode != KP_MODE_ON)
		kp_warn("%s is %s, so its calls are traced only after `kgmonctl on %s`",
			kp_format_target(target).text, kp_target_get_state(target),
			kp_format_target_operand(target).text);
	kp_target_close(target);
}

static void require_tracing(const struct kp_target *target)
{
	if (kp_target_get_writer(target) && !require_runtime_segment(target)->state.tracing)
		kp_fail("tracing is off in %s; switch it on with `kgmonctl trace on %s`",
			kp_format_target(target).text, kp_format_target_operand(target).text);
}

[[noreturn]] static void fail_empty_trace(struct kp_profile_source source)
{
	if (source.target && kp_target_get_writer(source.target)) {
		require_tracing(source.target);
		kp_fail("%s has made no traced call yet%s; only calls to code built with -pg are traced, and only while profiling is on",
			kp_format_target(source.target).text,
			kp_requested_read_options.thread ? " in that thread" : "");
	}
	kp_fail("%s contains no traced calls%s; they come from code built with -pg, under `kgmonctl run --trace`",
		source.target ? kp_format_target(source.target).text : source.path,
		kp_requested_read_options.thread ? " of that thread" : "");
}

/* The shell creates the file of `> FILE` with its umask. A non-empty file keeps its mode. */
static void restrict_stdout_permissions(void)
{
	struct stat file;

	if (fstat(STDOUT_FILENO, &file) == 0 && S_ISREG(file.st_mode) && file.st_size == 0)
		fchmod(STDOUT_FILENO, file.st_mode & S_IRWXU);
}

static void write_file(const struct kp_traced_threads *threads)
{
	char *bytes;
	size_t size;
	const char *error_message = "";
	FILE *memory = kp_check_alloc(open_memstream(&bytes, &size));

	writers[format](threads, memory);
	kp_check_memory(fclose(memory));
	if (kp_write_file(output_path, bytes, size, true, &error_message) != 0)
		kp_fail("cannot write %s: %s", output_path, error_message);
	free(bytes);
}

static void show_trace(struct kp_profile_source source)
{
	const uint64_t since_ns =
		kp_requested_read_options.window_ns ? kp_read_clock(CLOCK_MONOTONIC) : 0;

	if (source.target && kp_requested_read_options.window_ns)
		require_tracing(source.target);

	struct kp_profile *profile = kp_require_profile(source);

	if (profile->trace.count == 0)
		fail_empty_trace(source);
	kp_check_memory(kp_symbolize(nullptr, profile, KP_SYMBOLS_FUNCTIONS));

	struct kp_traced_threads threads = kp_split_trace_by_thread(profile, max_calls, since_ns);

	if (output_path)
		write_file(&threads);
	else
		writers[format](&threads, stdout);
	kp_traced_threads_release(&threads);
	kp_profile_free(profile);
}

static void follow_trace(struct kp_profile_source source)
{
	if (!source.target)
		kp_fail_usage("--follow needs a running process, and %s is a file", source.path);
	require_tracing(source.target);

	const struct kp_follow_options follow_options = {
		.backlog = max_calls,
		.duration_ns = kp_requested_read_options.window_ns,
		.thread = kp_requested_read_options.thread,
		.is_json = format == FORMAT_JSON,
	};
	struct kp_error error;

	kp_require(kp_follow_trace(source.target, &follow_options, stdout, &error), &error);
}

static void check_show_options(void)
{
	if (max_calls == 0)
		kp_fail_usage("-n must be at least 1");
	if (kp_requested_read_options.cpu != KP_NOT_SELECTED)
		kp_fail_usage("traces are kept per thread, so use --thread instead of --cpu");
	if (follows && (format == FORMAT_CHROME || output_path))
		kp_fail_usage("--follow streams text or JSON to standard output; leave out %s",
			      output_path ? "--output" : "--format chrome");
	if (kp_json_requested && format == FORMAT_TEXT)
		format = FORMAT_JSON;
}

static int run_trace(const struct kp_arguments *arguments)
{
	const int action = kp_find_choice(ACTIONS, arguments->operands[0]);

	if (action < 0)
		kp_fail_usage("expected on, off or show after `trace`, not '%s'",
			      arguments->operands[0]);
	if (action != ACTION_SHOW) {
		set_tracing(arguments->operands[1], action == ACTION_ON);
		return KP_EXIT_DONE;
	}
	check_show_options();

	const struct kp_profile_source source = kp_require_source(arguments->operands[1]);

	if (!output_path || strcmp(output_path, "-") == 0)
		restrict_stdout_permissions();
	if (output_path) {
		kp_check_overwrite_program(output_path);
		kp_check_overwrite_source(output_path, source.path);
	}
	(follows ? follow_trace : show_trace)(source);
	kp_source_close(source);
	return KP_EXIT_DONE;
}

KP_COMMAND(trace) = {
	.name = "trace",
	.operands = ACTIONS " [SOURCE]",
	.summary = "keep or print each thread's last calls",
	.details = "The options are for `show`. Examples:\n"
		   "  kgmonctl trace on app\n"
		   "  kgmonctl trace show -n 20 app\n"
		   "  kgmonctl trace show --format chrome -o trace.json gmon.kprof\n",
	.group = KP_GROUP_READ,
	.min_operands = 1,
	.max_operands = 2,
	.options = { options, kp_source_options, kp_json_option },
	.run = run_trace,
};
