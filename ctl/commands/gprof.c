#include <libiberty/libiberty.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ctl/base/log.h"
#include "ctl/base/memory.h"
#include "ctl/cli/exit.h"
#include "ctl/cli/open_view.h"
#include "ctl/cli/source_options.h"
#include "ctl/export/gmon_all.h"

/* Above this count, gprof's quadratic loading of ELF symbols becomes noticeable. */
static constexpr size_t MAX_ELF_SYMBOLS = 5000;

/* gprof's short options that take the rest of their word as an argument. */
#define OPTIONS_WITH_ARGUMENT "ACdeEfFIJkmnNOpPqQRStwZ"

static struct kp_view_options view_options;

static const struct kp_option options[] = {
	{ "event", 'e', "NAME", "the event to show, if several were sampled", kp_option_text,
	  &view_options.metric },
	{ 0 },
};

/* gprof inherits the memfd, so there is no temporary file to remove. */
static char *create_input(const struct kp_view *view, enum kp_gmon_all_file file)
{
	struct kp_error error;
	int fd;

	kp_require(kp_gmon_all_create(view, file, &fd, &error), &error);
	return kp_xasprintf("/proc/self/fd/%d", fd);
}

static bool has_sampled_arcs(const struct kp_view *view)
{
	for (size_t i = 0; i < view->edge_count; i++)
		if (view->functions[view->edges[i].callee].calls == 0)
			return true;
	return false;
}

/* Matches -s, also among other short options, and --sum or its only unambiguous prefix. */
static bool is_sum_option(const char *flag)
{
	if (flag[0] != '-')
		return false;
	if (flag[1] == '-')
		return strcmp(flag, "--sum") == 0 || strcmp(flag, "--su") == 0;
	return flag[strcspn(flag, "s" OPTIONS_WITH_ARGUMENT)] == 's';
}

/* gmon.sum would hold addresses in the synthetic executable, which is deleted when gprof exits. */
static void reject_sum_option(char **flags)
{
	char **argv = nullptr;
	size_t count = 0;

	*KP_APPEND(argv, count) = (char[]){ "gprof" };
	for (; *flags; flags++)
		*KP_APPEND(argv, count) = *flags;

	int argc = (int)count;

	*KP_APPEND(argv, count) = nullptr;

	char **expanded = argv;

	expandargv(&argc, &expanded); /* reads @FILE, as gprof does */
	for (int i = 1; i < argc; i++)
		if (is_sum_option(expanded[i]))
			kp_fail_usage(
				"gprof's %s would overwrite gmon.sum with addresses that match no executable; `kgmonctl merge` adds up profiles",
				expanded[i]);
	if (expanded != argv)
		freeargv(expanded);
	free(argv);
}

static int run_gprof(const struct kp_arguments *arguments)
{
	reject_sum_option(arguments->rest);

	const struct kp_view *view = kp_view_open(kp_get_source_operand(arguments), &view_options);
	char **argv = nullptr;
	size_t count = 0;

	for (size_t i = 0; i < view->note_count; i++)
		kp_warn("%s", view->notes[i]);
	if (has_sampled_arcs(view))
		kp_warn("where no calls were counted, gprof's \"calls\" are numbers of samples");
	*KP_APPEND(argv, count) = kp_xstrdup("gprof");
	if (view->function_count > MAX_ELF_SYMBOLS) {
		*KP_APPEND(argv, count) = kp_xstrdup("-S");
		*KP_APPEND(argv, count) = create_input(view, KP_GMON_ALL_SYMBOL_LIST);
	}
	for (char **flag = arguments->rest; *flag; flag++)
		*KP_APPEND(argv, count) = *flag;
	*KP_APPEND(argv, count) = create_input(view, KP_GMON_ALL_ELF);
	*KP_APPEND(argv, count) = create_input(view, KP_GMON_ALL_DATA);
	*KP_APPEND(argv, count) = nullptr;
	execvp(argv[0], argv);
	kp_fail("cannot run gprof: %m; install binutils, or use `kgmonctl report --graph`");
}

KP_COMMAND(gprof) = {
	.name = "gprof",
	.operands = "[SOURCE] [-- FLAGS...]",
	.max_operands = KP_UNLIMITED_OPERANDS,
	.rest = KP_REST_AFTER_DASHES,
	.summary = "run gprof over the program and all its libraries at once",
	.details =
		"Example:\n  kgmonctl gprof -- -b -p    the flat profile alone, without explanations\n",
	.group = KP_GROUP_READ,
	.options = { options, kp_source_options, kp_cpu_option },
	.run = run_gprof,
};
