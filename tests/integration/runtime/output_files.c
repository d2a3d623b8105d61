/* The modes of output files, and the order of the system calls that make them durable. */
#include <sys/stat.h>

#include "tests/support/scenario.h"

static const enum injection_mode injection_modes[] = { INJECT_PRELOAD, INJECT_RUN };

static const char *build_server(void)
{
	return build_scenario_program("server.c", BUILD(.injection_mode = INJECT_PRELOAD));
}

TEST_EACH(umask_0_leaves_output_writable_only_by_its_owner, injection_modes)
{
	const char *server = build_server();

	umask(0);
	setenv("KERNELPROF_OUTPUT", "a/b", 1);
	OK(RUN_PROFILED(injection_modes[_i], server));
	OK(KGMONCTL("dump", "--format", "folded", "-o", "a/folded", "a/b/gmon.kprof"));
	ck_assert_str_eq(
		OK(RUN("stat", "-c%a", "a", "a/b", "a/b/gmon.out", "a/b/gmon.kprof", "a/folded"))
			.out,
		"755\n755\n644\n644\n644\n");
}

/* Returns the successful calls that sync, link or rename, in order and separated by spaces. */
static const char *trace_file_calls(const char *command_line)
{
	const char *calls = "";

	require_tool("strace");
	OK(SHELL(format_string("strace -qq -z -y -e signal=none -o calls.log "
			       "-e trace=fsync,fdatasync,linkat,renameat,renameat2 %s",
			       command_line)));
	for (char *rest = read_file("calls.log", nullptr), *line; *(line = strsep(&rest, "\n"));) {
		const char *name = strstr(line, "RENAME_EXCHANGE") ? "exchange"
				   : line[0] == 'r'                ? "rename"
				   : line[0] == 'l'                ? "link"
				   : strstr(line, format_string("%s>", scratch_directory()))
					   ? "sync_directory"
					   : "sync_file";

		calls = format_string("%s%s ", calls, name);
	}
	return calls;
}

#define REPLACEMENT_CALLS "sync_file link rename sync_directory "

TEST_EACH(exit_syncs_only_when_it_replaces_a_file, injection_modes)
{
	const char *server = build_server();
	const char *command_line =
		injection_modes[_i] == INJECT_RUN
			? format_string("'%s' run -q '%s'", kgmonctl_path(), server)
			: format_string("-E LD_PRELOAD='%s' '%s'", runtime_path(), server);

	ck_assert_str_eq(trace_file_calls(command_line), "link link ");
	ck_assert_str_eq(trace_file_calls(command_line), REPLACEMENT_CALLS REPLACEMENT_CALLS);
}

TEST(dump_syncs_new_and_replaced_files)
{
	const char *command_line =
		format_string("'%s' dump -o copy.out gmon.kprof", kgmonctl_path());

	OK(RUN_PROFILED(INJECT_RUN, build_server()));
	ck_assert_str_eq(trace_file_calls(command_line), "sync_file link sync_directory ");
	ck_assert_str_eq(trace_file_calls(command_line), REPLACEMENT_CALLS);
}

TEST(a_failed_sync_keeps_the_old_file)
{
	OK(RUN_PROFILED(INJECT_RUN, build_server()));
	require_tool("strace");
	write_text("copy.out", "old");
	EXPECT_STATUS(RUN("strace", "-o", "/dev/null", "-e", "inject=fsync:error=EIO",
			  kgmonctl_path(), "dump", "-o", "copy.out", "gmon.kprof"),
		      1);
	ck_assert_str_eq(read_file("copy.out", nullptr), "old");
	ck_assert_uint_eq(count_files(".kernelprof-*"), 0);
}
