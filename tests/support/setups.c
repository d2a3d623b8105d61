#include "tests/support/setups.h"

#include "tests/support/harness.h"

const struct setup perf_setups[3] = {
	{ .name = "run as root", .sampler = SAMPLER_WITH_KERNEL, .injection_mode = INJECT_RUN },
	{ .name = "run as an ordinary user",
	  .sampler = SAMPLER_USER_MODE,
	  .injection_mode = INJECT_RUN,
	  .is_unprivileged = true },
	{ .name = "preloaded", .sampler = SAMPLER_USER_MODE, .injection_mode = INJECT_PRELOAD },
};

/* Debian's level 3 denies perf_event_open to every process without CAP_PERFMON. */
static void require_unprivileged_perf(void)
{
	const long level =
		strtol(read_file("/proc/sys/kernel/perf_event_paranoid", nullptr), nullptr, 10);

	if (level > 2)
		skip("kernel.perf_event_paranoid is %ld", level);
}

void enter_setup(const struct setup *setup)
{
	if (setup->sampler == SAMPLER_WITH_KERNEL)
		require_root();
	if (setup->sampler != SAMPLER_TICK)
		require_perf();
	if (setup->sampler != SAMPLER_TICK && setup->is_unprivileged)
		require_unprivileged_perf();
	use_unprivileged_user(setup->is_unprivileged);
}

struct command make_setup_command(const struct setup *setup, const char *const *argv,
				  const char *variable)
{
	const struct command command = { .argv = join_lists(argv, nullptr),
					 .env = join_lists(LIST(setup->variable), LIST(variable)),
					 .prepare = setup->prepare };

	return add_profiler(setup->injection_mode, command);
}
