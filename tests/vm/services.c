/* `kgmonctl autostart` under real systemd. It changes the system, so it runs only in a guest. */
#include <signal.h>
#include <sys/stat.h>

#include "tests/support/test.h"

#define SERVICE "/kernelprof/build/tests/service"
#define STATE_DIRECTORY "/var/lib/kernelprof"
#define CALLS_PER_ROUND 1000

#define SYSTEMCTL(...) OK(RUN("systemctl", __VA_ARGS__))
#define AUTOSTART(...) OK(RUN("kgmonctl", "autostart", __VA_ARGS__))

static void require_guest(void)
{
	if (!file_exists("/etc/systemd/system/suites.service") || !file_exists(SERVICE))
		skip("requires the guest of `make test-vm`");
	unsetenv("KERNELPROF_DIR");
}

static void write_unit(const char *name, const char *settings)
{
	require_guest();
	write_text(format_string("/etc/systemd/system/%s.service", name),
		   format_string("[Service]\nType=exec\nExecStart=" SERVICE "\n%s\n", settings));
}

static pid_t get_main_pid(const char *name)
{
	return (pid_t)strtol(SYSTEMCTL("show", "-P", "MainPID", name).out, nullptr, 10);
}

static const char *read_proc_file(pid_t pid, const char *file)
{
	return OK(RUN("cat", format_string("/proc/%d/%s", pid, file))).out;
}

static void wait_for_round(pid_t pid, int round)
{
	WAIT_UNTIL(strstr(read_proc_file(pid, "comm"), format_string("round-%d", round)));
}

static pid_t start_unit(const char *name)
{
	SYSTEMCTL("start", name);

	const pid_t pid = get_main_pid(name);

	wait_for_round(pid, 1);
	return pid;
}

static void run_round(pid_t pid, int round)
{
	ck_assert_int_eq(kill(pid, SIGUSR1), 0);
	wait_for_round(pid, round);
}

static void assert_saved(const char *name, const char *run_name, int64_t calls)
{
	const char *directory = format_string(STATE_DIRECTORY "/%s.service/%s", name, run_name);

	WAIT_UNTIL(file_exists(directory));
	ck_assert_int_eq(get_calls(REPORT(format_string("%s/gmon.kprof", directory)), "work"),
			 calls);
	ck_assert_int_eq(
		get_calls(read_gprof(SERVICE, format_string("%s/gmon.out", directory)), "work"),
		calls);
}

TEST(a_service_is_profiled_from_boot)
{
	require_guest();

	const pid_t pid = get_main_pid("at-boot");

	wait_for_round(pid, 1);
	ASSERT_CONTAINS(OK(KGMONCTL("list")).out, format_string("%d", pid));
	OK(KGMONCTL("dump", format_string("%d", pid)));

	const json_t *profile = read_gprof(SERVICE, "gmon.out");

	ck_assert_int_eq(get_calls(profile, "main"), 1);
	ck_assert_int_eq(get_calls(profile, "work"), CALLS_PER_ROUND);
	ck_assert_double_gt(get_self_seconds(profile, "work"), 0);
	SYSTEMCTL("stop", "at-boot");
	assert_saved("at-boot", "latest", CALLS_PER_ROUND);
}

TEST(the_kernel_is_profiled_from_boot)
{
	require_guest();

	const char *property = "ActiveEnterTimestampMonotonic";

	ck_assert_int_lt(
		strtoll(SYSTEMCTL("show", "-P", property, "kernelprof-kernel").out, nullptr, 10),
		strtoll(SYSTEMCTL("show", "-P", property, "sysinit.target").out, nullptr, 10));
	ck_assert_double_gt(get_total_seconds(REPORT("kernel"), "el0_svc"), 0);
	SYSTEMCTL("stop", "kernelprof-kernel");
	ck_assert_double_gt(
		get_total_seconds(REPORT(STATE_DIRECTORY "/kernel/latest/gmon.kprof"), "el0_svc"),
		0);
}

TEST(the_kernel_profile_includes_a_cpu_that_comes_online)
{
	const char *online = "/sys/devices/system/cpu/cpu1/online";

	require_guest();
	if (!file_exists(online))
		skip("requires a second CPU");
	write_text(online, "0");
	OK(KGMONCTL("on", "kernel"));
	OK(KGMONCTL("reset", "kernel"));
	write_text(online, "1");
	OK(RUN("taskset", "-c", "1", "dd", "if=/dev/zero", "of=/dev/null", "bs=1M", "count=2000"));
	OK(KGMONCTL("off", "kernel"));
	ck_assert_double_gt(get_number(REPORT("--cpu", "1", "kernel"), "samples"), 20);
}

static const char *const sandboxes[] = {
	"User=nobody\nRemoveIPC=yes\nPrivateTmp=yes\nProtectSystem=strict",
	"DynamicUser=yes\nPrivateUsers=yes\nPrivateIPC=yes\nProtectProc=invisible",
};

