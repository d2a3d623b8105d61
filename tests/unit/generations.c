/* Samples that overflow the permanent tables: conservation, windows, concurrency and corruption. */
#include <pthread.h>

#include "gmon/snapshot/records.h"
#include "tests/support/synthetic_segment.h"
#include "tests/support/test.h"

constexpr uint32_t LIMIT_BYTES = 1 << 20;
constexpr uint64_t PERIOD_NS = 1000000;
constexpr unsigned CPU_COUNT = 256;
/* Over ten times the capacity of every table at LIMIT_BYTES. */
constexpr unsigned OVERFLOW_SAMPLES = 25000;
constexpr unsigned WINDOW_SAMPLES = 150;

static const char *error_message = "";

/* Most samples have a new stack and a new thread, and half of them a new bin. */
static void record_samples(struct synthetic_segment *synthetic, struct kp_recorder *recorder,
			   uint32_t seed, unsigned count)
{
	struct synthetic_segment generator = { .random = seed };

	for (unsigned i = 0; i < count; i++) {
		const bool is_hot = synthetic_segment_random(&generator, 2);
		kp_location stack[4];

		for (size_t depth = 0; depth < KP_COUNT_OF(stack); depth++)
			stack[depth] = kp_location_of(
				synthetic->objects[0],
				synthetic_segment_random(&generator,
							 is_hot && depth == 0 ? 4 : 4096));

		const struct kp_sample sample = {
			.stack = stack,
			.depth = KP_COUNT_OF(stack),
			.stack_is_whole = true,
			.cpu = (uint16_t)synthetic_segment_random(&generator,
								  is_hot ? 1 : CPU_COUNT),
			.metric = synthetic->metrics[0],
			.thread = kp_add_thread(recorder, 1000 + i, "request-handler"),
			.amount = PERIOD_NS,
			.samples = 1,
		};

		/* As a sampler does, so that the time of a lost sample is unsampled. */
		recorder->segment->cpu_observed_ns.value +=
			kp_record_sample(recorder, &sample) ? 0 : PERIOD_NS;
	}
}

static void record(struct synthetic_segment *synthetic, uint32_t seed, unsigned count)
{
	record_samples(synthetic, &synthetic->recorder, seed, count);
}

struct window {
	uint64_t digest;
	uint64_t bin_ns;
	uint64_t stack_ns;
	uint64_t samples;
	uint64_t lost_samples;
	uint64_t lost_stacks;
};

/* Without a `baseline`, reads the window since the last reset, and resets. */
static struct window read_window(struct synthetic_segment *synthetic, struct kp_baseline *baseline)
{
	struct kp_profile profile;
	struct window window = { 0 };

	kp_profile_init(&profile);
	ck_assert_msg(kp_snapshot_since(&profile, synthetic->view,
					baseline ? 0 : KP_SNAPSHOT_PREPARE_RESET, baseline,
					&error_message) == 0,
		      "%s", error_message);
	if (!baseline)
		kp_reset_commit(synthetic->view.segment);
	for (kp_id id = 0; id < profile.bins.count; id++) {
		window.bin_ns += profile.bins.at[id].weight.value;
		window.samples += profile.bins.at[id].weight.samples;
	}
	for (kp_id id = 0; id < profile.stacks.count; id++)
		window.stack_ns += profile.stacks.at[id].weight.value;
	window.lost_samples = kp_profile_get_statistic(&profile, KP_STAT_LOST_SAMPLES);
	window.lost_stacks = kp_profile_get_statistic(&profile, KP_STAT_LOST_STACKS);
	for (kp_id id = 0; id < profile.cpus.count; id++)
		profile.cpus.at[id].statistics[KP_STAT_HASH_PROBES] = 0;
	window.digest = compute_profile_digest(&profile);
	kp_profile_release(&profile);
	return window;
}

static void assert_conserved(struct window window, uint64_t sample_count)
{
	ck_assert_uint_eq(window.samples + window.lost_samples, sample_count);
	ck_assert_uint_eq(window.bin_ns, sample_count * PERIOD_NS);
	ck_assert_uint_eq(window.stack_ns, window.bin_ns);
}

TEST(window_after_overflow_equals_that_of_a_fresh_segment)
{
	struct synthetic_segment *aged = synthetic_segment_create(1, LIMIT_BYTES);
	struct kp_baseline baseline = { 0 };

	record(aged, 1, OVERFLOW_SAMPLES);

	const struct window overflow = read_window(aged, &baseline);

	assert_conserved(overflow, OVERFLOW_SAMPLES);
	ck_assert(overflow.lost_samples > 0 && overflow.lost_stacks > 0);
	ck_assert_uint_eq(read_window(aged, nullptr).digest, overflow.digest);
	for (uint32_t seed = 2; seed < 30; seed++) {
		struct synthetic_segment *fresh = synthetic_segment_create(1, LIMIT_BYTES);

		record(fresh, seed, WINDOW_SAMPLES);
		record(aged, seed, WINDOW_SAMPLES);

		const struct window expected = read_window(fresh, nullptr);

		ck_assert_uint_eq(expected.lost_samples + expected.lost_stacks, 0);
		ck_assert_uint_eq(read_window(aged, &baseline).digest, expected.digest);
		ck_assert_uint_eq(read_window(aged, nullptr).digest, expected.digest);
	}
}

