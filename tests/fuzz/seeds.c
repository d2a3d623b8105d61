/* Writes the seed corpus into the directories segment/, kprof/, gmon/ and seccomp/. */
#include <err.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>

#include "gmon/format/gmon_out.h"
#include "gmon/format/kprof.h"
#include "lib/base/atomic_file.h"
#include "tests/support/synthetic_segment.h"

static const char *error_message;

static const char *get_seed_path(const char *directory, uint32_t seed)
{
	static char path[32];

	snprintf(path, sizeof path, "%s/seed-%u", directory, seed);
	return path;
}

static void exit_on_error(int result)
{
	if (result < 0)
		errx(1, "%s", error_message);
}

static void write_seccomp_seed(void)
{
	static const struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		BPF_STMT(BPF_ST, 1),
		BPF_STMT(BPF_LDX | BPF_MEM, 1),
		BPF_STMT(BPF_ALU | BPF_ADD | BPF_X, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 2, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	exit_on_error(kp_write_file(get_seed_path("seccomp", 1), code, sizeof code, false,
				    &error_message));
}

/* The limit is small enough that the samples overflow into generations and recycle them. */
static void write_generation_seed(uint32_t seed)
{
	struct synthetic_segment *synthetic = synthetic_segment_create(seed, 36 << 10);
	const struct kp_segment *segment = synthetic->view.segment;

	for (uint32_t tid = 100; tid < 150; tid++)
		synthetic->threads[0] = kp_add_thread(&synthetic->recorder, tid, "transient");
	synthetic_segment_record(synthetic, 150);
	exit_on_error(kp_reset(synthetic->view, &error_message));
	synthetic_segment_record(synthetic, 20);
	exit_on_error(kp_write_file(get_seed_path("segment", seed), segment, segment->used, false,
				    &error_message));
}

int main(void)
{
	write_generation_seed(5);
	write_seccomp_seed();
	for (uint32_t seed = 1; seed <= 4; seed++) {
		struct synthetic_segment *synthetic = synthetic_segment_create(seed, 1 << 20);
		struct kp_segment *segment = synthetic->view.segment;
		struct kp_profile profile;

		synthetic_segment_record(synthetic, 2 * seed);
		synthetic_segment_add_ring(synthetic);
		segment->cpu_observed_ns.value = 1000000;
		exit_on_error(kp_write_file(get_seed_path("segment", seed), segment, segment->used,
					    false, &error_message));
		kp_profile_init(&profile);
		exit_on_error(kp_snapshot(&profile, synthetic->view, 0, &error_message));
		if (seed % 2)
			synthetic_segment_add_names(&profile);
		exit_on_error(
			kp_kprof_write(&profile, get_seed_path("kprof", seed), &error_message));
		exit_on_error(kp_gmon_write(&profile,
					    &(struct kp_gmon_options){ KP_NONE, seed % 2, nullptr },
					    get_seed_path("gmon", seed), &error_message));
		kp_profile_release(&profile);
	}
	return 0;
}
