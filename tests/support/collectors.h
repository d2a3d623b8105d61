/* Helpers shared by the collector suites. */
#pragma once

#include "tests/support/test.h"

static inline const char *build_worker(void)
{
	return build_program("collector/worker.c",
			     BUILD(.injection_mode = INJECT_NONE, .without_pg = true));
}

/* Returns the integer in /proc/sys/kernel/`name`, or 0 if it is unreadable. */
static inline long read_kernel_sysctl(const char *name)
{
	return strtol(RUN("cat", format_string("/proc/sys/kernel/%s", name)).out, nullptr, 10);
}

static inline void require_perf_for(bool ordinary_user)
{
	require_perf();
	if (ordinary_user && read_kernel_sysctl("perf_event_paranoid") > 2)
		skip("kernel.perf_event_paranoid denies perf to ordinary users");
}
