/* Samples, calls, table sizes, losses and profiler overhead, per CPU and in total. */
#include <inttypes.h>
#include <stdlib.h>

#include "ctl/analysis/sampling.h"
#include "ctl/analysis/view.h"
#include "ctl/base/memory.h"
#include "ctl/stats/stats.h"

struct cpu_stats {
	struct kp_weight weight;
	uint64_t statistics[KP_STATISTICS];
	bool exists;
};

struct profile_stats {
	bool is_time;
	const char *event;
	struct cpu_stats *cpus; /* by CPU number; the extra last element is for KP_NO_CPU */
	uint32_t cpu_count;
	struct cpu_stats total;
	uint64_t profiler, unsampled, calls;
	struct kp_sampling_summary sampling;
};

static const struct {
	enum kp_statistic statistic;
	const char *key;
	const char *heading;
} columns[] = {
	{ KP_STAT_USER_SAMPLES, "user_samples", "user" },
	{ KP_STAT_SYSTEM_SAMPLES, "system_samples", "system" },
	{ KP_STAT_OUT_OF_RANGE, "out_of_range", "outside" },
	{ KP_STAT_SHORT_STACKS, "short_stacks", "short" },
	{ KP_STAT_LOST_SAMPLES, "lost_samples", "lost" },
	{ KP_STAT_HASH_PROBES, "hash_probes", "probes" },
};

static uint32_t count_cpus(const struct kp_profile *profile)
{
	uint32_t count = 0;

	for (kp_id id = 0; id < profile->cpus.count; id++)
		if (profile->cpus.at[id].cpu < KP_NO_CPU)
			count = KP_MAX(count, profile->cpus.at[id].cpu + 1);
	for (kp_id id = 0; id < profile->bins.count; id++)
		if (profile->bins.at[id].cpu < KP_NO_CPU)
			count = KP_MAX(count, profile->bins.at[id].cpu + 1);
	return count;
}

static void add_row(struct cpu_stats *sum, const struct cpu_stats *row)
{
	sum->weight.value += row->weight.value;
	sum->weight.samples += row->weight.samples;
	for (size_t i = 0; i < KP_STATISTICS; i++)
		sum->statistics[i] += row->statistics[i];
	sum->exists = true;
}

static void add_cpu_row(struct profile_stats *stats, uint32_t cpu, const struct cpu_stats *row)
{
	add_row(&stats->cpus[KP_MIN(cpu, stats->cpu_count)], row);
	add_row(&stats->total, row);
}

static void add_bins(struct profile_stats *stats, const struct kp_profile *profile, kp_id metric)
{
	for (kp_id id = 0; id < profile->bins.count; id++) {
		const struct kp_bin *bin = &profile->bins.at[id];

		if (bin->metric != metric)
			continue;
		add_cpu_row(stats, bin->cpu, &(struct cpu_stats){ .weight = bin->weight });
		stats->profiler += bin->location == KP_ID_PROFILER ? bin->weight.value : 0;
		stats->unsampled += bin->location == KP_ID_UNSAMPLED ? bin->weight.value : 0;
	}
}

static struct profile_stats compute_stats(const struct kp_profile *profile)
{
	const kp_id metric = kp_profile_get_main_metric(profile);
	struct profile_stats stats = {
		.is_time = metric == KP_NONE ||
			   profile->metrics.at[metric].unit == KP_UNIT_NANOSECONDS,
		.event = metric == KP_NONE ? "cpu" : profile->metrics.at[metric].name,
		.cpu_count = count_cpus(profile),
		.sampling = kp_summarize_sampling(profile, metric),
	};

	stats.cpus = kp_xcalloc(stats.cpu_count + 1, sizeof(*stats.cpus));
	add_bins(&stats, profile, metric);
	for (kp_id id = 0; id < profile->cpus.count; id++) {
		struct cpu_stats row = { 0 };

		for (size_t i = 0; i < KP_STATISTICS; i++)
			row.statistics[i] = profile->cpus.at[id].statistics[i];
		add_cpu_row(&stats, profile->cpus.at[id].cpu, &row);
	}
	for (kp_id id = 0; id < profile->arcs.count; id++)
		stats.calls += profile->arcs.at[id].calls;
	return stats;
}

static double ns_to_seconds(uint64_t nanoseconds)
{
	return (double)nanoseconds / KP_NS_PER_SECOND;
}

