#include "ctl/analysis/sampling.h"

#include <stdlib.h>
#include <string.h>

#include "ctl/base/memory.h"

static constexpr double RATE_TOLERANCE = 0.1;
static constexpr uint64_t MIN_SAMPLES_FOR_RATE = 10;
/* A cause is named only above both this time and its share of the total. */
static constexpr uint64_t MIN_EXPLAINED_NS = 50'000'000;
static constexpr double MIN_UNSAMPLED_SHARE = 0.1;
static constexpr double MIN_SYSTEM_SHARE = 0.2;
static constexpr uint64_t SHORT_PROCESS_NS = 30'000'000;
static constexpr uint64_t MANY_PROCESSES = 20;
static constexpr uint64_t MANY_THREADS = 8;
static constexpr uint64_t SAMPLES_PER_SHORT_THREAD = 3;

enum cause : uint8_t {
	CAUSE_NO_TIMER,
	CAUSE_FULL_SEGMENT,
	CAUSE_LOST_SAMPLES,
	CAUSE_PERF_DENIED,
	CAUSE_TIMER_EVENT,
	CAUSE_SHORT_PROCESSES,
	CAUSE_SHORT_PROCESSES_WITH_KERNEL,
	CAUSE_SHORT_THREADS,
	CAUSE_NO_SAMPLER,
	CAUSE_COUNT,
};

static const char *const cause_texts[CAUSE_COUNT] = {
	[CAUSE_NO_TIMER] =
		"No sampling timer could be created: raise `ulimit -i`, or allow timer_create in the seccomp filter.",
	[CAUSE_FULL_SEGMENT] =
		"The segment was full, so samples were lost: raise --memory, or use a shorter window (--for, reset).",
	[CAUSE_LOST_SAMPLES] =
		"Samples were dropped or throttled by the kernel: lower --rate. If `kgmonctl stats` shows over a quarter of the memory in use, raise --memory.",
	[CAUSE_PERF_DENIED] =
		"The timer misses short threads and processes, and work in step with the kernel's tick: allow perf events (kernel.perf_event_paranoid at most 2, and perf_event_open in the seccomp filter).",
	[CAUSE_TIMER_EVENT] =
		"The timer misses short threads and processes, and work in step with the kernel's tick: use --event cpu.",
	[CAUSE_SHORT_PROCESSES] =
		"Short processes spend it in exec and exit, which only `kgmonctl run` as root samples.",
	[CAUSE_SHORT_PROCESSES_WITH_KERNEL] =
		"Short processes spend it after their last sample, and in the kernel after exit. A --rate below 8k adds to it.",
	[CAUSE_SHORT_THREADS] = "Threads ended within a sampling period: omit --rate, or raise it.",
	[CAUSE_NO_SAMPLER] =
		"No sampler saw it: the collector was killed (profile again), threads ended within one period of --rate (raise it), or SIGURG was blocked (use `kgmonctl run` as root).",
};

struct totals {
	struct kp_weight sampled; /* on a CPU, without weight that was measured */
	uint64_t unsampled_ns;
	uint64_t system_ns; /* in [system] */
	uint64_t lost_samples;
	uint64_t thread_count;
	bool has_kernel_samples;
	bool has_full_tables;
};

static bool is_system_label(const struct kp_profile *profile, kp_id location)
{
	return strcmp(profile->objects.at[profile->locations.at[location].object].path,
		      "[system]") == 0;
}

static void add_bin(struct totals *totals, const struct kp_profile *profile,
		    const struct kp_bin *bin)
{
	if (bin->location == KP_ID_UNSAMPLED)
		totals->unsampled_ns += bin->weight.value;
	else if (is_system_label(profile, bin->location))
		totals->system_ns += bin->weight.value;
	else if (bin->activity == KP_ACTIVITY_SYSTEM)
		totals->has_kernel_samples = true;
	if (bin->weight.samples != 0 && bin->activity != KP_ACTIVITY_OFF_CPU &&
	    bin->location != KP_ID_UNSAMPLED) {
		totals->sampled.value += bin->weight.value;
		totals->sampled.samples += bin->weight.samples;
	}
}

/* Returns an array by process, whose extra last element sums the bins of all. The caller frees it.
 */
static struct totals *compute_totals(const struct kp_profile *profile, kp_id metric)
{
	struct totals *totals = kp_xcalloc(profile->processes.count + 1, sizeof(*totals));

	for (kp_id id = 0; id < profile->bins.count; id++) {
		const struct kp_bin *bin = &profile->bins.at[id];

		if (bin->metric != metric)
			continue;
		add_bin(&totals[bin->process], profile, bin);
		add_bin(&totals[profile->processes.count], profile, bin);
	}
	for (kp_id id = 0; id < profile->cpus.count; id++) {
		const struct kp_cpu *cpu = &profile->cpus.at[id];

		totals[cpu->process].lost_samples += cpu->statistics[KP_STAT_LOST_SAMPLES];
		totals[cpu->process].has_full_tables |=
			cpu->statistics[KP_STAT_LOST_STACKS] || cpu->statistics[KP_STAT_LOST_CALLS];
	}
	for (kp_id id = 0; id < profile->threads.count; id++)
		totals[profile->threads.at[id].process].thread_count++;
	return totals;
}

