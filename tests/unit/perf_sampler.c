/* The loss that perf's side-band records report. */
#include "ctl/perf/sampler.h"
#include "tests/support/test.h"

static uint64_t count_lost(const struct kp_perf_sampler *sampler, struct kp_ring_buffer *ring,
			   uint32_t type, uint64_t first_word, uint64_t second_word)
{
	const struct {
		struct perf_event_header header;
		uint64_t words[2];
	} record = { { .type = type, .size = sizeof record }, { first_word, second_word } };

	return kp_count_lost_samples(sampler, ring, &record.header);
}

TEST(throttled_spans_count_as_lost_samples)
{
	const struct kp_perf_sampler sampler = { .sampling.attributes = {
							 .sample_period = 20'000,
							 .sample_type = PERF_SAMPLE_PERIOD } };
	struct kp_ring_buffer ring = {};

	ck_assert_uint_eq(count_lost(&sampler, &ring, PERF_RECORD_LOST, 1, 42), 42);
	ck_assert_uint_eq(count_lost(&sampler, &ring, PERF_RECORD_THROTTLE, 5'000'000, 1), 0);
	ck_assert_uint_eq(count_lost(&sampler, &ring, PERF_RECORD_UNTHROTTLE, 8'000'000, 1), 150);
	/* The thread slept for most of this span. */
	ck_assert_uint_eq(count_lost(&sampler, &ring, PERF_RECORD_THROTTLE, 10'000'000, 1), 0);
	ck_assert_uint_eq(count_lost(&sampler, &ring, PERF_RECORD_UNTHROTTLE, 9'000'000'000, 1),
			  500);
}