static const char *get_unit(const struct profile_stats *stats)
{
	return stats->is_time ? "seconds" : "events";
}

static void put_weight(struct kp_json_writer *json, const char *key,
		       const struct profile_stats *stats, uint64_t weight)
{
	if (stats->is_time)
		kp_json_put_double(json, key, ns_to_seconds(weight));
	else
		kp_json_put_count(json, key, weight);
}

static void print_weight(struct kp_properties *properties, const struct profile_stats *stats,
			 const char *prefix, uint64_t weight)
{
	char key[32], percent[16] = "";

	snprintf(key, sizeof(key), "%s%s", prefix, get_unit(stats));
	if (*prefix && stats->total.weight.value)
		snprintf(percent, sizeof(percent), " (%.1f%%)",
			 100 * (double)weight / (double)stats->total.weight.value);
	put_weight(&properties->json, key, stats, weight);
	if (stats->is_time)
		kp_property_printf(properties, key, "%.3f%s", ns_to_seconds(weight), percent);
	else
		kp_property_printf(properties, key, "%" PRIu64 "%s", weight, percent);
}

static void print_rate(struct kp_properties *properties, const struct kp_sampling_summary *sampling)
{
	kp_json_put_count_if(&properties->json, "rate", sampling->rate != 0, sampling->rate);
	if (sampling->rate != 0)
		kp_property_printf(properties, "rate", "%u Hz%s", sampling->rate,
				   sampling->rate_is_average ? " on average" : "");
}

static void print_totals(struct kp_properties *properties, const struct profile_stats *stats,
			 bool has_calls)
{
	const uint64_t samples = stats->total.weight.samples;
	const bool too_few = samples < KP_MIN_RELIABLE_SAMPLES;
	const char *advice = stats->sampling.sample_count_advice;
	char warning[64];

	snprintf(warning, sizeof(warning), " (too few to trust%s%s)", advice ? ": " : "",
		 advice ?: "");
	kp_property_string(properties, "event", stats->event, "");
	kp_property_count(properties, "samples", samples, too_few ? warning : "");
	kp_json_put_bool(&properties->json, "too_few_samples", too_few);
	print_rate(properties, &stats->sampling);
	print_weight(properties, stats, "", stats->total.weight.value);
	print_weight(properties, stats, "profiler_", stats->profiler);
	if (stats->is_time)
		print_weight(properties, stats, "unsampled_", stats->unsampled);
	if (has_calls) {
		kp_property_count(properties, "calls", stats->calls, "");
	} else {
		kp_json_put_null(&properties->json, "calls");
		kp_property_printf(properties, "calls", "omitted: not recorded per CPU or thread");
	}
}

static void print_losses(struct kp_properties *properties, const struct cpu_stats *total)
{
	const uint64_t samples = total->statistics[KP_STAT_LOST_SAMPLES];
	const uint64_t calls = total->statistics[KP_STAT_LOST_CALLS];
	const uint64_t stacks = total->statistics[KP_STAT_LOST_STACKS];
	struct kp_json_writer *json = &properties->json;

	kp_json_open(json, "lost", '{');
	kp_json_put_count(json, "samples", samples);
	kp_json_put_count(json, "calls", calls);
	kp_json_put_count(json, "stacks", stacks);
	kp_json_close(json, '}');
	kp_property_printf(
		properties, "lost", "%" PRIu64 " samples, %" PRIu64 " calls, %" PRIu64 " stacks%s",
		samples, calls, stacks,
		samples || calls || stacks ? " (a larger --memory or segment directory may help)"
					   : "");
}

static void print_table_sizes(struct kp_properties *properties, const struct kp_profile *profile)
{
	struct kp_json_writer *json = &properties->json;

	kp_json_open(json, "tables", '{');
	kp_json_put_count(json, "arcs", profile->arcs.count);
	kp_json_put_count(json, "buckets", profile->bins.count);
	kp_json_put_count(json, "stacks", profile->stacks.count);
	kp_json_put_count(json, "frames", profile->frames.count);
	kp_json_put_count(json, "threads", profile->threads.count);
	kp_json_close(json, '}');
	kp_property_printf(properties, "tables",
			   "%u arcs, %u buckets, %u stacks, %u frames, %u threads",
			   profile->arcs.count, profile->bins.count, profile->stacks.count,
			   profile->frames.count, profile->threads.count);
}

