/*
 * A prepared reset stores the next baseline in every record that it visits, changed or not. Records
 * are never removed, so this overwrites whatever a controller that died during a reset left there.
 * A record that was not visited is new: both of its baselines are still zero.
 */
#include "gmon/snapshot/counters.h"

#include "lib/base/allocator.h"
#include "lib/base/error.h"
#include "lib/base/syscall.h"

#define READING_LAYOUT KP_ROW_LAYOUT(struct kp_counter_reading, weight)
#define CPU_LAYOUT KP_ROW_LAYOUT(struct kp_cpu, statistics)
#define MAX_ATTEMPTS 8

struct pass {
	struct kp_segment_view view;
	unsigned flags;
	struct kp_baseline_access baselines;
	uint64_t *slots; /* the sum of all rows */
	size_t slot_count;
	struct kp_segment_counters *counters; /* nullptr if only the baselines matter */
	bool out_of_memory;
	bool is_corrupt;
};

static uint64_t load_relaxed(const _Atomic uint64_t *word)
{
	return atomic_load_explicit(word, memory_order_relaxed);
}

/* Returns the increase during the window of `value`, which was read from `counter`. */
static uint64_t compute_delta(struct pass *pass, struct kp_counter *counter, uint64_t value)
{
	const uint64_t baseline = kp_get_baseline(&pass->baselines, counter->baseline);
	const uint64_t next_value = KP_MAX(value, baseline);

	kp_set_next_baseline(&pass->baselines, counter->baseline, next_value);
	return next_value - baseline;
}

static uint64_t read_counter(struct pass *pass, struct kp_counter *counter)
{
	return compute_delta(pass, counter, load_relaxed(&counter->value));
}

static void add_row(struct pass *pass, const struct kp_record_iterator *iterator)
{
	const struct kp_row_record *row = iterator->record;
	const size_t count = (iterator->size - sizeof *row) / sizeof row->counts[0];

	if (count > pass->slot_count) {
		uint64_t *slots = kp_memory_resize(pass->slots, pass->slot_count * sizeof *slots,
						   count * sizeof *slots);

		if (!slots) {
			pass->out_of_memory = true;
			return;
		}
		pass->slots = slots;
		pass->slot_count = count;
	}
	for (size_t slot = 0; slot < count; slot++)
		pass->slots[slot] += load_relaxed(&row->counts[slot]);
}

static struct kp_weight read_arc(struct pass *pass, struct kp_arc_record *arc)
{
	const uint64_t slot = load_relaxed(&arc->slot);
	const uint64_t in_rows = slot > 0 && slot < pass->slot_count ? pass->slots[slot] : 0;

	return (struct kp_weight){
		compute_delta(pass, &arc->calls, load_relaxed(&arc->calls.value) + in_rows), 0
	};
}

static struct kp_weight read_weight(struct pass *pass, struct kp_weight_counters *weight)
{
	return (struct kp_weight){ read_counter(pass, &weight->value),
				   read_counter(pass, &weight->samples) };
}

static void read_statistics(struct pass *pass, uint64_t cpu, struct kp_counter *statistics)
{
	struct kp_cpu row = { .cpu = (uint32_t)KP_MIN(cpu, KP_NO_CPU) };
	bool is_empty = true;

	for (size_t i = 0; i < KP_STATISTICS; i++) {
		row.statistics[i] = read_counter(pass, &statistics[i]);
		is_empty &= row.statistics[i] == 0;
	}
	if (pass->counters && !is_empty &&
	    kp_table_append(&pass->counters->cpus.rows, CPU_LAYOUT, &row) == KP_NONE)
		pass->out_of_memory = true;
}

static void read_generation(struct pass *pass, const struct kp_record_iterator *iterator)
{
	struct kp_generation_window discarded = { 0 };
	const int result =
		kp_read_generation(pass->counters ? &pass->counters->generations : &discarded,
				   &pass->baselines, iterator);

	kp_generation_window_release(&discarded);
	pass->out_of_memory |= result == -ENOMEM;
	pass->is_corrupt |= result == -EBADMSG;
}

/* Samples that were recorded and then evicted, both during the window, are losses. */
static void count_evictions(struct pass *pass)
{
	const uint64_t *evicted = pass->counters->generations.evicted;
	const struct kp_cpu row = { .cpu = KP_NO_CPU,
				    .statistics = {
					    [KP_STAT_LOST_STACKS] = evicted[KP_TOTAL_STACK_SAMPLES],
					    [KP_STAT_LOST_SAMPLES] = evicted[KP_TOTAL_BIN_SAMPLES],
				    } };

	pass->counters->unsampled_ns += evicted[KP_TOTAL_BIN_NS];
	if ((evicted[KP_TOTAL_STACK_SAMPLES] || evicted[KP_TOTAL_BIN_SAMPLES]) &&
	    kp_table_append(&pass->counters->cpus.rows, CPU_LAYOUT, &row) == KP_NONE)
		pass->out_of_memory = true;
}