TEST_EACH(a_restart_keeps_the_earlier_profile, sandboxes)
{
	const char *name = format_string("sandbox%d", _i);

	write_unit(name, sandboxes[_i]);
	AUTOSTART("enable", name);
	run_round(start_unit(name), 2);
	SYSTEMCTL("restart", name);
	wait_for_round(get_main_pid(name), 1);
	SYSTEMCTL("stop", name);
	assert_saved(name, "1", 2 * CALLS_PER_ROUND);
	assert_saved(name, "2", CALLS_PER_ROUND);
	assert_saved(name, "latest", CALLS_PER_ROUND);
}

TEST(each_crash_is_saved)
{
	write_unit("crashing", "DynamicUser=yes\nRestart=always");
	AUTOSTART("enable", "crashing");

	const pid_t first = start_unit("crashing");

	run_round(first, 2);
	kill(first, SIGSEGV);
	assert_saved("crashing", "1", 2 * CALLS_PER_ROUND);
	WAIT_UNTIL(get_main_pid("crashing") != 0);

	const pid_t second = get_main_pid("crashing");

	wait_for_round(second, 1);
	kill(second, SIGKILL);
	assert_saved("crashing", "2", CALLS_PER_ROUND);
	SYSTEMCTL("stop", "crashing");
}

TEST(children_and_wrappers_make_one_profile)
{
	write_unit("family", "User=nobody\nExecStartPre=/bin/true\nExecStart=\n"
			     "ExecStart=/bin/sh -c 'exec " SERVICE " 3'");
	AUTOSTART("enable", "family");
	start_unit("family");
	SYSTEMCTL("stop", "family");
	assert_saved("family", "1", 4 * CALLS_PER_ROUND);
	ck_assert(!file_exists(STATE_DIRECTORY "/family.service/2"));
}

TEST(short_runs_are_saved_and_rotated)
{
	struct stat directory;

	write_unit("brief", "Type=oneshot\nDynamicUser=yes\nExecStart=\nExecStart=/bin/true");
	AUTOSTART("enable", "--keep", "2", "brief");
	for (int run = 1; run <= 3; run++) {
		SYSTEMCTL("start", "brief");
		WAIT_UNTIL(file_exists(
			format_string(STATE_DIRECTORY "/brief.service/%d/gmon.kprof", run)));
	}
	WAIT_UNTIL(!file_exists(STATE_DIRECTORY "/brief.service/1"));
	ck_assert(file_exists(STATE_DIRECTORY "/brief.service/2/gmon.kprof"));
	ck_assert_int_eq(stat(STATE_DIRECTORY "/brief.service", &directory), 0);
	ck_assert_uint_eq(directory.st_mode & 0777, 0700);
}

TEST(unit_ld_preload_is_preserved)
{
	write_unit("preloading",
		   "Environment=LD_PRELOAD=libz.so.1\nEnvironmentFile=-/etc/preloading");
	AUTOSTART("enable", "preloading");
	ASSERT_CONTAINS(read_proc_file(start_unit("preloading"), "maps"), "libz.so");
	SYSTEMCTL("stop", "preloading");

	write_text("/etc/preloading", "LD_PRELOAD='libzstd.so.1'\n");

	const char *maps = read_proc_file(start_unit("preloading"), "maps");

	ASSERT_CONTAINS(maps, "libzstd.so");
	ASSERT_CONTAINS(maps, "libkernelprof.so");
	ASSERT_NOT_CONTAINS(maps, "libz.so");
	SYSTEMCTL("stop", "preloading");
}

TEST(autostart_can_start_off_and_be_disabled)
{
	write_unit("idle", "");
	AUTOSTART("enable", "--start", "off", "idle");

	const pid_t pid = start_unit("idle");

	OK(KGMONCTL("on", format_string("%d", pid)));
	run_round(pid, 2);
	AUTOSTART("disable", "idle");
	SYSTEMCTL("stop", "idle");
	assert_saved("idle", "1", CALLS_PER_ROUND);
	ASSERT_NOT_CONTAINS(read_proc_file(start_unit("idle"), "maps"), "libkernelprof");
	SYSTEMCTL("stop", "idle");
}

TEST(special_characters_in_names_and_paths_work)
{
	const char *tree = "/root/it's 100% \"$odd\"";
	const char *instance = "odd@a\\x2db";

	write_unit("odd@", "DynamicUser=yes\nProtectHome=yes");
	ck_assert_int_eq(mkdir(tree, 0700), 0);
	OK(RUN("cp", "-a", build_path("bin"), build_path("lib"), tree));
	OK(RUN(format_string("%s/bin/kgmonctl", tree), "autostart", "enable", "-o",
	       format_string("%s/saved", tree), "odd@"));
	start_unit(instance);
	SYSTEMCTL("stop", instance);

	const char *saved = format_string("%s/saved/%s.service/1/gmon.kprof", tree, instance);

	WAIT_UNTIL(file_exists(saved));
	ck_assert_int_eq(get_calls(REPORT(saved), "work"), CALLS_PER_ROUND);
}

