/* The example kernel of docs/examples/bare-metal, controlled through its RAM. Runs on the host. */
#include "tests/support/test.h"

#define KGMON(...) OK(RUN(build_path("bin/kgmon"), "-M", "ram.img", __VA_ARGS__))

/* Returns after the kernel's first round has completed. */
static struct process *boot_kernel(void)
{
	const char *example = source_path("docs/examples/bare-metal");
	const char *out = format_string("OUT=%s", scratch_directory());

	require_tool("qemu-system-aarch64");
	require_tool("clang-22");
	require_tool("aarch64-linux-gnu-gcc");

	struct process *machine = start_command((struct command){
		.argv = LIST("make", "-s", "-C", example, out, "WERROR=-Werror", "run"),
		.env = LIST("MAKEFLAGS"),
	});

	ASSERT_CONTAINS(read_line(machine), "round done");
	return machine;
}

static void run_round(struct process *machine)
{
	ASSERT_CONTAINS(send_request(machine, ""), "round done");
}

static void assert_rounds(int64_t rounds)
{
	const json_t *profile = read_gprof("example-kernel", "gmon.out");

	ck_assert_int_eq(get_arc_calls(profile, "kernel_main", "handle_packet"), 1000 * rounds);
	ck_assert_int_eq(get_arc_calls(profile, "handle_packet", "checksum"), 1000 * rounds);
	ck_assert_int_eq(get_calls(profile, "route"), 3000 * rounds);
	ck_assert_int_eq(get_calls(profile, "log_drop"), 100 * rounds);
}

TEST(profiling_starts_at_boot)
{
	boot_kernel();
	ASSERT_CONTAINS(KGMON("-p").out, "kernel profiling is running.");
	assert_rounds(1);

	const json_t *profile = read_gprof("example-kernel", "gmon.out");
	const json_t *top = json_array_get(json_object_get(profile, "functions"), 0);

	ck_assert_int_eq(get_calls(profile, "kernel_main"), 1);
	ck_assert_str_eq(json_string_value(json_object_get(top, "name")), "checksum");
	ck_assert_double_gt(get_self_seconds(profile, "checksum"),
			    0.8 * get_number(profile, "seconds"));
}

TEST(windows_have_exact_call_counts)
{
	struct process *machine = boot_kernel();

	ASSERT_CONTAINS(KGMON("-h").out, "kernel profiling is off.");
	run_round(machine);
	KGMON("-p");
	assert_rounds(1);

	ASSERT_CONTAINS(KGMON("-r", "-b").out, "kernel profiling is running.");
	run_round(machine);
	run_round(machine);
	KGMON("-p", "-r");
	assert_rounds(2);

	run_round(machine);
	KGMON("-p");
	assert_rounds(1);
}

TEST(profile_is_readable_after_power_off)
{
	struct process *machine = boot_kernel();

	send_line(machine, "q");
	OK(finish_process(machine));
	KGMON("-p");
	assert_rounds(1);
}
