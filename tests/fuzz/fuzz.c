#include "tests/fuzz/fuzz.h"

#include <stdlib.h>
#include <string.h>

#include "gmon/format/gmon_out.h"
#include "gmon/format/kprof.h"
#include "gmon/model/combine.h"
#include "tests/support/synthetic_segment.h"

void require(bool condition)
{
	if (!condition)
		abort();
}

static void check_encoders(const struct kp_profile *profile)
{
	struct kp_buffer file = { 0 };
	struct kp_profile reloaded;
	const char *error_message;

	kp_profile_init(&reloaded);
	require(kp_kprof_encode(profile, &file, &error_message) == 0);
	require(kp_kprof_decode(&reloaded, file.bytes, file.size, &error_message) == 0);
	require(compute_profile_digest(&reloaded) == compute_profile_digest(profile));
	kp_buffer_release(&file);

	/*
	 * Do not open fuzzer-generated paths, and limit counts, which are slow to encode when huge.
	 */
	for (kp_id id = 0; id < reloaded.objects.count; id++)
		reloaded.objects.at[id].path = "[none]";
	for (kp_id id = 0; id < reloaded.arcs.count; id++)
		reloaded.arcs.at[id].calls %= 1ULL << 36;
	for (kp_id id = 0; id < reloaded.stacks.count; id++)
		reloaded.stacks.at[id].weight.samples %= 1ULL << 36;
	for (kp_id id = 0; id < reloaded.bins.count; id++)
		reloaded.bins.at[id].weight.value %= 1ULL << 36;
	require(kp_gmon_encode(&reloaded, nullptr, &file, &error_message) == 0);
	kp_buffer_release(&file);
	kp_profile_release(&reloaded);
}

void check_profile_operations(const struct kp_profile *profile)
{
	struct kp_profile results[4];

	check_encoders(profile);
	for (size_t i = 0; i < KP_COUNT_OF(results); i++)
		kp_profile_init(&results[i]);
	require(kp_profile_add(&results[0], profile) == 0);
	require(kp_profile_add_collapsed(&results[1], profile) == 0);
	require(kp_profile_select(&results[2], profile,
				  &(struct kp_selection){ KP_ANY, KP_ANY, 1, nullptr }) == 0);
	require(kp_profile_select(&results[3], profile,
				  &(struct kp_selection){ 1, 2, KP_ANY, nullptr }) == 0);
	for (size_t i = 0; i < KP_COUNT_OF(results); i++)
		kp_profile_release(&results[i]);
}
