/* kgmonctl dump: writes a profile in any format. */
#include <errno.h>
#include <fnmatch.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ctl/base/escape.h"
#include "ctl/base/log.h"
#include "ctl/base/memory.h"
#include "ctl/cli/exit.h"
#include "ctl/cli/open_view.h"
#include "ctl/cli/overwrite_check.h"
#include "ctl/cli/source_options.h"
#include "ctl/export/export.h"
#include "ctl/export/gmon_all.h"
#include "ctl/target/control.h"
#include "ctl/target/gmon_executable.h"
#include "gmon/format/kprof.h"
#include "lib/base/atomic_file.h"
#include "lib/base/string_builder.h"

/* The export formats follow these. */
enum : int {
	GMON,
	KPROF,
	GMON_ALL,
	NATIVE_FORMAT_COUNT
};

static const char *const native_file_names[NATIVE_FORMAT_COUNT] = { "gmon.out", "gmon.kprof",
								    "gmon-all.out" };

static char format_names[128] = "gmon|kprof|gmon-all";
static int format = -1;
static const char *output;
static bool resets;
static struct kp_view_options view_options;

static const struct kp_option options[] = {
	{ "format", 'f', format_names, "what to write (gmon)", kp_option_choice, &format },
	{ "output", 'o', "FILE", "where to write it; - is standard output", kp_option_text,
	  &output },
	{ "reset", 0, nullptr, "then start a new window, exactly where this one ends",
	  kp_option_flag, &resets },
	{ "event", 'e', "NAME", "the event to write, if several were sampled", kp_option_text,
	  &view_options.metric },
	{ 0 },
};

static void append_export_format_names(void)
{
	struct kp_string_builder names = { format_names, sizeof(format_names), strlen(format_names),
					   false };

	for (size_t i = 0; i < kp_export_format_count; i++) {
		kp_string_append_char(&names, '|');
		kp_string_append(&names, kp_export_formats[i].name);
	}
}

static const struct kp_export_format *get_export_format(void)
{
	return format >= NATIVE_FORMAT_COUNT ? &kp_export_formats[format - NATIVE_FORMAT_COUNT]
					     : nullptr;
}

static bool is_output_stdout(void)
{
	return strcmp(output, "-") == 0;
}

/* Infers the format from a conventional file name, or else from the suffix. */
static int infer_format(const char *path)
{
	static const char *const conventions[][2] = {
		{ "*.pb", "pprof" },
		{ "*.pb.gz", "pprof" },
		{ "*.htm", "html" },
		{ "*.json", "speedscope" },
		{ "callgrind.out*", "callgrind" },
	};
	const char *file = basename(path), *suffix = strrchr(file, '.');

	for (size_t i = 0; i < KP_COUNT_OF(conventions); i++)
		if (fnmatch(conventions[i][0], file, 0) == 0)
			return kp_find_choice(format_names, conventions[i][1]);
	if (suffix && kp_find_choice("svg|png|pdf|txt|csv", suffix + 1) >= 0)
		kp_fail_usage(
			"no format is %s; for a flame graph use -o NAME.html, and for text `kgmonctl report`",
			suffix + 1);
	return suffix ? kp_find_choice(format_names, suffix + 1) : GMON;
}

static void resolve_output(void)
{
	struct stat status;

	if (format < 0 && output)
		format = infer_format(output);
	format = KP_MAX(format, GMON);

	const char *file =
		get_export_format() ? get_export_format()->default_file : native_file_names[format];

	if (!output)
		output = file;
	else if (!is_output_stdout() && stat(output, &status) == 0 && S_ISDIR(status.st_mode))
		output = kp_xasprintf("%s/%s", output, file);
}

static bool is_unfiltered(void)
{
	return !kp_requested_read_options.window_ns &&
	       !kp_has_selection(&kp_requested_read_options);
}

static void check_usage(void)
{
	if (is_output_stdout() && format == GMON_ALL)
		kp_fail_usage("gmon-all is two files, so give -o a file's name");
	if (is_output_stdout() && isatty(STDOUT_FILENO) &&
	    (!get_export_format() || get_export_format()->is_binary))
		kp_fail_usage("that format is not for a terminal; redirect it, or give -o FILE");
	if (view_options.metric && (format == KPROF || resets))
		kp_fail_usage("%s, so leave out --event",
			      resets ? "--reset would drop the other events"
				     : "a .kprof holds every event");
	if (resets && !is_unfiltered())
		kp_fail_usage(
			"--reset would drop what --for, --cpu, --thread or --pid leaves out; run `kgmonctl reset` afterwards to do that");
}

static void check_written(int error, const char *error_message)
{
	if (error)
		kp_fail("cannot write %s: %s; choose another path with -o FILE",
			is_output_stdout() ? "to standard output" : output,
			error_message ? error_message : strerror(-error));
}

