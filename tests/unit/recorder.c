/* The recorder and the segment's file, without signals. */
#include <fcntl.h>
#include <pthread.h>

#include "gmon/snapshot/snapshot.h"
#include "lib/shm/segment_file.h"
#include "tests/support/test.h"

#define WRITER_COUNT 4
#define ARC_COUNT 20000

static struct kp_segment_file file;
static struct kp_recorder recorder;
static kp_ref object, metric;

static void add_object_and_metric(void)
{
	const struct kp_object_identity identity = { .text_end = 1 << 30 };

	object = kp_add_object(&recorder, &identity, "/app");
	metric = kp_add_metric(&recorder, &(struct kp_event){ .kind = KP_EVENT_CPU });
	ck_assert(object && metric);
}

static void create_segment(uint32_t limit)
{
	struct kp_segment_name name = { .pid = 1 };

	ck_assert_int_eq(
		kp_segment_file_create(&file, &recorder, getenv("KERNELPROF_DIR"), &name, limit),
		0);
	add_object_and_metric();
	atomic_store(&recorder.segment->metric, metric);
	kp_recorder_publish(&recorder);
}

static struct kernelprof_stats read_stats(void)
{
	const uint32_t used = atomic_load(&recorder.segment->used);
	const struct kp_segment_view view = { recorder.port.reach(&file, used), used };
	struct kernelprof_stats stats;
	const char *error_message;

	ck_assert_int_eq(kp_summarize_window(view, &stats, &error_message), 0);
	return stats;
}

static void record_call_and_sample(uint64_t offset)
{
	const kp_location stack[] = { kp_location_of(object, offset),
				      kp_location_of(object, offset % 7) };

	kp_record_call(&recorder, stack[1], stack[0]);
	kp_record_sample(&recorder, &(struct kp_sample){ .stack = stack,
							 .depth = KP_COUNT_OF(stack),
							 .metric = metric,
							 .amount = 10,
							 .samples = 1 });
}

static void *record_all(void *unused)
{
	for (uint64_t offset = 0; offset < ARC_COUNT; offset++)
		record_call_and_sample(offset);
	return unused;
}

TEST(concurrent_writers_lose_no_data_during_growth)
{
	pthread_t writers[WRITER_COUNT];

	create_segment(256 << 20);
	for (size_t i = 0; i < WRITER_COUNT; i++)
		ck_assert_int_eq(pthread_create(&writers[i], nullptr, record_all, nullptr), 0);
	for (size_t i = 0; i < WRITER_COUNT; i++)
		pthread_join(writers[i], nullptr);
	ck_assert_uint_eq(read_stats().calls, WRITER_COUNT * ARC_COUNT);
	ck_assert_uint_eq(read_stats().samples, WRITER_COUNT * ARC_COUNT);
	ck_assert_uint_eq(read_stats().weight, 10 * WRITER_COUNT * ARC_COUNT);
}

TEST(full_segment_counts_losses_and_updates_existing_records)
{
	create_segment(64 << 10);
	record_all(nullptr);

	const struct kernelprof_stats full = read_stats();
	ck_assert_uint_gt(full.lost_calls, 0);
	ck_assert_uint_eq(full.calls + full.lost_calls, ARC_COUNT);
	ck_assert_uint_eq(full.samples + full.lost_samples, ARC_COUNT);
	ck_assert_uint_le(full.memory_bytes, 64 << 10);
	record_call_and_sample(0);
	ck_assert_uint_eq(read_stats().calls, full.calls + 1);
}

TEST(samples_do_not_exhaust_arc_capacity)
{
	create_segment(1 << 20);
	for (uint64_t offset = 0; offset < 100000; offset++) {
		const kp_location stack = kp_location_of(object, offset);

		kp_record_sample(&recorder, &(struct kp_sample){ .stack = &stack,
								 .depth = 1,
								 .metric = metric,
								 .samples = 1 });
	}
	for (uint64_t offset = 0; offset < 10000; offset++)
		kp_record_call(&recorder, kp_location_of(object, 0),
			       kp_location_of(object, offset));
	ck_assert_uint_gt(read_stats().lost_samples, 0);
	ck_assert_uint_eq(read_stats().lost_calls, 0);
}

TEST(resumed_segment_reuses_existing_records)
{
	create_segment(256 << 20);
	record_all(nullptr);

	const uint32_t used = atomic_load(&recorder.segment->used);
	const char *path = format_string("%s", file.path);
	const int fd = open(path, O_RDWR);

	ck_assert(kp_is_alive(fd));
	kp_segment_file_close(&file);
	ck_assert(!kp_is_alive(fd));
	ck_assert_int_eq(kp_segment_file_resume(&file, &recorder, path, fd), 0);
	add_object_and_metric();
	record_all(nullptr);
	ck_assert_uint_eq(atomic_load(&recorder.segment->used), used);
	ck_assert_uint_eq(read_stats().calls, 2 * ARC_COUNT);
}
