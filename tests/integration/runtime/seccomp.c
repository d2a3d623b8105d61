/* No system call of the runtime's kills a program that inherited a seccomp filter. */
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>

#include "kernelprof/seccomp/probe.h"
#include "tests/support/scenario.h"

#define SCENARIO_FILE "seccomp.c"

SCENARIO_TEST(passes_invalid_pointers_to_seccomp, main_builds)
SCENARIO_TEST(passes_invalid_pointers_to_sigprocmask, main_builds)
SCENARIO_TEST(passes_invalid_pointers_to_sigaltstack, main_builds)

static void kill_on_timers(void)
{
	filter_system_call(SYS_timer_create, SECCOMP_RET_KILL_PROCESS);
	filter_system_call(SYS_timer_settime, SECCOMP_RET_KILL_THREAD);
	filter_system_call(SYS_timer_delete, SECCOMP_RET_TRAP);
}

TEST_EACH(perf_samples_where_timers_are_fatal, main_builds)
{
	require_perf();
	run_scenario(
		SCENARIO_RUN("runs_workload", .build = main_builds[_i], .prepare = kill_on_timers));
}

TEST_EACH(samples_under_a_container_filter, main_builds)
{
	run_scenario(SCENARIO_RUN("runs_workload", .build = main_builds[_i], .prepare = deny_perf));
}

static void kill_on_timers_and_expose_children(void)
{
	struct rlimit limit;
	sigset_t set;

	getrlimit(RLIMIT_CORE, &limit);
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_CORE, &limit);
	sigemptyset(&set);
	sigaddset(&set, SIGCHLD);
	sigprocmask(SIG_BLOCK, &set, nullptr);
	kill_on_timers();
}

TEST(probe_leaves_no_signal_zombie_or_core_file)
{
	run_scenario(SCENARIO_RUN("finds_no_child", .build.injection_mode = INJECT_PRELOAD,
				  .allows_warnings = true,
				  .prepare = kill_on_timers_and_expose_children));
	ck_assert_uint_eq(count_files("core*"), 0);
}

static void unshare_pid_namespace(void)
{
	if (unshare(CLONE_NEWUSER | CLONE_NEWPID) != 0)
		_exit(126);
	deny_perf();
}

TEST(probe_does_not_become_init_of_a_new_pid_namespace)
{
	build_scenario_program(SCENARIO_FILE, BUILD(.injection_mode = INJECT_SHARED));
	if (RUN("unshare", "--user", "--pid", "true").status != 0)
		skip("cannot create a PID namespace");

	const struct result result = execute_scenario(SCENARIO_RUN(
		"forks_the_first_process_of_a_namespace", .build.injection_mode = INJECT_SHARED,
		.prepare = unshare_pid_namespace));

	ASSERT_CONTAINS(result.err, "seccomp");
	ck_assert_uint_eq(count_lines(result.err), 1);
}

static int fatal_syscall;

static void kill_on_fatal_syscall(void)
{
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
	filter_system_call(fatal_syscall, SECCOMP_RET_KILL_PROCESS);
}

/* Lists the system calls in the runtime's source, and those that libc makes on its behalf. */
static char *list_runtime_system_calls(void)
{
	require_tool("cc");
	return OK(SHELL(format_string(
			  "cd '%s' && { echo '#include <sys/syscall.h>'; "
			  "echo SYS_rt_sigreturn; grep -rhoE '(kp_syscall\\(|SYS_)[a-z0-9_]+' "
			  "kernelprof gmon | sed 's/kp_syscall(/SYS_/'; } | cc -E -P - | "
			  "grep -E '^[0-9]+$' | sort -nu",
			  source_path("."))))
		.out;
}

TEST(probe_covers_every_system_call_of_the_runtime)
{
	char *numbers = list_runtime_system_calls();

	for (const char *line; (line = strsep(&numbers, "\n")) && *line;) {
		const long number = strtol(line, nullptr, 10);
		/* The interposers only compare these with the program's calls. */
		const bool is_only_observed = number == SYS_seccomp || number == SYS_clone3 ||
#ifdef SYS_fork
					      number == SYS_fork ||
#endif
					      number == SYS_execve || number == SYS_execveat ||
					      number == SYS_io_uring_setup;

		ck_assert_msg(kp_is_probed_call(number) || is_only_observed,
			      "system call %ld is missing from seccomp_probe.c", number);
	}
}

static const struct {
	enum injection_mode injection_mode;
	bool is_installed_by_program;
} filter_origins[] = { { INJECT_PRELOAD, false }, { INJECT_STATIC, false }, { INJECT_RUN, true } };

DEFINE_TEST(program_survives_each_fatal_syscall_that_it_survives_unprofiled,
	    KP_COUNT_OF(filter_origins), 300)
{
	const enum injection_mode injection_mode = filter_origins[_i].injection_mode;
	const bool is_installed_by_program = filter_origins[_i].is_installed_by_program;
	const char *executable =
		build_scenario_program(SCENARIO_FILE, BUILD(.injection_mode = injection_mode));
	const char *unprofiled = build_scenario_program(
		SCENARIO_FILE, BUILD(.injection_mode = INJECT_NONE, .without_pg = true));
	char *numbers = list_runtime_system_calls();
	const char *failures = "";

	for (const char *number; (number = strsep(&numbers, "\n")) && *number;) {
		fatal_syscall = (int)strtol(number, nullptr, 10);
		/* The probe itself needs clone. */
		if (fatal_syscall == SYS_clone && !is_installed_by_program)
			continue;

		const char *argv[] = { unprofiled, "makes_a_syscall_fatal_and_execs", number,
				       "calls_in_two_threads", nullptr };
		struct command command = { .argv = argv };

		if (!is_installed_by_program) {
			argv[1] = argv[3];
			command.prepare = kill_on_fatal_syscall;
		}

		const struct result expected = run_command(command);

		if (expected.status != 0)
			continue;
		argv[0] = executable;

		const struct result result = run_command(add_profiler(injection_mode, command));

		if (result.status != 0 || strcmp(result.out, expected.out) != 0)
			failures =
				format_string("%s %s (status %d)", failures, number, result.status);
	}
	ck_assert_msg(!*failures, "the program fails if these calls are fatal:%s", failures);
}
