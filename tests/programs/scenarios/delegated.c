/* Programs whose samples a collector takes. arguments[0] is the path of the run's marker. */
#include "tests/programs/scenario.h"

static bool has_line_with(const char *path, const char *text)
{
	FILE *file = fopen(path, "r");
	char line[512];
	bool is_found = false;

	while (file && fgets(line, sizeof line, file))
		is_found |= strstr(line, text) != NULL;
	if (file)
		fclose(file);
	return is_found;
}

static bool has_sample_source(void)
{
	return has_line_with("/proc/self/maps", "perf_event") ||
	       has_line_with("/proc/self/timers", "ID:");
}

/* These use system calls, because the runtime virtualizes libc's functions. */
static bool has_sigurg_handler(void)
{
	uint64_t action[4];

	REQUIRE(syscall(SYS_rt_sigaction, SIGURG, NULL, action, sizeof(uint64_t)) == 0);
	return action[0] != (uintptr_t)SIG_DFL;
}

static bool has_alternate_stack(void)
{
	stack_t stack;

	REQUIRE(syscall(SYS_sigaltstack, NULL, &stack) == 0);
	return !(stack.ss_flags & SS_DISABLE);
}

static void require_passive_runtime(void)
{
	REQUIRE(!has_sample_source() && !has_sigurg_handler() && !has_alternate_stack());
}

static void *check_thread(void *unused)
{
	require_passive_runtime();
	return unused;
}

SCENARIO(has_no_signal_or_source)
{
	require_passive_runtime();
	join_thread(start_thread(check_thread, NULL));
	run_in_child(require_passive_runtime);
}

SCENARIO(has_only_a_heartbeat)
{
	REQUIRE(has_sigurg_handler() && has_alternate_stack());
	work();
}

OUT_OF_LINE static void burn_in_child(void)
{
	sigset_t mask;

	BURN_MS(200);
	REQUIRE(sigprocmask(SIG_BLOCK, NULL, &mask) == 0 && sigismember(&mask, SIGURG));
	EXPECT_SELF_MS(burn_in_child, 200);
}

static void *fork_child(void *unused)
{
	block_all_signals();
	run_in_child(burn_in_child);
	return unused;
}

SCENARIO(forks_after_the_run_has_ended)
{
	REQUIRE(unlink(arguments[0]) == 0);
	join_thread(start_thread(fork_child, NULL));
}
