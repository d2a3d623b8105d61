/* kgmonctl reset. */
#include "ctl/cli/exit.h"
#include "ctl/cli/source_options.h"
#include "ctl/target/control.h"

static int run_reset(const struct kp_arguments *arguments)
{
	struct kp_target *target =
		kp_require_target(arguments->operands[0], KP_NEED_PROCESS_AND_DATA);
	struct kp_error error;

	kp_require(kp_target_reset(target, &error), &error);
	kp_target_close(target);
	return KP_EXIT_DONE;
}

KP_COMMAND(reset) = {
	.name = "reset",
	.operands = "[TARGET]",
	.summary = "start a new window, leaving out all that was recorded so far",
	.group = KP_GROUP_RECORD,
	.max_operands = 1,
	.run = run_reset,
};