static const struct kp_process *find_main_process(const struct kp_profile *profile, kp_id metric)
{
	const struct kp_process *best = nullptr;

	for (kp_id id = 0; id < profile->processes.count; id++) {
		const struct kp_process *process = &profile->processes.at[id];

		if (process->source != KP_SOURCE_NONE && process->metric == metric &&
		    (!best || process->cpu_ns > best->cpu_ns))
			best = process;
	}
	return best;
}

static void compute_achieved_rate(struct kp_sampling_summary *summary, struct kp_weight sampled)
{
	if (summary->rate == 0 || sampled.samples < MIN_SAMPLES_FOR_RATE || sampled.value == 0)
		return;

	const double rate = (double)sampled.samples * KP_NS_PER_SECOND / (double)sampled.value;

	summary->rate_is_average = rate < (1 - RATE_TOLERANCE) * summary->rate ||
				   rate > (1 + RATE_TOLERANCE) * summary->rate;
	if (summary->rate_is_average)
		summary->rate = (uint32_t)KP_MIN(KP_MAX(rate + 0.5, 1.0), (double)UINT32_MAX);
}

static bool losses_explain_unsampled_time(const struct totals *totals)
{
	const double period_ns = totals->sampled.samples ? (double)totals->sampled.value /
								   (double)totals->sampled.samples
							 : KP_NS_PER_SECOND;

	return 2 * (double)totals->lost_samples * period_ns > (double)totals->unsampled_ns;
}

static bool is_short_process(const struct kp_process *process)
{
	return process->cpu_ns / KP_MAX(process->instances, 1) < SHORT_PROCESS_NS;
}

static uint64_t count_short_processes(const struct kp_profile *profile)
{
	uint64_t count = 0;

	for (kp_id id = 0; id < profile->processes.count; id++)
		if (is_short_process(&profile->processes.at[id]))
			count += profile->processes.at[id].instances;
	return count;
}

static enum cause infer_cause(const struct kp_process *process, const struct totals *totals,
			      bool has_kernel_samples, bool has_many_short_processes)
{
	if (process->timer_error != 0)
		return CAUSE_NO_TIMER;
	if (losses_explain_unsampled_time(totals))
		return totals->has_full_tables ? CAUSE_FULL_SEGMENT : CAUSE_LOST_SAMPLES;
	if (process->source == KP_SOURCE_TICK)
		return process->perf_error != 0 ? CAUSE_PERF_DENIED : CAUSE_TIMER_EVENT;
	/* The parent of many short processes has unsampled time too. */
	if (is_short_process(process) || has_many_short_processes)
		return has_kernel_samples ? CAUSE_SHORT_PROCESSES_WITH_KERNEL
					  : CAUSE_SHORT_PROCESSES;
	if (totals->thread_count >= MANY_THREADS &&
	    totals->sampled.samples < SAMPLES_PER_SHORT_THREAD * totals->thread_count)
		return CAUSE_SHORT_THREADS;
	return CAUSE_NO_SAMPLER;
}

/* Returns the cause of the most unsampled time. */
static enum cause find_main_cause(const struct kp_profile *profile, const struct totals *totals)
{
	const struct totals *sum = &totals[profile->processes.count];
	const bool has_many_short_processes = count_short_processes(profile) >= MANY_PROCESSES;
	uint64_t ns_by_cause[CAUSE_COUNT] = { 0 };
	enum cause main_cause = 0;

	for (kp_id id = 0; id < profile->processes.count; id++)
		ns_by_cause[infer_cause(&profile->processes.at[id], &totals[id],
					sum->has_kernel_samples, has_many_short_processes)] +=
			totals[id].unsampled_ns;
	for (enum cause cause = 0; cause < CAUSE_COUNT; cause++)
		if (ns_by_cause[cause] > ns_by_cause[main_cause])
			main_cause = cause;
	return main_cause;
}

static bool is_significant(uint64_t part_ns, uint64_t total_ns, double min_share)
{
	return part_ns >= MIN_EXPLAINED_NS && (double)part_ns >= min_share * (double)total_ns;
}

static const char *get_sample_count_advice(const struct kp_sampling_summary *summary)
{
	if (summary->unsampled_cause)
		return nullptr;
	/* The kernel's tick limits the timer's rate. */
	return summary->main_process && summary->main_process->source == KP_SOURCE_TICK
		       ? "run longer"
		       : "run longer or raise --rate";
}

struct kp_sampling_summary kp_summarize_sampling(const struct kp_profile *profile, kp_id metric)
{
	struct kp_sampling_summary summary = { .main_process = find_main_process(profile, metric) };

	summary.rate = summary.main_process ? summary.main_process->rate : 0;
	if (metric != KP_NONE && profile->metrics.at[metric].unit == KP_UNIT_NANOSECONDS) {
		struct totals *totals = compute_totals(profile, metric);
		const struct totals *sum = &totals[profile->processes.count];
		const uint64_t total_ns = kp_profile_get_total(profile, metric).value;

		compute_achieved_rate(&summary, sum->sampled);
		if (is_significant(sum->unsampled_ns, total_ns, MIN_UNSAMPLED_SHARE))
			summary.unsampled_cause = cause_texts[find_main_cause(profile, totals)];
		if (is_significant(sum->system_ns, total_ns, MIN_SYSTEM_SHARE))
			summary.system_cause =
				"To see its callers, use `kgmonctl run` as root or with kernel.perf_event_paranoid at most 1, or use --event timer.";
		free(totals);
	}
	summary.sample_count_advice = get_sample_count_advice(&summary);
	return summary;
}
