/* The input is a segment. */
#include <stdlib.h>
#include <string.h>

#include "gmon/snapshot/snapshot.h"
#include "tests/fuzz/fuzz.h"

static void check_second_window_is_empty(struct kp_segment_view view)
{
	struct kp_baseline baseline = { 0 };
	struct kp_profile window;
	const char *error_message;

	kp_profile_init(&window);
	if (kp_snapshot_since(nullptr, view, 0, &baseline, &error_message) == 0 &&
	    kp_snapshot_since(&window, view, KP_SNAPSHOT_NO_TRACE, &baseline, &error_message) == 0)
		require(window.bins.count + window.stacks.count + window.arcs.count == 0);
	kp_profile_release(&window);
	kp_baseline_release(&baseline);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct kp_segment_view view = { malloc(size + 1), size };
	struct kp_segment_view found;
	struct kernelprof_stats stats;
	struct kp_profile profile;
	const char *error_message;

	memcpy(view.segment, data, size);
	kp_find_segment(view.segment, size, size, &found);
	check_second_window_is_empty(view);
	kp_profile_init(&profile);
	if (kp_snapshot(&profile, view, KP_SNAPSHOT_PREPARE_RESET, &error_message) == 0)
		check_profile_operations(&profile);
	if (kp_reset(view, &error_message) == 0) {
		require(kp_summarize_window(view, &stats, &error_message) == 0);
		require(stats.calls == 0 && stats.weight == 0);
	}
	kp_profile_release(&profile);
	free(view.segment);
	return 0;
}
