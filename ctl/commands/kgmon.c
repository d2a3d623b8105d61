/* kgmon: the BSD command line. */
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "ctl/base/memory.h"
#include "ctl/cli/exit.h"
#include "ctl/cli/source_options.h"
#include "ctl/target/control.h"
#include "ctl/target/enumerate.h"
#include "ctl/target/gmon_executable.h"
#include "ctl/target/resolve.h"

static bool begins, halts, dumps, resets;
static const char *memory_image;

static const struct kp_option options[] = {
	{ nullptr, 'b', nullptr, "begin profiling", kp_option_flag, &begins },
	{ nullptr, 'h', nullptr, "halt profiling; overrides -b", kp_option_flag, &halts },
	{ nullptr, 'p', nullptr, "write gmon.out", kp_option_flag, &dumps },
	{ nullptr, 'r', nullptr, "reset, after writing if -p is given too", kp_option_flag,
	  &resets },
	{ nullptr, 'c', "N", "with -p, write only this CPU's histogram, to gmon-N.out",
	  kp_option_count, &kp_requested_read_options.cpu },
	{ nullptr, 'M', "IMAGE", "control the kernel in this image of a machine's RAM",
	  kp_option_text, &memory_image },
	{ nullptr, 'N', "FILE", "the kernel's or program's ELF file", kp_option_text,
	  &kp_requested_read_options.executable },
	{ 0 },
};

static struct kp_target *open_memory_image(void)
{
	struct kp_target *target = kp_xcalloc(1, sizeof(*target));
	struct kp_target_segment segment = { .writer = KP_WRITER_BARE_METAL, .is_alive = true };
	const char *error_message = "";

	if (kp_segment_open_image(&segment.reader, memory_image, begins || halts || resets,
				  &error_message) != 0)
		kp_fail("%s: %s", memory_image, error_message);
	segment.path = kp_xstrdup(memory_image);
	target->is_kernel = target->is_running = true;
	*KP_APPEND(target->segments, target->segment_count) = segment;
	return target;
}

static struct kp_target *open_default_target(void)
{
	struct kp_target *target;
	struct kp_error error;

	kp_require(kp_find_default_target(KP_NEED_PROCESS_AND_DATA, true, &target, &error), &error);
	if (!target)
		target = kp_open_kernel_target();
	if (!target->segment_count)
		kp_fail("nothing is being profiled; start with `kgmon -b kernel` or `kgmon -b PID`");
	return target;
}

static struct kp_target *open_target(const char *text)
{
	if (memory_image && text)
		kp_fail_usage("give -M or a target, not both");
	if (memory_image)
		return open_memory_image();
	if (!text)
		return open_default_target();
	if (dumps)
		return kp_require_target(text,
					 begins || halts ? KP_NEED_PROCESS_AND_DATA : KP_NEED_DATA);
	return kp_require_target(text, halts ? KP_NEED_PROCESS_AND_DATA : KP_NEED_PROCESS);
}

static void dump_profile(const struct kp_target *target, struct kp_error *error)
{
	struct kp_profile *profile = (resets ? kp_begin_reset : kp_target_snapshot)(
		target, KP_SNAPSHOT_GMON_ONLY, error);
	struct kp_gmon_options gmon = KP_GMON_DEFAULTS;
	char path[32] = "gmon.out";
	const char *error_message = "";

	kp_require(profile, error);
	profile = kp_profile_apply_selection(profile, &kp_requested_read_options, error);
	kp_require(profile, error);
	gmon.elf_path = kp_requested_read_options.executable;
	if (kp_requested_read_options.cpu != KP_NOT_SELECTED)
		snprintf(path, sizeof(path), "gmon-%" PRIu64 ".out", kp_requested_read_options.cpu);
	if (kp_save_source_gmon(profile, target, &gmon, path, &error_message) != 0)
		kp_fail("cannot write %s: %s", path, error_message);
	if (resets)
		kp_commit_reset(target);
	kp_profile_free(profile);
}

static bool is_profiling(const struct kp_target *target)
{
	const struct kp_target_segment *writer = kp_target_get_writer(target);

	return writer && writer->reader.segment->state.mode == KP_MODE_ON;
}

static int run_kgmon(const struct kp_arguments *arguments)
{
	struct kp_target *target = open_target(arguments->operands[0]);
	struct kp_error error;

	if (!memory_image)
		kp_require(kp_check_cpu(nullptr, &kp_requested_read_options, &error), &error);
	if (kp_requested_read_options.executable &&
	    access(kp_requested_read_options.executable, R_OK) != 0)
		kp_fail("cannot read %s: %m; give -N the ELF file, or leave it out",
			kp_requested_read_options.executable);
	if (resets && !dumps)
		kp_require(kp_target_reset(target, &error), &error);
	if (dumps)
		dump_profile(target, &error);
	if (begins || halts)
		kp_require(
			kp_target_switch(target, halts ? KP_MODE_OFF : KP_MODE_ON, nullptr, &error),
			&error);
	/* BSD's exact text for every target, because scripts parse it. */
	printf("kgmon: kernel profiling is %s.\n", is_profiling(target) ? "running" : "off");
	kp_target_close(target);
	return KP_EXIT_DONE;
}

KP_COMMAND(kgmon) = {
	.name = "kgmon",
	.operands = "[TARGET]",
	.summary = "the BSD command line: -b, -h, -p, -r, -M IMAGE",
	.details = "It writes, then resets, then switches, and then prints the state.\n",
	.group = KP_GROUP_MANAGE,
	.max_operands = 1,
	.options = { options },
	.run = run_kgmon,
};
