/* kgmonctl debug. */
#include "ctl/cli/exit.h"
#include "ctl/cli/source_options.h"
#include "kernelprof/core/control.h"
#include "lib/base/parse.h"

static int run_debug(const struct kp_arguments *arguments)
{
	bool enable;

	if (!kp_parse_switch(arguments->operands[0], &enable))
		kp_fail_usage("debug takes on or off, not '%s'", arguments->operands[0]);

	struct kp_target *target = kp_require_target(arguments->operands[1], KP_NEED_WRITER);

	kp_set_debug(kp_target_get_writer(target)->reader.segment, enable);
	kp_target_close(target);
	return KP_EXIT_DONE;
}

KP_COMMAND(debug) = {
	.name = "debug",
	.operands = "on|off [TARGET]",
	.summary = "switch the runtime's diagnostics, on the process's standard error",
	.group = KP_GROUP_MANAGE,
	.min_operands = 1,
	.max_operands = 2,
	.run = run_debug,
};
