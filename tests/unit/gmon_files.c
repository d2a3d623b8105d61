/* The .kprof format, and how files are written and named. */
#include <errno.h>
#include <fcntl.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "gmon/format/kprof.h"
#include "gmon/format/kprof_format.h"
#include "gmon/format/load.h"
#include "gmon/format/output_path.h"
#include "gmon/model/combine.h"
#include "lib/base/atomic_file.h"
#include "tests/support/synthetic_segment.h"
#include "tests/support/test.h"

static const char *error_message = "";
static struct kp_profile loaded;

static struct kp_profile create_full_profile(uint32_t seed, unsigned steps)
{
	struct synthetic_segment *synthetic = synthetic_segment_create(seed, 4 << 20);
	struct kp_profile profile;

	synthetic_segment_record(synthetic, steps);
	synthetic_segment_add_ring(synthetic);
	kp_profile_init(&profile);
	ck_assert_int_eq(kp_snapshot(&profile, synthetic->view, 0, &error_message), 0);
	synthetic_segment_add_names(&profile);
	return profile;
}

static struct kp_buffer encode_profile(const struct kp_profile *profile)
{
	struct kp_buffer file = { 0 };

	ck_assert_int_eq(kp_kprof_encode(profile, &file, &error_message), 0);
	return file;
}

static int load_profile(const char *path)
{
	kp_profile_release(&loaded);
	kp_profile_init(&loaded);
	return kp_profile_load(&loaded, path, nullptr, &error_message);
}

static int decode_profile(const void *bytes, size_t size)
{
	kp_profile_release(&loaded);
	kp_profile_init(&loaded);
	return kp_kprof_decode(&loaded, bytes, size, &error_message);
}

static unsigned get_file_mode(const char *path)
{
	struct stat status;

	ck_assert_int_eq(stat(path, &status), 0);
	return status.st_mode & 0777;
}

TEST(kprof_round_trip_is_byte_identical)
{
	for (uint32_t seed = 1; seed <= 20; seed++) {
		const struct kp_profile profile = create_full_profile(seed, seed * seed);
		const struct kp_buffer first = encode_profile(&profile);

		ck_assert_int_eq(kp_kprof_write(&profile, "a.kprof", &error_message), 0);
		ck_assert_int_eq(load_profile("a.kprof"), 0);
		ck_assert_uint_eq(compute_profile_digest(&loaded),
				  compute_profile_digest(&profile));

		const struct kp_buffer second = encode_profile(&loaded);

		ck_assert_uint_eq(second.size, first.size);
		ck_assert_mem_eq(second.bytes, first.bytes, first.size);
	}
}

/* Never regenerate the fixture: it represents the files that release 1.0 wrote. */
TEST(version_1_file_loads_completely)
{
	uint64_t calls = 0;

	ck_assert_int_eq(load_profile(source_path("tests/fixtures/version-1.kprof")), 0);
	for (kp_id id = 0; id < loaded.arcs.count; id++)
		calls += loaded.arcs.at[id].calls;
	ck_assert_uint_eq(calls, 44535603365);
	ck_assert_uint_eq(kp_profile_get_total(&loaded, kp_profile_get_main_metric(&loaded)).value,
			  73041652);
	ck_assert_str_eq(loaded.objects.at[kp_profile_get_main_object(&loaded)].path,
			 "/opt/an app");
	ck_assert_str_eq(loaded.processes.at[0].host, "node");
	ck_assert_int_eq(loaded.processes.at[0].rank, 3);
	ck_assert_uint_eq(loaded.processes.at[0].crashed_tid, 4242);
	ck_assert_uint_eq(loaded.processes.at[0].window_end_ns, 3 * KP_NS_PER_SECOND);
	ck_assert_uint_eq(loaded.functions.count, 9);
	ck_assert_str_eq(loaded.lines.at[1].function, "helper");
	ck_assert_uint_eq(loaded.stacks.count, 40);
	ck_assert_uint_eq(kp_profile_get_statistic(&loaded, KP_STAT_USER_SAMPLES) +
				  kp_profile_get_statistic(&loaded, KP_STAT_SYSTEM_SAMPLES),
			  40);
	ck_assert_uint_eq(loaded.trace.count, SYNTHETIC_SEGMENT_RING_ENTRIES);
	ck_assert_uint_eq(loaded.trace.at[3].arguments[1], UINT64_MAX);

	/* Its objects must still be recognised as those of a new profile. */
	const struct kp_profile current = create_full_profile(1, 10);

	ck_assert_int_eq(kp_profile_add(&loaded, &current), 0);
	ck_assert_uint_eq(loaded.objects.count, KP_PSEUDO_OBJECTS + SYNTHETIC_SEGMENT_OBJECTS);
}