void kp_print_memory_usage(struct kp_properties *properties, const struct kp_target *target)
{
	uint64_t used = 0, limit = 0;

	for (size_t i = 0; i < target->segment_count; i++) {
		used += target->segments[i].reader.segment->used;
		limit += target->segments[i].reader.segment->limit;
	}
	kp_json_open(&properties->json, "memory", '{');
	kp_json_put_count(&properties->json, "bytes", used);
	kp_json_put_count(&properties->json, "limit_bytes", limit);
	kp_json_close(&properties->json, '}');
	kp_property_printf(properties, "memory", "%" PRIu64 " KB of at most %" PRIu64 " KB",
			   KP_ROUND_UP(used, 1024) / 1024, limit / 1024);
}

/* `cpu` is written as null unless it is below stats->cpu_count. */
static void put_row(struct kp_json_writer *json, const char *key, const struct profile_stats *stats,
		    const struct cpu_stats *row, uint32_t cpu)
{
	kp_json_open(json, key, '{');
	kp_json_put_count_if(json, "cpu", cpu < stats->cpu_count, cpu);
	kp_json_put_count(json, "samples", row->weight.samples);
	put_weight(json, get_unit(stats), stats, row->weight.value);
	kp_json_put_double(json, "handler_seconds",
			   ns_to_seconds(row->statistics[KP_STAT_HANDLER_NS]));
	for (size_t i = 0; i < KP_COUNT_OF(columns); i++)
		kp_json_put_count(json, columns[i].key, row->statistics[columns[i].statistic]);
	kp_json_close(json, '}');
}

static void put_cpus(struct kp_json_writer *json, const struct profile_stats *stats)
{
	kp_json_open(json, "cpus", '[');
	for (uint32_t cpu = 0; cpu <= stats->cpu_count; cpu++)
		if (stats->cpus[cpu].exists)
			put_row(json, nullptr, stats, &stats->cpus[cpu], cpu);
	kp_json_close(json, ']');
	put_row(json, "total", stats, &stats->total, KP_NO_CPU);
}

static void print_row(FILE *out, const struct profile_stats *stats, const struct cpu_stats *row,
		      const char *label)
{
	fprintf(out, "%5s %8" PRIu64, label, row->weight.samples);
	if (stats->is_time)
		fprintf(out, " %9.3f", ns_to_seconds(row->weight.value));
	else
		fprintf(out, " %9" PRIu64, row->weight.value);
	for (size_t i = 0; i < KP_COUNT_OF(columns); i++)
		fprintf(out, " %7" PRIu64, row->statistics[columns[i].statistic]);
	fprintf(out, " %7.3f\n", ns_to_seconds(row->statistics[KP_STAT_HANDLER_NS]));
}

static void print_cpus(FILE *out, const struct profile_stats *stats)
{
	fprintf(out, "\n%5s %8s %9s", "CPU", "samples", get_unit(stats));
	for (size_t i = 0; i < KP_COUNT_OF(columns); i++)
		fprintf(out, " %7s", columns[i].heading);
	fprintf(out, " %7s\n", "handler");
	for (uint32_t cpu = 0; cpu <= stats->cpu_count; cpu++) {
		char label[16];

		snprintf(label, sizeof(label), "%u", cpu);
		if (stats->cpus[cpu].exists)
			print_row(out, stats, &stats->cpus[cpu],
				  cpu < stats->cpu_count ? label : "none");
	}
	print_row(out, stats, &stats->total, "total");
}

void kp_print_profile_stats(struct kp_properties *properties, const struct kp_profile *profile,
			    const struct kp_target *target)
{
	const struct profile_stats stats = compute_stats(profile);

	print_totals(properties, &stats, !(profile->omissions & KP_OMITS_CALLS));
	print_losses(properties, &stats.total);
	print_table_sizes(properties, profile);
	if (target)
		kp_print_memory_usage(properties, target);
	if (profile->omissions & KP_OMITS_CPUS) {
		kp_json_put_null(&properties->json, "cpus");
		kp_json_put_null(&properties->json, "total");
	} else if (properties->text_out) {
		print_cpus(properties->text_out, &stats);
	} else {
		put_cpus(&properties->json, &stats);
	}
	free(stats.cpus);
}
