/* Profiling the running kernel, under a load of system calls. */
#include <linux/perf_event.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "tests/support/collectors.h"

static void require_kernel_access(void)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					.size = sizeof attr,
					.config = PERF_COUNT_SW_CPU_CLOCK,
					.disabled = 1 };
	const int fd = (int)syscall(SYS_perf_event_open, &attr, -1, 0, -1, 0);

	if (fd < 0)
		skip("perf_event_open is denied for a whole CPU: %m");
	close(fd);
	if (RUN("grep", "-q", "^0*[1-9a-f][0-9a-f]* T _stext$", "/proc/kallsyms").status != 0)
		skip("/proc/kallsyms shows no addresses");
}

static void profile_kernel_during(const char *path, const char *request)
{
	require_root();
	require_kernel_access();
	OK(KGMONCTL("on", "kernel"));
	RUN(path, request);
	OK(KGMONCTL("off", "kernel"));
}

static double get_vfs_read_seconds(const json_t *report)
{
	return get_total_seconds(report, "vfs_read");
}

TEST(records_only_kernel_addresses_in_root_only_files)
{
	struct stat status;
	size_t i;
	const json_t *function;

	profile_kernel_during(build_worker(), "system=0.5");

	const json_t *report = REPORT("kernel");

	ck_assert(get_vfs_read_seconds(report) > 0.4);
	json_array_foreach(json_object_get(report, "functions"), i, function) ASSERT_NOT_CONTAINS(
		json_string_value(json_object_get(function, "object")), "worker");
	ck_assert_int_eq(stat(list_segment_files()[0], &status), 0);
	ck_assert_uint_eq(status.st_mode & 0777, 0600);
	OK(KGMONCTL("dump", "kernel"));
	ck_assert_int_eq(stat("gmon.out", &status), 0);
	ck_assert_uint_eq(status.st_mode & 0077, 0);
}

TEST(on_resumes_and_reset_clears)
{
	const char *path = build_worker();

	profile_kernel_during(path, "system=0.3");
	profile_kernel_during(path, "system=0.3");
	ck_assert(get_vfs_read_seconds(REPORT("kernel")) > 0.48);
	ck_assert_uint_eq(count_segments(), 1);
	OK(KGMONCTL("reset", "kernel"));
	ck_assert(get_number(REPORT("kernel"), "seconds") == 0);
}

TEST(gprof_shows_kernel_call_graph)
{
	profile_kernel_during(build_worker(), "system=0.3");

	const json_t *report = parse_gprof(OK(KGMONCTL("gprof", "kernel", "--", "-b")).out);

	ck_assert_int_gt(get_arc_calls(report, "ksys_read", "vfs_read"), 0);
}

TEST(unprivileged_error_suggests_sudo)
{
	use_unprivileged_user(true);
	ASSERT_CONTAINS(EXPECT_STATUS(KGMONCTL("on", "kernel"), 1).err, "sudo");
}
