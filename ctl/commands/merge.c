#include <errno.h>

#include "ctl/base/log.h"
#include "ctl/cli/exit.h"
#include "ctl/cli/open_view.h"
#include "ctl/cli/overwrite_check.h"
#include "ctl/cli/source_options.h"
#include "gmon/format/kprof.h"
#include "gmon/format/load.h"
#include "gmon/model/combine.h"

static const char *output_path, *executable;

static const struct kp_option options[] = {
	{ "output", 'o', "FILE", "the .kprof file to write; - is standard output", kp_option_text,
	  &output_path },
	{ "exe", 0, "PROGRAM", "the program that wrote the gmon.out files", kp_option_text,
	  &executable },
	{ 0 },
};

/* Only one input is in memory at a time. */
static void add_file(struct kp_profile *sum, const char *path)
{
	struct kp_profile addend;
	const char *error_message;

	kp_profile_init(&addend);

	const int error = kp_profile_load(&addend, path, executable, &error_message);

	if (error == -ENOEXEC && !executable)
		kp_fail("%s is a gmon.out: name its program with --exe, or merge the .kprof files",
			path);
	if (error != 0)
		kp_fail("%s: %s; nothing was written", path, error_message);
	kp_check_memory(kp_profile_add_collapsed(sum, &addend));
	kp_profile_release(&addend);
}

static int run_merge(const struct kp_arguments *arguments)
{
	struct kp_profile sum;
	const char *error_message;

	if (!output_path)
		kp_fail_usage("name the file to write: kgmonctl merge -o all.kprof FILE...");
	kp_check_overwrite_program(output_path);
	kp_profile_init(&sum);
	for (size_t i = 0; i < arguments->count; i++) {
		char *path = kp_find_saved_file(arguments->operands[i]);

		kp_progress("merging", i, arguments->count);
		add_file(&sum, path ?: arguments->operands[i]);
		free(path);
	}
	kp_progress_end();
	kp_symbolize_profile(&sum, KP_SYMBOLS_TO_SAVE);
	if (kp_kprof_write(&sum, output_path, &error_message) != 0)
		kp_fail("cannot write %s: %s", output_path, error_message);
	kp_profile_release(&sum);
	return KP_EXIT_DONE;
}

KP_COMMAND(merge) = {
	.name = "merge",
	.operands = "-o OUT FILE...",
	.min_operands = 1,
	.max_operands = KP_UNLIMITED_OPERANDS,
	.summary = "add many runs, hosts or ranks into one profile",
	.details =
		"Example:\n  kgmonctl merge -o job.kprof gmon.kprof.rank* && kgmonctl report job.kprof\n",
	.group = KP_GROUP_READ,
	.options = { options },
	.run = run_merge,
};
