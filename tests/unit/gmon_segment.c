/* Snapshots and resets of a segment, and untrusted segment files. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>

#include "gmon/snapshot/records.h"
#include "gmon/snapshot/segment_reader.h"
#include "kernelprof/core/records.h"
#include "tests/support/synthetic_segment.h"
#include "tests/support/test.h"

#define SEGMENT_LIMIT_BYTES (16U << 20)

static const char *error_message = "";

struct totals {
	uint64_t calls;
	uint64_t time;
};

static struct totals sum_and_release(struct kp_profile *profile)
{
	struct totals totals = {
		.time = kp_profile_get_total(
				profile, kp_profile_add_metric(profile, "cpu", KP_UNIT_NANOSECONDS))
				.value
	};

	for (kp_id id = 0; id < profile->arcs.count; id++)
		totals.calls += profile->arcs.at[id].calls;
	kp_profile_release(profile);
	return totals;
}

static struct totals read_totals(const struct synthetic_segment *synthetic, unsigned flags)
{
	struct kp_profile profile;

	kp_profile_init(&profile);
	ck_assert_msg(kp_snapshot(&profile, synthetic->view, flags, &error_message) == 0, "%s",
		      error_message);
	return sum_and_release(&profile);
}

static struct synthetic_segment *create_populated_segment(void)
{
	struct synthetic_segment *synthetic = synthetic_segment_create(1, SEGMENT_LIMIT_BYTES);

	synthetic_segment_record(synthetic, 500);
	return synthetic;
}

static void dump_and_reset(struct synthetic_segment *synthetic, struct totals *sum)
{
	const struct totals window = read_totals(synthetic, KP_SNAPSHOT_PREPARE_RESET);

	kp_reset_commit(synthetic->view.segment);
	sum->calls += window.calls;
	sum->time += window.time;
}

TEST(snapshot_and_summary_match_recorded_totals)
{
	struct synthetic_segment *synthetic = create_populated_segment();
	struct kernelprof_stats stats;

	synthetic->view.segment->cpu_observed_ns.value = 700;
	synthetic->view.segment->cpu_accounted_ns.value = 200;
	ck_assert_uint_eq(read_totals(synthetic, 0).calls, synthetic->calls);
	ck_assert_uint_eq(read_totals(synthetic, 0).time, synthetic->cpu_ns + 500);
	ck_assert_int_eq(kp_summarize_window(synthetic->view, &stats, &error_message), 0);
	ck_assert_uint_eq(stats.calls, synthetic->calls);
	ck_assert_uint_eq(stats.weight, synthetic->cpu_ns + 500);
}

TEST(clock_lag_at_reset_adds_no_unsampled_time)
{
	struct synthetic_segment *synthetic = synthetic_segment_create(1, SEGMENT_LIMIT_BYTES);
	struct kp_segment *segment = synthetic->view.segment;

	segment->cpu_observed_ns.value = 90;
	segment->cpu_accounted_ns.value = 100;
	ck_assert_int_eq(kp_reset(synthetic->view, &error_message), 0);
	segment->cpu_observed_ns.value = segment->cpu_accounted_ns.value = 200;
	ck_assert_uint_eq(read_totals(synthetic, 0).time, 0);
}

TEST(windows_sum_exactly_with_uncommitted_resets)
{
	for (uint32_t seed = 1; seed <= 20; seed++) {
		struct synthetic_segment *synthetic =
			synthetic_segment_create(seed, SEGMENT_LIMIT_BYTES);
		struct totals sum = { 0 };

		for (int round = 0; round < 40; round++) {
			synthetic_segment_record(synthetic,
						 (unsigned)synthetic_segment_random(synthetic, 6));

			const struct totals window =
				read_totals(synthetic, KP_SNAPSHOT_PREPARE_RESET);

			synthetic_segment_record(synthetic,
						 (unsigned)synthetic_segment_random(synthetic, 6));
			if (synthetic_segment_random(synthetic, 2)) {
				kp_reset_commit(synthetic->view.segment);
				sum = (struct totals){ sum.calls + window.calls,
						       sum.time + window.time };
			}
		}
		dump_and_reset(synthetic, &sum);
		ck_assert_uint_eq(sum.calls, synthetic->calls);
		ck_assert_uint_eq(sum.time, synthetic->cpu_ns);
	}
}

static void *run_writer(void *synthetic)
{
	synthetic_segment_record(synthetic, 300000);
	return nullptr;
}

TEST(windows_sum_exactly_with_concurrent_writer)
{
	struct synthetic_segment *synthetic = synthetic_segment_create(1, SEGMENT_LIMIT_BYTES);
	struct totals sum = { 0 };
	pthread_t writer;

	ck_assert_int_eq(pthread_create(&writer, nullptr, run_writer, synthetic), 0);
	do
		dump_and_reset(synthetic, &sum);
	while (pthread_tryjoin_np(writer, nullptr) == EBUSY);
	dump_and_reset(synthetic, &sum);
	ck_assert_uint_eq(sum.calls, synthetic->calls);
	ck_assert_uint_eq(sum.time, synthetic->cpu_ns);
}

TEST(records_after_unpublished_record_are_read)
{
	struct synthetic_segment *synthetic = synthetic_segment_create(1, SEGMENT_LIMIT_BYTES);
	kp_ref ref;

	ck_assert_ptr_nonnull(kp_claim_record(&synthetic->recorder, KP_RECORD_ARC, 64, &ref));
	synthetic_segment_record(synthetic, 50);
	ck_assert_uint_eq(read_totals(synthetic, 0).calls, synthetic->calls);
}

TEST(snapshot_flags_select_trace)
{
	struct synthetic_segment *synthetic = create_populated_segment();
	struct kp_profile with_trace, without_trace;

	synthetic_segment_add_ring(synthetic);
	kp_profile_init(&with_trace);
	kp_profile_init(&without_trace);
	ck_assert_int_eq(
		kp_snapshot(&with_trace, synthetic->view, KP_SNAPSHOT_ONLY_TRACE, &error_message),
		0);
	ck_assert_int_eq(
		kp_snapshot(&without_trace, synthetic->view, KP_SNAPSHOT_NO_TRACE, &error_message),
		0);
	ck_assert_uint_eq(with_trace.trace.count, SYNTHETIC_SEGMENT_RING_ENTRIES);
	ck_assert_uint_eq(with_trace.trace.at[0].arguments[0], 2);
	ck_assert_uint_eq(with_trace.arcs.count + with_trace.bins.count + without_trace.trace.count,
			  0);
	ck_assert(kp_profile_is_private(&with_trace) && !kp_profile_is_private(&without_trace));
}

TEST(gmon_snapshot_has_stacks_only_without_call_counts)
{
	struct synthetic_segment *synthetic = create_populated_segment();
	struct kp_profile profile;

	kp_profile_init(&profile);
	ck_assert_int_eq(
		kp_snapshot(&profile, synthetic->view, KP_SNAPSHOT_FOR_GMON, &error_message), 0);
	ck_assert_uint_eq(profile.stacks.count, 0);
	ck_assert_uint_eq(sum_and_release(&profile).time, synthetic->cpu_ns);
	synthetic->view.segment->executable = KP_OBJECT_UNKNOWN;
	kp_profile_init(&profile);
	ck_assert_int_eq(
		kp_snapshot(&profile, synthetic->view, KP_SNAPSHOT_FOR_GMON, &error_message), 0);
	ck_assert_uint_gt(profile.stacks.count, 0);
}

static void *find_first_record(const struct synthetic_segment *synthetic, enum kp_record_kind kind)
{
	struct kp_record_iterator iterator = { 0 };

	while (iterator.kind != kind)
		ck_assert(kp_next_record(kp_get_used_view(synthetic->view), &iterator));
	return iterator.record;
}

static void assert_corrupt(const struct synthetic_segment *synthetic)
{
	struct kp_profile profile;

	kp_profile_init(&profile);
	ck_assert_int_eq(kp_snapshot(&profile, synthetic->view, 0, &error_message), -EBADMSG);
}

TEST(cycles_and_invalid_refs_and_sizes_are_rejected)
{
	struct synthetic_segment *synthetic = create_populated_segment();
	struct kp_frame_record *frame = find_first_record(synthetic, KP_RECORD_FRAME);

	frame->caller = (uint64_t)((char *)frame - (char *)synthetic->view.segment);
	assert_corrupt(synthetic);
	synthetic = create_populated_segment();
	((struct kp_arc_record *)find_first_record(synthetic, KP_RECORD_ARC))->caller = UINT64_MAX;
	assert_corrupt(synthetic);
	synthetic = create_populated_segment();
	((struct kp_record *)find_first_record(synthetic, KP_RECORD_BIN))->size = 0xfffffff8;
	assert_corrupt(synthetic);
}

/* Returns the path of a sparse copy, as a writer would leave it. */
static const char *save_segment(const struct synthetic_segment *synthetic)
{
	const char *path = format_string("%s/segment", segment_directory());

	write_file(path, synthetic->view.segment, synthetic->view.segment->used);
	ck_assert_int_eq(truncate(path, SEGMENT_LIMIT_BYTES), 0);
	ck_assert_int_eq(chmod(path, 0600), 0);
	return path;
}