TEST(totals_are_conserved_across_evictions_and_uncommitted_resets)
{
	for (uint32_t seed = 1; seed <= 4; seed++) {
		struct synthetic_segment *synthetic =
			synthetic_segment_create(seed, LIMIT_BYTES >> seed);
		struct kp_baseline baseline = { 0 };
		uint64_t since_reset = 0, since_baseline = 0;

		for (uint32_t round = 0; round < 60; round++) {
			const unsigned count =
				(unsigned)synthetic_segment_random(synthetic, round % 2 ? 20 : 900);
			const uint64_t action = synthetic_segment_random(synthetic, 3);
			struct kp_profile discarded;

			record(synthetic, round, count);
			since_reset += count;
			since_baseline += count;
			if (action == 0) {
				assert_conserved(read_window(synthetic, nullptr), since_reset);
				since_reset = 0;
			} else if (action == 1) {
				assert_conserved(read_window(synthetic, &baseline), since_baseline);
				since_baseline = 0;
			} else {
				kp_profile_init(&discarded);
				ck_assert_int_eq(kp_snapshot(&discarded, synthetic->view,
							     KP_SNAPSHOT_PREPARE_RESET,
							     &error_message),
						 0);
				kp_profile_release(&discarded);
			}
		}
	}
}

static size_t private_bytes;

static void *allocate_counted(void *, size_t size)
{
	private_bytes += size;
	return calloc(1, size);
}

TEST(segment_and_private_memory_stay_within_the_limit)
{
	struct synthetic_segment *synthetic = synthetic_segment_create(1, LIMIT_BYTES);
	struct kernelprof_stats stats;

	synthetic->recorder.port.allocate = allocate_counted;
	record(synthetic, 1, OVERFLOW_SAMPLES);
	synthetic_segment_record(synthetic, 1000);
	ck_assert_int_eq(kp_summarize_window(synthetic->view, &stats, &error_message), 0);
	ck_assert_uint_eq(stats.calls, synthetic->calls);
	ck_assert_uint_eq(stats.lost_calls, 0);
	ck_assert_uint_le(synthetic->view.segment->used + private_bytes, LIMIT_BYTES * 3 / 4);
}

static void *run_writer(void *synthetic)
{
	static _Atomic uint32_t seed;

	record(synthetic, ++seed, OVERFLOW_SAMPLES);
	return nullptr;
}

TEST_EACH(windows_sum_exactly_with_concurrent_writers, ((const bool[]){ false, true }))
{
	struct synthetic_segment *synthetic = synthetic_segment_create(1, LIMIT_BYTES);
	struct kp_baseline baseline = { 0 };
	uint64_t sample_count = 0, time_ns = 0;
	pthread_t writers[4];
	size_t joined_count = 0;

	for (size_t i = 0; i < KP_COUNT_OF(writers); i++)
		ck_assert_int_eq(pthread_create(&writers[i], nullptr, run_writer, synthetic), 0);
	while (joined_count < KP_COUNT_OF(writers)) {
		joined_count += pthread_tryjoin_np(writers[joined_count], nullptr) == 0;

		const struct window window = read_window(synthetic, _i ? &baseline : nullptr);

		sample_count += window.samples + window.lost_samples;
		time_ns += window.bin_ns;
	}
	ck_assert_uint_eq(sample_count, KP_COUNT_OF(writers) * OVERFLOW_SAMPLES);
	ck_assert_uint_eq(time_ns, sample_count * PERIOD_NS);
}

TEST(two_recorders_share_one_ring)
{
	struct synthetic_segment *synthetic = synthetic_segment_create(1, LIMIT_BYTES);
	struct kp_recorder second;
	struct kp_record_iterator iterator = { 0 };
	unsigned generation_count = 0;

	ck_assert(kp_recorder_resume(&second, &synthetic->recorder.port, LIMIT_BYTES));
	for (uint32_t round = 0; round < 12; round++) {
		record_samples(synthetic, round % 2 ? &second : &synthetic->recorder, round, 2000);
		assert_conserved(read_window(synthetic, nullptr), 2000);
		record_samples(synthetic, round % 2 ? &synthetic->recorder : &second, 100 + round,
			       WINDOW_SAMPLES);

		const struct window window = read_window(synthetic, nullptr);

		ck_assert_uint_eq(window.lost_samples + window.lost_stacks, 0);
	}
	while (kp_next_record(kp_get_used_view(synthetic->view), &iterator))
		generation_count += iterator.kind == KP_RECORD_GENERATION;
	ck_assert_uint_eq(generation_count, 4);
}

TEST(recorder_and_reader_survive_a_corrupt_segment)
{
	for (uint32_t seed = 1; seed <= 40; seed++) {
		struct synthetic_segment *synthetic =
			synthetic_segment_create(seed, LIMIT_BYTES / 16);
		uint32_t *words = (uint32_t *)synthetic->view.segment;
		struct kp_profile profile;

		record(synthetic, seed, 100);
		for (uint32_t round = 0; round < 20; round++) {
			for (int i = 0; i < 50; i++)
				words[synthetic_segment_random(synthetic, synthetic->view.size /
										  sizeof *words)] =
					(uint32_t)synthetic_segment_random(
						synthetic, i % 2 ? 256 : 1ULL << 32);
			record(synthetic, round, 50);
			kp_profile_init(&profile);
			kp_snapshot(&profile, synthetic->view, 0, &error_message);
			kp_profile_release(&profile);
		}
	}
}