static void suggest_next_command(const char *command, const char *first, const char *second)
{
	if (is_output_stdout())
		return;

	char *prefix = kp_xasprintf("Next: %s", command);

	kp_suggest_command(prefix, first, second);
	free(prefix);
}

static void write_gmon(const struct kp_profile *profile, const struct kp_target *target)
{
	struct kp_gmon_options gmon = KP_GMON_DEFAULTS;
	const char *error_message = nullptr;

	gmon.elf_path = kp_requested_read_options.executable;
	gmon.metric = kp_require_metric(profile, view_options.metric);

	const int error = kp_save_source_gmon(profile, target, &gmon, output, &error_message);

	check_written(error, error_message);

	char *executable = kp_find_gprof_executable(profile, gmon.object);

	if (executable)
		suggest_next_command("gprof", executable, output);
	free(executable);
}

static void write_kprof(struct kp_profile *profile)
{
	const char *error_message = nullptr;

	kp_symbolize_profile(profile, KP_SYMBOLS_TO_SAVE);

	const int error = kp_kprof_write(profile, output, &error_message);

	check_written(error, error_message);
	suggest_next_command("kgmonctl report", output, nullptr);
}

static void write_gmon_all(struct kp_profile *profile)
{
	const char *suffix = strrchr(output, '.');
	const size_t stem =
		suffix && strcmp(suffix, ".out") == 0 ? (size_t)(suffix - output) : strlen(output);
	char *symbols = kp_xasprintf("%.*s.elf", (int)stem, output);

	kp_check_overwrite_program(symbols);

	struct kp_view *view = kp_view_from_profile(profile, &view_options);
	struct kp_error error;

	if (!kp_write_gmon_all(view, symbols, output, &error))
		kp_fail("%s; choose another path with -o FILE", error.message);
	kp_view_destroy(view);
	suggest_next_command("gprof", symbols, output);
	free(symbols);
}

static int export_to_descriptor(int fd, const struct kp_view *view)
{
	FILE *stream = fdopen(dup(fd), "w");

	if (!stream)
		return -errno;

	int error = 0;

	get_export_format()->write(view, stream);
	if (fflush(stream) != 0 || ferror(stream))
		error = errno ? -errno : -EIO;
	fclose(stream);
	return error;
}

static void write_export(struct kp_profile *profile)
{
	view_options.lines = get_export_format()->uses_lines;

	struct kp_view *view = kp_view_from_profile(profile, &view_options);
	struct kp_output file;

	signal(SIGXFSZ, SIG_IGN);
	check_written(kp_output_open(&file, output, kp_profile_is_private(profile)), nullptr);

	const int error = export_to_descriptor(file.fd, view);

	if (error)
		kp_output_abort(&file);
	check_written(error ? error : kp_output_commit(&file), nullptr);
	suggest_next_command(get_export_format()->viewer_command, output, nullptr);
	kp_view_destroy(view);
}

static struct kp_profile *read_profile(struct kp_profile_source source)
{
	const unsigned flags = format == GMON ? KP_SNAPSHOT_GMON_ONLY : 0;

	if (!source.target || !is_unfiltered())
		return kp_require_profile(source);

	struct kp_error error;
	struct kp_profile *profile =
		(resets ? kp_begin_reset : kp_target_snapshot)(source.target, flags, &error);

	kp_require(profile, &error);
	return profile;
}

static int run_dump(const struct kp_arguments *arguments)
{
	resolve_output();
	check_usage();

	const struct kp_profile_source source = kp_require_source(arguments->operands[0]);

	if (resets && !source.target)
		kp_fail_usage("--reset needs a process, and %s is a file", source.path);
	kp_check_overwrite_program(output);
	if (format != KPROF || !is_unfiltered())
		kp_check_overwrite_source(output, source.path);

	struct kp_profile *profile = read_profile(source);

	if (format == GMON)
		write_gmon(profile, source.target);
	else if (format == KPROF)
		write_kprof(profile);
	else if (format == GMON_ALL)
		write_gmon_all(profile);
	else
		write_export(profile);
	if (resets)
		kp_commit_reset(source.target);
	kp_profile_free(profile);
	kp_source_close(source);
	return KP_EXIT_DONE;
}

KP_COMMAND(dump) = {
	.name = "dump",
	.operands = "[SOURCE]",
	.summary = "write gmon.out, or the profile in another format",
	.details = "Without --format, a FILE such as cpu.html or cpu.pb.gz chooses it.\n",
	.group = KP_GROUP_READ,
	.max_operands = 1,
	.options = { options, kp_source_options, kp_cpu_option },
	.prepare = append_export_format_names,
	.run = run_dump,
};