static void wait_for_keeper_to_stop(const char *name)
{
	WAIT_UNTIL(get_main_pid(format_string("kernelprof-keep-%s", name)) == 0);
}

TEST(segment_of_another_user_is_ignored)
{
	struct stat status;

	write_unit("planted", "DynamicUser=yes");
	AUTOSTART("enable", "planted");

	const pid_t pid = start_unit("planted");
	const char *segment = glob_files(format_string("/dev/shm/kernelprof.%d.*", pid))[0];
	struct process *other_user_process =
		START("setpriv", "--reuid=1", "--regid=1", "--clear-groups", "env",
		      "LD_PRELOAD=/usr/local/lib/libkernelprof.so",
		      format_string("KERNELPROF_RUN=%s", strrchr(segment, '.') + 1), SERVICE);

	wait_for_round(get_pid(other_user_process), 1);
	finish_with_signal(other_user_process, SIGKILL);
	ck_assert_int_eq(stat("/run/kernelprof/planted.service", &status), 0);
	SYSTEMCTL("stop", "planted");
	assert_saved("planted", "1", CALLS_PER_ROUND);
	ck_assert_uint_eq(status.st_mode & 0777, 0600);
}

TEST(a_process_that_outlives_the_unit_completes_its_profile)
{
	write_unit("surviving", "User=nobody\nKillMode=none");
	AUTOSTART("enable", "surviving");

	const pid_t old_pid = start_unit("surviving");

	SYSTEMCTL("stop", "surviving");
	assert_saved("surviving", "1", CALLS_PER_ROUND);
	wait_for_keeper_to_stop("surviving");

	const pid_t new_pid = start_unit("surviving");

	kill(new_pid, SIGKILL);
	assert_saved("surviving", "2", CALLS_PER_ROUND);
	run_round(old_pid, 2);
	kill(old_pid, SIGKILL);
	WAIT_UNTIL(count_files(format_string("/dev/shm/kernelprof.%d.*", old_pid)) == 0);
	assert_saved("surviving", "1", 2 * CALLS_PER_ROUND);
	assert_saved("surviving", "latest", CALLS_PER_ROUND);
}

/* At the end of shutdown systemd sends SIGTERM to the processes of such a unit and its keeper. */
TEST(a_unit_that_is_never_stopped_gets_numbered_profiles)
{
	write_unit("unstopped", "[Unit]\nDefaultDependencies=no");
	AUTOSTART("enable", "unstopped");
	for (int boot = 1; boot <= 2; boot++) {
		const pid_t pid = start_unit("unstopped");

		kill(get_main_pid("kernelprof-keep-unstopped"), SIGTERM);
		wait_for_keeper_to_stop("unstopped");
		kill(pid, SIGTERM);
		WAIT_UNTIL(get_main_pid("unstopped") == 0);
		assert_saved("unstopped", format_string("%d", boot), CALLS_PER_ROUND);
	}
}

TEST(the_managers_default_preload_is_kept)
{
	write_unit("defaulted", "");
	AUTOSTART("enable", "defaulted");
	SYSTEMCTL("set-environment", "LD_PRELOAD=libz.so.1");

	const char *maps = read_proc_file(start_unit("defaulted"), "maps");

	SYSTEMCTL("unset-environment", "LD_PRELOAD");
	SYSTEMCTL("stop", "defaulted");
	ASSERT_CONTAINS(maps, "libz.so");
	assert_saved("defaulted", "1", CALLS_PER_ROUND);
}

TEST(a_preload_that_exec_start_pre_writes_is_kept)
{
	write_unit("prepared",
		   "User=nobody\nEnvironmentFile=-/run/prepared\n"
		   "ExecStartPre=+/bin/sh -c 'echo LD_PRELOAD=libz.so.1 >/run/prepared'");
	AUTOSTART("enable", "prepared");
	ASSERT_CONTAINS(read_proc_file(start_unit("prepared"), "maps"), "libz.so");
	SYSTEMCTL("stop", "prepared");
	assert_saved("prepared", "1", CALLS_PER_ROUND);
}

TEST(a_unit_enabled_by_release_1_0_0_still_works)
{
	write_unit("legacy", "User=nobody\nExecStart=\nExecStart=" SERVICE " 2");
	OK(RUN("cp", "-r", source_path("tests/vm/release-1.0.0/."), "/etc/systemd/system"));
	SYSTEMCTL("daemon-reload");
	start_unit("legacy");
	SYSTEMCTL("stop", "legacy");
	assert_saved("legacy", "1", 3 * CALLS_PER_ROUND);
}

TEST(a_unit_whose_filter_denies_timers_runs_with_exact_calls)
{
	write_unit("timerless", "DynamicUser=yes\nSystemCallFilter=~@timer");
	ASSERT_CONTAINS(AUTOSTART("enable", "timerless").err, "add SystemCallFilter=@timer");
	run_round(start_unit("timerless"), 2);
	SYSTEMCTL("stop", "timerless");
	assert_saved("timerless", "1", 2 * CALLS_PER_ROUND);
}