static void read_record(struct pass *pass, const struct kp_record_iterator *iterator)
{
	struct kp_counter_reading reading = { .ref = iterator->ref, .kind = iterator->kind };
	struct kp_cpu_record *cpu = iterator->record;

	if (iterator->kind == KP_RECORD_ARC)
		reading.weight = read_arc(pass, iterator->record);
	else if (iterator->kind == KP_RECORD_BIN)
		reading.weight =
			read_weight(pass, &((struct kp_bin_record *)iterator->record)->weight);
	else if (iterator->kind == KP_RECORD_STACK)
		reading.weight =
			read_weight(pass, &((struct kp_stack_record *)iterator->record)->weight);
	else if (iterator->kind == KP_RECORD_CPU)
		read_statistics(pass, cpu->cpu, cpu->statistics);
	else if (iterator->kind == KP_RECORD_GENERATION)
		read_generation(pass, iterator);
	if (!pass->counters || (reading.weight.value == 0 && reading.weight.samples == 0))
		return;

	if (kp_table_append(&pass->counters->readings.rows, READING_LAYOUT, &reading) == KP_NONE)
		pass->out_of_memory = true;
}

static void read_header(struct pass *pass)
{
	struct kp_segment *segment = pass->view.segment;
	/* The process's clock is read less often than time is accounted, so it may lag. */
	const uint64_t observed_total = load_relaxed(&segment->cpu_observed_ns.value);
	const uint64_t accounted_total = load_relaxed(&segment->cpu_accounted_ns.value);
	const uint64_t observed = compute_delta(pass, &segment->cpu_observed_ns,
						KP_MAX(observed_total, accounted_total));
	const uint64_t accounted = compute_delta(pass, &segment->cpu_accounted_ns, accounted_total);

	read_statistics(pass, KP_NO_CPU, segment->statistics);
	if (!pass->counters)
		return;
	pass->counters->cpu_ns = observed;
	pass->counters->unsampled_ns = observed - KP_MIN(observed, accounted);
	pass->counters->window_start_ns = pass->baselines.start ? pass->baselines.start->realtime_ns
								: segment->reset_realtime_ns;
}

static int run_pass(struct pass *pass, struct kp_segment_view view, const char **error_message)
{
	const int result = kp_segment_check(view, error_message);
	struct kp_record_iterator rows = { 0 };
	struct kp_record_iterator iterator = { 0 };

	if (result < 0)
		return result;
	pass->baselines.resets = view.segment->resets;
	pass->baselines.prepares_reset = pass->flags & KP_SNAPSHOT_PREPARE_RESET;
	pass->baselines.view = pass->view = kp_get_used_view(view);
	if (pass->counters) {
		pass->counters->view = pass->view;
		pass->counters->read_at_ns = kp_read_clock_ns(CLOCK_REALTIME);
	}
	if (pass->flags & KP_SNAPSHOT_ONLY_TRACE)
		return 0;
	read_header(pass);
	while (kp_next_record(pass->view, &rows))
		if (rows.kind == KP_RECORD_ROW)
			add_row(pass, &rows);
	while (!rows.is_corrupt && !pass->out_of_memory && kp_next_record(pass->view, &iterator))
		read_record(pass, &iterator);
	kp_memory_free(pass->slots, pass->slot_count * sizeof *pass->slots);
	if (pass->counters)
		count_evictions(pass);
	if (pass->out_of_memory || pass->baselines.out_of_memory)
		return kp_return_errno(error_message, ENOMEM);
	return rows.is_corrupt || iterator.is_corrupt || pass->is_corrupt
		       ? kp_return_corrupt_segment(error_message)
		       : 0;
}

static int read_since(struct kp_segment_counters *counters, struct kp_segment_view view,
		      unsigned flags, struct kp_baseline *baseline, const char **error_message)
{
	struct kp_baseline next = { 0 };
	struct pass pass = { .flags = flags,
			     .baselines = { .start = baseline, .next = &next },
			     .counters = counters };
	const int result = run_pass(&pass, view, error_message);

	next.realtime_ns = counters->read_at_ns;
	kp_baseline_release(result == 0 ? baseline : &next);
	if (result == 0)
		*baseline = next;
	return result;
}

int kp_read_counters(struct kp_segment_counters *counters, struct kp_segment_view view,
		     unsigned flags, struct kp_baseline *baseline, const char **error_message)
{
	*counters = (struct kp_segment_counters){ 0 };
	if (baseline)
		return read_since(counters, view, flags, baseline, error_message);
	for (int attempt = 1;; attempt++) {
		struct pass pass = { .flags = flags, .counters = counters };
		const int result = run_pass(&pass, view, error_message);

		/* After one reset, the next may have overwritten the baselines in use. */
		atomic_thread_fence(memory_order_acquire);
		if (result < 0 || attempt == MAX_ATTEMPTS ||
		    view.segment->resets == pass.baselines.resets)
			return result;
		kp_counters_release(counters);
		*counters = (struct kp_segment_counters){ 0 };
	}
}

void kp_counters_release(struct kp_segment_counters *counters)
{
	kp_table_release(&counters->readings.rows, READING_LAYOUT);
	kp_table_release(&counters->cpus.rows, CPU_LAYOUT);
	kp_generation_window_release(&counters->generations);
}

void kp_reset_commit(struct kp_segment *segment)
{
	atomic_fetch_add(&segment->resets, 1);
	segment->reset_realtime_ns = kp_read_clock_ns(CLOCK_REALTIME);
}

int kp_reset(struct kp_segment_view view, const char **error_message)
{
	struct pass pass = { .flags = KP_SNAPSHOT_PREPARE_RESET };
	const int result = run_pass(&pass, view, error_message);

	if (result == 0)
		kp_reset_commit(view.segment);
	return result;
}