TEST(truncation_and_bit_flips_are_rejected)
{
	const struct kp_profile profile = create_full_profile(1, 10);
	const struct kp_buffer file = encode_profile(&profile);
	size_t accepted = 0;

	for (size_t offset = 0; offset < file.size; offset++) {
		accepted += decode_profile(file.bytes, offset) == 0;
		file.bytes[offset] ^= (uint8_t)(1U << offset % 8);
		accepted += decode_profile(file.bytes, file.size) == 0;
		file.bytes[offset] ^= (uint8_t)(1U << offset % 8);
	}
	ck_assert_uint_eq(accepted, 0);
	ck_assert_int_eq(decode_profile(file.bytes, file.size), 0);
}

TEST(invalid_files_return_specific_errors)
{
	const struct kp_profile profile = create_full_profile(1, 10);
	const struct kp_buffer file = encode_profile(&profile);
	struct rusage usage;

	write_file("a", file.bytes, file.size - 1);
	ck_assert_int_eq(load_profile("a"), -EBADMSG);
	ASSERT_CONTAINS(error_message, "truncated");
	ck_assert_int_eq(truncate("a", 150 << 20), 0);
	ck_assert_int_eq(load_profile("a"), -EBADMSG);
	ck_assert_int_eq(truncate("a", 1LL << 36), 0);
	ck_assert_int_eq(load_profile("a"), -EFBIG);
	((struct kp_kprof_header *)file.bytes)->version++;
	write_file("a", file.bytes, file.size);
	ck_assert_int_eq(load_profile("a"), -EPROTO);
	write_text("a", "");
	ck_assert_int_eq(load_profile("a"), -ENOMSG);
	ck_assert_int_eq(load_profile("/dev/zero"), -ENOMSG);
	ck_assert_int_eq(load_profile("."), -EISDIR);
	ck_assert_int_eq(getrusage(RUSAGE_SELF, &usage), 0);
	ck_assert_int_lt(usage.ru_maxrss, 64 * 1024);
}

TEST(stack_above_max_depth_is_rejected)
{
	struct kp_profile profile;
	kp_id frame = KP_NONE;

	kp_profile_init(&profile);
	for (int depth = 1; depth <= KP_MAX_STACK_DEPTH + 1; depth++) {
		frame = kp_profile_add_frame(&profile, frame, KP_ID_UNKNOWN);

		const struct kp_buffer file = encode_profile(&profile);

		ck_assert_int_eq(decode_profile(file.bytes, file.size),
				 depth <= KP_MAX_STACK_DEPTH ? 0 : -EBADMSG);
	}
}

TEST(traces_and_kernel_addresses_get_mode_0600)
{
	struct kp_profile profile = create_full_profile(1, 10);

	umask(022);
	write_text("traced", "readable by all");
	ck_assert_int_eq(kp_kprof_write(&profile, "traced", &error_message), 0);
	ck_assert_uint_eq(get_file_mode("traced"), 0600);
	profile.trace.count = 0;
	ck_assert_int_eq(kp_kprof_write(&profile, "plain", &error_message), 0);
	ck_assert_uint_eq(get_file_mode("plain"), 0644);
	profile.objects.at[KP_PSEUDO_OBJECTS].identity.kind = KP_OBJECT_KERNEL;
	ck_assert_int_eq(kp_kprof_write(&profile, "kernel", &error_message), 0);
	ck_assert_uint_eq(get_file_mode("kernel"), 0600);
}

static void assert_only_old_file_is_left(void)
{
	ck_assert_str_eq(read_file("out/file", nullptr), "old");
	ck_assert_str_eq(OK(RUN("ls", "-A", "out")).out, "file\n");
}

static const char megabyte[1 << 20];

TEST(enospc_preserves_old_file)
{
	ck_assert_int_eq(mkdir("out", 0700), 0);
	if (unshare(CLONE_NEWNS) < 0 ||
	    mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) < 0 ||
	    mount("none", "out", "tmpfs", 0, "size=256k") < 0)
		skip("requires a mount namespace");
	write_text("out/file", "old");
	ck_assert_int_eq(
		kp_write_file("out/file", megabyte, sizeof megabyte, false, &error_message),
		-ENOSPC);
	assert_only_old_file_is_left();
}

