/* kgmonctl on, off and park. */
#include "ctl/cli/exit.h"
#include "ctl/cli/setting_options.h"
#include "ctl/cli/source_options.h"
#include "ctl/perf/events.h"
#include "ctl/target/control.h"

#define EVENT_SETTINGS "event|rate|period"

static int switch_mode(struct kp_target *target, enum kp_mode mode, const struct kp_event *event)
{
	struct kp_error error;

	kp_require(kp_target_switch(target, mode, event, &error), &error);
	kp_target_close(target);
	return KP_EXIT_DONE;
}

static int run_on(const struct kp_arguments *arguments)
{
	struct kp_target *target = kp_require_target(arguments->operands[0], KP_NEED_PROCESS);
	struct kp_settings settings = { .event = kp_target_get_event(target) };
	struct kp_error error;

	if (!kp_setting_was_given(EVENT_SETTINGS))
		return switch_mode(target, KP_MODE_ON, nullptr);
	kp_apply_given_settings(&settings);
	kp_require(kp_check_event(&settings.event, &error), &error);
	return switch_mode(target, KP_MODE_ON, &settings.event);
}

static int run_off(const struct kp_arguments *arguments)
{
	return switch_mode(kp_require_target(arguments->operands[0], KP_NEED_PROCESS_AND_DATA),
			   KP_MODE_OFF, nullptr);
}

static int run_park(const struct kp_arguments *arguments)
{
	return switch_mode(kp_require_target(arguments->operands[0], KP_NEED_PROCESS_AND_DATA),
			   KP_MODE_PARKED, nullptr);
}

static void add_setting_options(void)
{
	kp_add_setting_options(EVENT_SETTINGS);
}

KP_COMMAND(on) = {
	.name = "on",
	.operands = "[TARGET]",
	.summary = "start counting and sampling; attach to any process, or the kernel",
	.details = "A new event or rate takes effect at the process's next tick.\n",
	.group = KP_GROUP_RECORD,
	.max_operands = 1,
	.options = { kp_setting_options },
	.prepare = add_setting_options,
	.run = run_on,
};

KP_COMMAND(off) = {
	.name = "off",
	.operands = "[TARGET]",
	.summary = "stop counting and sampling, and keep the data",
	.group = KP_GROUP_RECORD,
	.max_operands = 1,
	.run = run_off,
};

KP_COMMAND(park) = {
	.name = "park",
	.operands = "[TARGET]",
	.summary = "stop, and patch the -pg calls into no-ops",
	.details = "The next window opens at the process's first tick after `kgmonctl on`.\n",
	.group = KP_GROUP_RECORD,
	.max_operands = 1,
	.run = run_park,
};
