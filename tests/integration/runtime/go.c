/* The runtime and kgmonctl recognize Go's runtime in every link mode, without a build ID. */
#include <elf.h>
#include <fcntl.h>

#include "tests/support/scenario.h"

static void build_go(const char *source, const char *output, const char *flags)
{
	require_tool("go");
	OK(SHELL(format_string(
		"GOCACHE='%s' GOPATH=$PWD/go CGO_ENABLED=1 CC=gcc-12 go build %s -o %s '%s'",
		build_path("tests/cache/go"), flags, output, source_path(source))));
}

static void remove_section_table(const char *path)
{
	const int fd = open(path, O_RDWR);
	Elf64_Ehdr header;

	ck_assert_int_eq(pread(fd, &header, sizeof header, 0), sizeof header);
	header.e_shoff = header.e_shnum = header.e_shstrndx = 0;
	ck_assert_int_eq(pwrite(fd, &header, sizeof header, 0), sizeof header);
	close(fd);
}

static const char *const link_modes[] = {
	"-ldflags='-buildid= -s -w -linkmode=internal'",
	"-ldflags='-buildid= -s -w -linkmode=external'",
	"-buildmode=pie -ldflags='-buildid= -s -w'",
};

DEFINE_TEST(stripped_program_requires_the_collector, KP_COUNT_OF(link_modes), 300)
{
	build_go("tests/programs/preempted.go", "app", link_modes[_i]);
	remove_section_table("app");
	ck_assert_str_eq(OK(RUN_PROFILED(INJECT_PRELOAD, "./app")).out, "done\n");
	ck_assert_uint_eq(count_segments() + count_files("gmon.*"), 0);

	const struct result result = run_command(add_profiler(
		INJECT_RUN, (struct command){ .argv = LIST("./app"), .prepare = deny_perf }));

	ASSERT_CONTAINS(result.err, "is a Go program");
}

SLOW_TEST(library_keeps_its_signal_handlers_on_the_alternate_stack, 300)
{
	const char *host = build_scenario_program("loading.c", DEFAULT_BUILD);

	build_go("tests/programs/scenarios/go_plugin.go", "libgo.so",
		 "-buildmode=c-shared -ldflags='-buildid= -s -w'");

	const struct result result = OK(
		RUN_PROFILED(INJECT_RUN, host, "calls_a_plugin_then_runs_workload", "./libgo.so"));

	ck_assert_int_eq(get_calls(collect_reports(), "step"),
			 (int64_t)sum_expectations(result.out, "calls step"));
}