static int try_open(const char *path)
{
	struct kp_segment_reader reader;
	const int result = kp_segment_open(&reader, AT_FDCWD, path, true, &error_message);

	kp_segment_close(&reader);
	return result;
}

TEST(links_fifos_and_world_writable_files_are_rejected)
{
	const char *path = save_segment(create_populated_segment());
	const char *other = format_string("%s.other", path);

	ck_assert_int_eq(try_open(path), 0);
	ck_assert_int_eq(symlink(path, "symbolic"), 0);
	ck_assert_int_eq(try_open("symbolic"), -EPERM);
	ck_assert_int_eq(mkfifo("pipe", 0600), 0);
	ck_assert_int_eq(try_open("pipe"), -EPERM);
	ck_assert_int_eq(try_open("."), -EPERM);
	ck_assert_int_eq(link(path, other), 0);
	ck_assert_int_eq(try_open(other), -EPERM);
	ck_assert_int_eq(unlink(other), 0);
	ck_assert_int_eq(chmod(path, 0666), 0);
	ck_assert_int_eq(try_open(path), -EPERM);
}

TEST(oversized_used_field_is_rejected_without_writes)
{
	const char *path = save_segment(create_populated_segment());
	struct kp_segment_reader reader;
	struct stat before, after;

	ck_assert_int_eq(kp_segment_open(&reader, AT_FDCWD, path, true, &error_message), 0);
	reader.segment->used = SEGMENT_LIMIT_BYTES;
	ck_assert_int_eq(stat(path, &before), 0);
	ck_assert_int_eq(kp_segment_reset(&reader, &error_message), -EBADMSG);
	ck_assert_int_eq(stat(path, &after), 0);
	ck_assert_int_eq(after.st_blocks, before.st_blocks);
	ck_assert_int_eq(truncate(path, 1LL << 40), 0);
	ck_assert_int_eq(try_open(path), -EBADMSG);
}

