/* Each process has its own counts, and nothing is counted twice. */
#include "tests/support/scenario.h"

#define SCENARIO_FILE "processes.c"

SCENARIO_TEST(forks_workers, all_builds)
SCENARIO_TEST(forks_a_chain, main_builds)
SCENARIO_TEST(forks_many_short_children, main_builds)
SCENARIO_TEST(child_segment_names_contain_the_start_time, main_builds)
SCENARIO_TEST(forks_from_a_thread_while_others_call, main_builds)
SCENARIO_TEST(starts_threads_in_a_child, main_builds)
SCENARIO_TEST(calls_in_fork_handlers, main_builds)
SCENARIO_TEST(forks_in_a_signal_handler, main_builds)
SCENARIO_TEST(forks_without_atfork_handlers, main_builds)
SCENARIO_TEST(forks_by_system_call, main_builds)
SCENARIO_TEST(clones_with_private_memory, main_builds)
SCENARIO_TEST(clones_with_shared_memory, main_builds)
SCENARIO_TEST(vfork_preserves_the_parent_signal_state, main_builds)
SCENARIO_TEST(spawns, main_builds)
SCENARIO_TEST(daemonises, main_builds)
SCENARIO_TEST(changes_directory, main_builds)
SCENARIO_TEST(overwrites_its_environment, main_builds)
SCENARIO_TEST(has_no_extra_thread_child_or_descriptor, main_builds)
SCENARIO_TEST(children_inherit_no_descriptor, main_builds)
SCENARIO_TEST(dup2_target_descriptor_stays_open, main_builds)
SCENARIO_TEST(forks_into_new_pid_namespaces, main_builds, .as_root = true)
SCENARIO_TEST(changes_root, main_builds, .as_root = true, .allows_warnings = true)
SCENARIO_TEST(forks_in_a_chroot, main_builds, .as_root = true, .allows_warnings = true)
SCENARIO_TEST(drops_privileges, main_builds, .as_root = true, .allows_warnings = true)

TEST(each_child_writes_a_separate_profile)
{
	const struct build build = { .injection_mode = INJECT_PRELOAD };
	const char *executable = build_scenario_program(SCENARIO_FILE, build);

	execute_scenario(SCENARIO_RUN("forks_workers", .build = build));
	ck_assert_int_eq(get_calls(read_gprof(executable, "gmon.out"), "only_in_parent"), 1);
	ck_assert_int_eq(get_calls(read_gprof(executable, "gmon.out"), "step"), 0);
	ck_assert_uint_eq(count_files("gmon.kprof.[0-9]*"), 2);
	ck_assert_uint_eq(count_files("gmon.out.[0-9]*"), 2);
	for (char **file = glob_files("gmon.out.*"); *file; file++) {
		ck_assert_int_eq(get_calls(read_gprof(executable, *file), "step"), 40);
		ck_assert_int_eq(get_calls(read_gprof(executable, *file), "only_in_parent"), 0);
	}
}

TEST(spawned_child_does_not_overwrite_its_parents_files)
{
	execute_scenario(SCENARIO_RUN("spawns", .build.injection_mode = INJECT_SHARED));
	ck_assert_int_eq(get_calls(REPORT("./gmon.kprof"), "spawns"), 1);
	ck_assert_uint_eq(count_files("gmon.out.[0-9]*"), 1);
}

TEST(run_sums_the_processes_in_one_gmon_out)
{
	const char *executable = build_scenario_program(SCENARIO_FILE, DEFAULT_BUILD);

	execute_scenario(SCENARIO_RUN("forks_workers"));
	ck_assert_uint_eq(count_files("gmon.*"), 2);
	ck_assert_int_eq(get_calls(read_gprof(executable, "gmon.out"), "step"), 80);
}

TEST(process_in_other_namespaces_is_controlled_from_the_host)
{
	const char *server =
		build_scenario_program("server.c", BUILD(.injection_mode = INJECT_SHARED));

	require_root();
	if (RUN("unshare", "--pid", "--mount", "--fork", "true").status != 0)
		skip("unshare cannot make namespaces here");

	struct process *container =
		START("unshare", "--pid", "--mount-proc", "--fork", "sh", "-c",
		      format_string("mount -t tmpfs none $KERNELPROF_DIR && exec '%s'", server));

	send_request(container, "call 5");

	const int outer = get_pid(container);
	char *pid = read_file(format_string("/proc/%d/task/%d/children", outer, outer), nullptr);

	pid[strcspn(pid, " ")] = '\0';
	OK(KGMONCTL("off", pid));
	send_request(container, "call 100");
	ck_assert_int_eq(get_calls(REPORT(pid), "serve"), 5);
	OK(finish_process(container));
}
