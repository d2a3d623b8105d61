/*
 * Two controllers dump, reset and read a process that continually creates threads and children. In
 * the first half of SOAK_SECONDS some commands are killed at random; in the second, none is.
 */
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "tests/support/harness.h"
#include "tests/support/scenario.h"

#define CONTROLLER_COUNT 2
#define MAX_COMMAND_SECONDS 20
#define MAX_SEGMENT_BYTES (16 << 20)

/* Shared with the controllers. */
struct soak {
	const char *pid;
	double deadline;
	bool kill_commands;
	atomic_long windows, killed, calls;
};

/* Returns the call count of `function` in the profile `file`, and deletes the file. */
static int64_t consume_profile(const char *file, const char *function)
{
	json_t *report = REPORT(file);
	const int64_t calls = get_calls(report, function);

	ck_assert_double_eq(get_number(report, "lost.calls"), 0);
	json_decref(report);
	ck_assert_int_eq(unlink(file), 0);
	return calls;
}

static void run_control_command(struct soak *soak, const char *const *arguments, unsigned *seed)
{
	struct process *command = start_command(
		(struct command){ .argv = join_lists(LIST(kgmonctl_path()), arguments) });

	if (soak->kill_commands && rand_r(seed) % 3 == 0) {
		usleep((unsigned)rand_r(seed) % 5000);
		kill(get_pid(command), SIGKILL);
	}

	const struct result result = finish_process(command);

	ck_assert_double_lt(result.wall_seconds, scale_timeout(MAX_COMMAND_SECONDS));
	if (soak->kill_commands && result.signal == SIGKILL)
		soak->killed++;
	else
		OK(result);
}

static void run_controller(struct soak *soak, unsigned seed)
{
	const char *window = format_string("./window%u.kprof", seed);

	while (read_monotonic_seconds() < soak->deadline) {
		run_control_command(
			soak, LIST("dump", "--reset", "--format", "kprof", "-o", window, soak->pid),
			&seed);
		if (file_exists(window)) {
			soak->calls += consume_profile(window, "in_parent");
			soak->windows++;
		}
		run_control_command(soak, LIST(rand_r(&seed) % 2 ? "stats" : "report", soak->pid),
				    &seed);
		usleep(10000);
	}
}

static int64_t consume_child_profiles(void)
{
	const char *const *files = (const char *const *)glob_files("gmon.kprof.*[0-9]");

	if (!files[0])
		return 0;
	OK(run_command((struct command){
		.argv = join_lists(LIST(kgmonctl_path(), "merge", "-o", "children.kprof"),
				   files) }));
	for (; *files; files++) {
		unlink(*files);
		unlink(format_string("gmon.out%s", strrchr(*files, '.')));
	}
	return consume_profile("./children.kprof", "in_child");
}

static size_t get_segment_bytes(const char *pid)
{
	const char *file =
		glob_files(format_string("%s/kernelprof.%s.*", segment_directory(), pid))[0];

	return read_segment_header(file)->used;
}

static void run_soak(double seconds, bool kill_commands)
{
	struct soak *soak = mmap(nullptr, sizeof *soak, PROT_READ | PROT_WRITE,
				 MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	struct process *tracee =
		START_PROFILED(INJECT_PRELOAD, build_program("churn.c", DEFAULT_BUILD));
	pid_t controllers[CONTROLLER_COUNT];
	int64_t child_calls = 0;
	size_t bytes = 0;

	ck_assert(soak != MAP_FAILED && strcmp(read_line(tracee), "ready") == 0);
	*soak = (struct soak){ .pid = format_pid(tracee),
			       .deadline = read_monotonic_seconds() + seconds,
			       .kill_commands = kill_commands };
	for (unsigned i = 0; i < CONTROLLER_COUNT; i++) {
		if ((controllers[i] = check_fork()) == 0) {
			run_controller(soak, i);
			_exit(0);
		}
	}
	for (; read_monotonic_seconds() < soak->deadline; sleep(1)) {
		child_calls += consume_child_profiles();
		bytes = get_segment_bytes(soak->pid);
		ck_assert_uint_lt(bytes, MAX_SEGMENT_BYTES);
		ck_assert_uint_le(count_segments(), 3);
	}
	for (unsigned i = 0; i < CONTROLLER_COUNT; i++) {
		int status;

		ck_assert(waitpid(controllers[i], &status, 0) > 0 && status == 0);
	}

	char *output = OK(finish_process(tracee)).out;
	const int64_t expected_calls = strtol(output, &output, 10);
	const int64_t window_calls = soak->calls + consume_profile("./gmon.kprof", "in_parent");

	printf("%ld windows, %ld commands killed, segment of %zu KB: %ld calls made, %ld in the windows\n",
	       (long)soak->windows, (long)soak->killed, bytes >> 10, (long)expected_calls,
	       (long)window_calls);
	/* A dump killed between the write and the reset duplicates a window, but loses none. */
	ck_assert(kill_commands ? window_calls >= expected_calls : window_calls == expected_calls);
	ck_assert_int_eq(child_calls + consume_child_profiles(), strtol(output, nullptr, 10));
	ck_assert_uint_eq(count_segments(), 0);
}

static double get_phase_seconds(void)
{
	return strtod(getenv_or("SOAK_SECONDS", "300"), nullptr) / 2;
}

SLOW_TEST(killed_controllers_cause_no_loss_or_hang, get_phase_seconds() + 60)
{
	run_soak(get_phase_seconds(), true);
}

SLOW_TEST(windows_sum_exactly, get_phase_seconds() + 60)
{
	run_soak(get_phase_seconds(), false);
}
