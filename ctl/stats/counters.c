/* stats --counters. */
#include <string.h>

#include "ctl/perf/counters.h"
#include "ctl/perf/diagnostics.h"
#include "ctl/perf/events.h"
#include "ctl/stats/stats.h"
#include "ctl/target/window.h"

/* Hardware counters have no totals since process start, so they are measured for this long. */
static constexpr int DEFAULT_WINDOW_NS = 250000000;

static struct kp_counts count_events(struct kp_target *target, uint64_t window_ns)
{
	struct kp_counters *counters = kp_counters_open(target->pid);
	bool needs_window = window_ns || target->is_kernel;
	struct kp_counts counts = kp_counters_read(counters);

	for (int kind = 0; kind < KP_HARDWARE_COUNTS; kind++)
		needs_window = needs_window || !counts.by_kind[kind].error_number;
	if (needs_window) {
		kp_wait_for_window(target, window_ns ? window_ns : DEFAULT_WINDOW_NS);
		counts = kp_counters_read(counters);
	}
	kp_counters_close(counters);
	return counts;
}

struct kp_counter_stats kp_measure_counters(struct kp_target *target, uint64_t window_ns)
{
	struct kp_counter_stats stats = { .is_window = window_ns || target->is_kernel };

	if (!stats.is_window)
		stats.software = kp_read_lifetime_counts(target->pid);
	stats.window = count_events(target, window_ns);
	if (stats.is_window)
		stats.software = stats.window;
	return stats;
}

static void print_count(struct kp_properties *properties, const struct kp_counts *counts,
			enum kp_counter_kind kind, const char *scope)
{
	const struct kp_count *count = &counts->by_kind[kind];
	char key[32], suffix[128];

	snprintf(key, sizeof(key), "%s", kp_count_names[kind]);
	if (strchr(key, '-'))
		*strchr(key, '-') = '_';
	if (count->error_number) {
		kp_json_put_null(&properties->json, key);
		kp_property_printf(properties, key, "%s",
				   kp_event_is_missing(count->error_number)
					   ? "this machine has no such counter"
					   : "not counted");
		return;
	}
	snprintf(suffix, sizeof(suffix), "%s (scaled up from %.0f%% of the time)", scope,
		 100 * count->running_fraction);
	kp_property_count(properties, key, count->value,
			  count->running_fraction < 1 ? suffix : scope);
}

static void print_hardware_counts(struct kp_properties *properties,
				  const struct kp_counter_stats *stats)
{
	const struct kp_count *cycles = &stats->window.by_kind[KP_COUNT_CYCLES];
	const struct kp_count *instructions = &stats->window.by_kind[KP_COUNT_INSTRUCTIONS];
	char scope[64];

	snprintf(scope, sizeof(scope), "%s%s", stats->window.is_user_only ? " in user mode" : "",
		 stats->is_window ? "" : " in the last 0.25 s");
	for (enum kp_counter_kind kind = 0; kind < KP_HARDWARE_COUNTS; kind++)
		print_count(properties, &stats->window, kind, scope);
	if (cycles->error_number || instructions->error_number || !cycles->value) {
		kp_json_put_null(&properties->json, "ipc");
		return;
	}

	const double ipc = (double)instructions->value / (double)cycles->value;

	kp_json_put_double(&properties->json, "ipc", ipc);
	kp_property_printf(properties, "IPC", "%.2f", ipc);
}

static void print_errors(struct kp_properties *properties, pid_t pid,
			 const struct kp_counts *counts)
{
	const int error_number = counts->by_kind[KP_COUNT_CYCLES].error_number;
	struct kp_error error;

	if (error_number && !kp_event_is_missing(error_number)) {
		kp_explain_perf_error(-error_number, pid,
				      &(struct kp_event){ .kind = KP_EVENT_PERF, .name = "cycles" },
				      &error);
		kp_property_string(properties, "perf_problem", error.message, "");
	}
	if (!error_number && counts->skipped_thread_count)
		kp_property_count(properties, "threads_left_out", counts->skipped_thread_count,
				  " (the least busy): out of file descriptors; raise `ulimit -Hn`");
}

void kp_print_counter_stats(struct kp_properties *properties, const struct kp_counter_stats *stats,
			    pid_t pid)
{
	const struct kp_counts *software = &stats->software;
	const double window_seconds = (double)stats->window.elapsed_ns / KP_NS_PER_SECOND;
	const double cpu_seconds =
		(double)software->by_kind[KP_COUNT_CPU_NS].value / KP_NS_PER_SECOND;

	kp_json_put_double(&properties->json, "window_seconds", window_seconds);
	kp_json_put_bool(&properties->json, "since_start", !stats->is_window);
	if (stats->is_window)
		kp_property_printf(properties, "window", "%.3f s", window_seconds);
	else
		kp_property_printf(properties, "window", "since process start");
	if (!software->by_kind[KP_COUNT_CPU_NS].error_number) {
		kp_json_put_double(&properties->json, "cpu_seconds", cpu_seconds);
		kp_property_printf(properties, "cpu_seconds", "%.3f", cpu_seconds);
	}
	print_count(properties, software, KP_COUNT_PAGE_FAULTS, "");
	print_count(properties, software, KP_COUNT_CONTEXT_SWITCHES,
		    stats->is_window ? "" : " in the threads that are running");
	print_hardware_counts(properties, stats);
	print_errors(properties, pid, &stats->window);
}