TEST(segment_opens_under_rlimit_as)
{
	const char *path = save_segment(create_populated_segment());
	const rlim_t in_use = strtoul(read_file("/proc/self/statm", nullptr), nullptr, 10) *
			      (rlim_t)getpagesize();
	const rlim_t limit = in_use + SEGMENT_LIMIT_BYTES / 2;

	ck_assert_int_eq(setrlimit(RLIMIT_AS, &(struct rlimit){ limit, limit }), 0);
	ck_assert_int_eq(try_open(path), 0);
}

TEST(truncation_while_mapped_returns_error_without_sigbus)
{
	const struct synthetic_segment *synthetic = create_populated_segment();
	const char *path = save_segment(synthetic);
	struct kp_segment_reader reader;
	struct kp_segment_view view;
	struct kp_profile profile;

	kp_profile_init(&profile);
	ck_assert_int_eq(kp_segment_open(&reader, AT_FDCWD, path, true, &error_message), 0);
	ck_assert_int_eq(kp_segment_snapshot(&reader, &profile, 0, nullptr, &error_message), 0);
	ck_assert_uint_eq(sum_and_release(&profile).calls, synthetic->calls);
	ck_assert_int_eq(kp_segment_reader_view(&reader, &view, &error_message), 0);
	ck_assert_int_eq(truncate(path, 4096), 0);
	ck_assert_int_eq(kp_reset(view, &error_message), -EBADMSG);
	ck_assert_int_eq(truncate(path, 0), 0);
	ck_assert_int_eq(kp_segment_reset(&reader, &error_message), -EBADMSG);
	ASSERT_CONTAINS(error_message, "truncated");
}

TEST(ram_image_scan_skips_false_magic_match)
{
	const struct synthetic_segment *synthetic = create_populated_segment();
	const struct kp_segment *segment = synthetic->view.segment;
	const int fd = open("ram", O_CREAT | O_WRONLY, 0644);
	struct kp_segment_reader reader;
	struct kernelprof_stats stats;

	ck_assert_int_eq(ftruncate(fd, 64 << 20), 0);
	ck_assert_int_eq(pwrite(fd, segment, sizeof segment->magic, 4096), sizeof segment->magic);
	ck_assert_int_eq(kp_segment_open_image(&reader, "ram", false, &error_message), -ENOMSG);
	ck_assert_int_eq(pwrite(fd, segment, segment->used, (3 << 20) + 72), segment->used);
	ck_assert_int_eq(kp_segment_open_image(&reader, "ram", false, &error_message), 0);
	ck_assert_int_eq(kp_segment_summarize(&reader, &stats, &error_message), 0);
	ck_assert_uint_eq(stats.calls, synthetic->calls);
}