TEST(efbig_and_epipe_raise_no_signal)
{
	struct rlimit limit;
	int pipe_fds[2];

	ck_assert_int_eq(mkdir("out", 0700), 0);
	write_text("out/file", "old");
	ck_assert_int_eq(getrlimit(RLIMIT_FSIZE, &limit), 0);
	limit.rlim_cur = sizeof megabyte / 2;
	ck_assert_int_eq(setrlimit(RLIMIT_FSIZE, &limit), 0);
	ck_assert_int_eq(
		kp_write_file("out/file", megabyte, sizeof megabyte, false, &error_message),
		-EFBIG);
	assert_only_old_file_is_left();
	signal(SIGPIPE, SIG_DFL);
	ck_assert_int_eq(pipe(pipe_fds), 0);
	close(pipe_fds[0]);
	ck_assert_int_eq(kp_write_file(format_string("/dev/fd/%d", pipe_fds[1]), "x", 1, false,
				       &error_message),
			 -EPIPE);
}

TEST(killed_writer_leaves_no_temporary_file)
{
	ck_assert_int_eq(mkdir("out", 0700), 0);
	if (open("out", O_TMPFILE | O_WRONLY, 0600) < 0)
		skip("this file system has no O_TMPFILE");
	write_text("out/file", "old");

	const pid_t child = fork();
	struct kp_output output;
	int status;

	if (child == 0) {
		if (kp_output_open(&output, "out/file", false) == 0 &&
		    write(output.fd, "new", 3) == 3)
			raise(SIGKILL);
		_exit(1);
	}
	ck_assert_int_eq(waitpid(child, &status, 0), child);
	ck_assert(WIFSIGNALED(status));
	assert_only_old_file_is_left();
}

TEST(symlink_is_replaced_and_fd_is_written_in_place)
{
	write_text("victim", "safe");
	ck_assert_int_eq(symlink("victim", "link"), 0);
	ck_assert_int_eq(kp_write_file("link", "new", 3, false, &error_message), 0);
	ck_assert_str_eq(read_file("link", nullptr), "new");
	ck_assert_int_eq(
		kp_write_file(format_string("/dev/fd/%d", open("victim", O_WRONLY | O_APPEND)), "!",
			      1, false, &error_message),
		0);
	ck_assert_str_eq(read_file("victim", nullptr), "safe!");
	ck_assert_int_eq(kp_write_file(".", "x", 1, false, &error_message), -EISDIR);
	ck_assert_int_eq(kp_write_file("missing/file", "x", 1, false, &error_message), -ENOENT);
}

TEST(write_succeeds_without_procfs)
{
	ck_assert_int_eq(mkdir("out", 0700), 0);
	write_text("out/file", "older");
	filter_system_call(SYS_linkat, SECCOMP_RET_ERRNO | ENOENT);
	ck_assert_int_eq(kp_write_file("out/file", "old", 3, false, &error_message), 0);
	assert_only_old_file_is_left();
}

TEST(fifo_without_reader_returns_epipe)
{
	ck_assert_int_eq(mkfifo("pipe", 0600), 0);
	ck_assert_int_eq(kp_write_file("pipe", "x", 1, false, &error_message), -EPIPE);

	struct process *reader = START("cat", "pipe");

	WAIT_UNTIL(kp_write_file("pipe", "new", 3, false, &error_message) == 0);
	ck_assert_str_eq(finish_process(reader).out, "new");
}

TEST(other_users_symlink_to_device_is_not_followed)
{
	require_root();
	ck_assert_int_eq(symlink("/dev/full", "link"), 0);
	ck_assert_int_eq(kp_write_file("link", "new", 3, false, &error_message), -ENOSPC);
	ck_assert_int_eq(lchown("link", UNPRIVILEGED_UID, UNPRIVILEGED_UID), 0);
	ck_assert_int_eq(kp_write_file("link", "new", 3, false, &error_message), 0);
	ck_assert_str_eq(read_file("link", nullptr), "new");
}

static const struct {
	struct kp_output_name name;
	const char *gmon;
	const char *kprof;
} names[] = {
	{ { nullptr, nullptr, 42, -1, false }, "gmon.out", "gmon.kprof" },
	{ { "/a b", nullptr, 42, -1, true }, "/a b/gmon.out.42", "/a b/gmon.kprof.42" },
	{ { "/", nullptr, 42, 0, false }, "/gmon.out.rank0", "/gmon.kprof.rank0" },
	{ { nullptr, nullptr, 42, 3, true }, "gmon.out.rank3.42", "gmon.kprof.rank3.42" },
	{ { "/a", "p", 42, -1, false }, "/a/p.42", "/a/p-kprof.42" },
	{ { "/a", "/b/p", 42, -1, true }, "/b/p.42", "/b/p-kprof.42" },
};

TEST_EACH(output_path_follows_naming_rules, names)
{
	char path[PATH_MAX];

	ck_assert(kp_format_output_path(path, &names[_i].name, KERNELPROF_GMON));
	ck_assert_str_eq(path, names[_i].gmon);
	ck_assert(kp_format_output_path(path, &names[_i].name, KERNELPROF_KPROF));
	ck_assert_str_eq(path, names[_i].kprof);
}
