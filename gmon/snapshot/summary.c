#include "gmon/snapshot/counters.h"

static void add_bin(struct kernelprof_stats *stats, kp_location location, struct kp_weight weight)
{
	stats->samples += weight.samples;
	stats->weight += weight.value;
	if (kp_location_object(location) == KP_OBJECT_PROFILER)
		stats->profiler_weight += weight.value;
}

static void add_generations(struct kernelprof_stats *stats, kp_ref metric,
			    const struct kp_generation_window *window)
{
	for (kp_id id = 0; id < window->entries.count; id++) {
		const struct kp_copied_entry *entry = &window->entries.at[id];

		if (entry->key.flags & KP_ENTRY_INCLUDES_BIN && entry->key.metric == metric)
			add_bin(stats, window->nodes.at[entry->key.leaf].word, entry->weight);
	}
}

static void add_reading(struct kernelprof_stats *stats, struct kp_segment_view view, kp_ref metric,
			const struct kp_counter_reading *reading)
{
	const struct kp_bin_record *bin = kp_get_record(view, reading->ref, KP_RECORD_BIN);

	if (reading->kind == KP_RECORD_ARC) {
		stats->arcs++;
		stats->calls += reading->weight.value;
	} else if (bin && bin->metric == metric) {
		add_bin(stats, bin->location, reading->weight);
	}
}

static void sum_counters(struct kernelprof_stats *stats, const struct kp_segment_counters *counters)
{
	const struct kp_segment_view view = counters->view;
	const kp_ref metric = view.segment->metric;
	const struct kp_metric_record *record = kp_get_record(view, metric, KP_RECORD_METRIC);

	*stats = (struct kernelprof_stats){ .memory_bytes = view.size,
					    .is_on = kp_is_recording(view.segment) };
	if (record && record->unit == KP_UNIT_NANOSECONDS)
		stats->weight = counters->unsampled_ns;
	for (kp_id id = 0; id < counters->readings.count; id++)
		add_reading(stats, view, metric, &counters->readings.at[id]);
	add_generations(stats, metric, &counters->generations);
	for (kp_id id = 0; id < counters->cpus.count; id++) {
		stats->lost_calls += counters->cpus.at[id].statistics[KP_STAT_LOST_CALLS];
		stats->lost_samples += counters->cpus.at[id].statistics[KP_STAT_LOST_SAMPLES];
	}
}

int kp_summarize_window(struct kp_segment_view view, struct kernelprof_stats *stats,
			const char **error_message)
{
	struct kp_segment_counters counters;
	const int result = kp_read_counters(&counters, view, 0, nullptr, error_message);

	if (result == 0)
		sum_counters(stats, &counters);
	kp_counters_release(&counters);
	return result;
}
