#include "gmon/snapshot/snapshot.h"

#include "gmon/model/schema.h"
#include "gmon/snapshot/counters.h"
#include "gmon/snapshot/importer.h"
#include "gmon/snapshot/trace_reader.h"
#include "lib/base/allocator.h"
#include "lib/base/error.h"

/* The weight of a location in the bins and in the stacks, which is less if stacks were lost. */
struct stack_deficit {
	kp_id metric;
	kp_id location;
	struct kp_weight in_bins;
	struct kp_weight in_stacks;
};

#define DEFICIT_LAYOUT KP_ROW_LAYOUT(struct stack_deficit, in_bins)

/* An exited process recorded its own end time. */
static uint64_t get_window_end(const struct kp_segment *segment,
			       const struct kp_segment_counters *counters)
{
	const uint64_t first = segment->first_reading.monotonic_ns;
	const uint64_t last = segment->last_reading.monotonic_ns;

	if (!segment->finished || first == 0 || last < first)
		return counters->read_at_ns;
	return KP_MIN(segment->process.started_realtime_ns + (last - first), counters->read_at_ns);
}

static void add_process(struct kp_importer *importer, const struct kp_segment_counters *counters)
{
	const struct kp_segment *segment = importer->view.segment;
	const struct kp_process_identity *identity = &segment->process;
	const kp_ref executable = segment->executable;
	const kp_ref metric = segment->metric;
	const uint64_t start = KP_MAX(counters->window_start_ns, identity->started_realtime_ns);
	const uint64_t end = get_window_end(segment, counters);
	/* Either record may be newer than the view. */
	const struct kp_process process = {
		.start_ticks = identity->start_ticks,
		.started_realtime_ns = identity->started_realtime_ns,
		.name = kp_import_name(importer, identity->name, sizeof identity->name),
		.pid = identity->pid,
		.exec_count = identity->exec_count,
		.writer = identity->writer,
		.rank = identity->rank,
		.executable = kp_import_object(importer, executable < importer->view.size
								 ? executable
								 : KP_OBJECT_UNKNOWN),
		.metric = kp_get_record(importer->view, metric, KP_RECORD_METRIC)
				  ? kp_import_metric(importer, metric)
				  : KP_NONE,
		.host = kp_import_name(importer, identity->host, sizeof identity->host),
		.parent_pid = identity->parent_pid,
		.is_descendant = identity->is_descendant,
		.machine = segment->machine,
		.mode = segment->state.mode,
		.source = segment->source,
		.rate = segment->source_rate,
		.period = segment->event.period,
		.perf_error = segment->perf_error,
		.timer_error = segment->timer_error,
		.finished = segment->finished,
		.crashed_tid = segment->crashed_tid,
		.window_start_ns = start,
		.window_end_ns = KP_MAX(start, end),
		.cpu_ns = counters->cpu_ns,
		.instances = 1,
	};

	importer->is_corrupt |= !kp_row_is_valid(KP_PROCESSES, &process);
	importer->process = kp_profile_add_process(importer->profile, &process);
}

static void add_arc(struct kp_importer *importer, const struct kp_arc_record *record,
		    uint64_t calls)
{
	const kp_id caller = kp_import_location(importer, record->caller);
	const kp_id callee = kp_import_location(importer, record->callee);

	kp_profile_add_arc(importer->profile,
			   &(struct kp_arc){ importer->process, caller, callee, calls });
}

static void add_bin(struct kp_importer *importer, const struct kp_bin_record *record,
		    struct kp_weight weight)
{
	const struct kp_bin bin = { .metric = kp_import_metric(importer, record->metric),
				    .process = importer->process,
				    .location = kp_import_location(importer, record->location),
				    .cpu = record->cpu,
				    .activity = KP_READ_ONCE(record->activity),
				    .weight = weight };

	importer->is_corrupt |= bin.activity > KP_ACTIVITY_OFF_CPU;
	kp_profile_add_bin(importer->profile, &bin);
}

static void add_stack(struct kp_importer *importer, const struct kp_stack_record *record,
		      struct kp_weight weight)
{
	const struct kp_stack stack = { .metric = kp_import_metric(importer, record->metric),
					.thread = kp_import_thread(importer, record->thread),
					.leaf = kp_import_frame(importer, record->leaf),
					.weight = weight };

	kp_profile_add_stack(importer->profile, &stack);
}

static void add_reading(struct kp_importer *importer, const struct kp_counter_reading *reading)
{
	const void *record = (const char *)importer->view.segment + reading->ref;

	if (reading->kind == KP_RECORD_ARC)
		add_arc(importer, record, reading->weight.value);
	else if (reading->kind == KP_RECORD_BIN)
		add_bin(importer, record, reading->weight);
	else
		add_stack(importer, record, reading->weight);
}

static void add_weight(struct kp_weight *sum, struct kp_weight weight)
{
	sum->value += weight.value;
	sum->samples += weight.samples;
}

static void accumulate_deficit(struct kp_profile *profile, struct kp_table *deficits,
			       struct stack_deficit part)
{
	const struct stack_deficit empty = { .metric = part.metric, .location = part.location };
	const kp_id id = kp_table_intern(deficits, DEFICIT_LAYOUT, &empty);

	if (id == KP_NONE) {
		profile->out_of_memory = true;
		return;
	}
	add_weight(&((struct stack_deficit *)deficits->at)[id].in_bins, part.in_bins);
	add_weight(&((struct stack_deficit *)deficits->at)[id].in_stacks, part.in_stacks);
}

static void add_deficit_stack(struct kp_importer *importer,
			      const struct stack_deficit *stack_deficit)
{
	const struct kp_weight bin_weight = stack_deficit->in_bins;
	const struct kp_weight stack_weight = stack_deficit->in_stacks;

	if (bin_weight.value <= stack_weight.value)
		return;

	const struct kp_stack stack = {
		.metric = stack_deficit->metric,
		.thread = kp_import_thread(importer, 0),
		.leaf = kp_profile_add_frame(importer->profile, KP_NONE, stack_deficit->location),
		.weight = { bin_weight.value - stack_weight.value,
			    bin_weight.samples - KP_MIN(bin_weight.samples, stack_weight.samples) },
	};

	kp_profile_add_stack(importer->profile, &stack);
}

/* Samples whose stacks did not fit get stacks of one frame, so that stacks hold all weight. */
static void replace_lost_stacks(struct kp_importer *importer)
{
	struct kp_profile *profile = importer->profile;
	KP_TABLE(struct stack_deficit) deficits = { .rows = { 0 } };

	for (kp_id id = 0; id < profile->bins.count; id++) {
		const struct kp_bin *bin = &profile->bins.at[id];

		if (bin->process == importer->process)
			accumulate_deficit(profile, &deficits.rows,
					   (struct stack_deficit){ bin->metric, bin->location,
								   .in_bins = bin->weight });
	}
	for (kp_id id = 0; id < profile->stacks.count; id++) {
		const struct kp_stack *stack = &profile->stacks.at[id];

		if (profile->threads.at[stack->thread].process == importer->process)
			accumulate_deficit(
				profile, &deficits.rows,
				(struct stack_deficit){ stack->metric,
							profile->frames.at[stack->leaf].location,
							.in_stacks = stack->weight });
	}
	for (kp_id id = 0; id < deficits.count; id++)
		add_deficit_stack(importer, &deficits.at[id]);
	kp_table_release(&deficits.rows, DEFICIT_LAYOUT);
}

static void add_statistics(struct kp_importer *importer, const struct kp_segment_counters *counters)
{
	bool lost_stacks = counters->generations.may_have_evicted;

	for (kp_id id = 0; id < counters->cpus.count; id++) {
		struct kp_cpu cpu = counters->cpus.at[id];

		cpu.process = importer->process;
		kp_profile_add_cpu(importer->profile, &cpu);
		lost_stacks |= cpu.statistics[KP_STAT_LOST_STACKS] > 0;
	}
	if (lost_stacks && kp_importer_is_valid(importer))
		replace_lost_stacks(importer);
}

static void add_ring(struct kp_importer *importer, const struct kp_trace_reader *reader,
		     kp_ref ring)
{
	const size_t length = kp_trace_get_ring_length(reader, ring);
	struct kp_trace trace = { .calls = kp_memory_allocate(length * sizeof *trace.calls) };
	struct kp_traced_call call = { 0 };

	importer->profile->out_of_memory |= length > 0 && !trace.calls;
	if (!trace.calls)
		return;
	kp_trace_read(reader, ring, &trace, length);
	if (trace.count > 0)
		call.thread = kp_profile_add_thread(importer->profile, importer->process, trace.tid,
						    trace.name);
	for (size_t i = 0; i < trace.count; i++) {
		call.number = trace.calls[i].number;
		call.caller = kp_import_location(importer, trace.calls[i].caller);
		call.callee = kp_import_location(importer, trace.calls[i].callee);
		call.time_ns = trace.calls[i].time_ns;
		call.stack_pointer = trace.calls[i].stack_pointer;
		memcpy(call.arguments, trace.calls[i].arguments, sizeof call.arguments);
		kp_profile_add_traced_call(importer->profile, &call);
	}
	kp_memory_free(trace.calls, length * sizeof *trace.calls);
}

/* An arc implies this even when it counted nothing in the window. */
static void mark_instrumented(struct kp_importer *importer, const struct kp_arc_record *arc)
{
	const kp_id object = kp_import_object(importer, kp_location_object(arc->callee));

	if (object != KP_NONE && object >= KP_PSEUDO_OBJECTS)
		importer->profile->objects.at[object].flags |= KP_OBJECT_INSTRUMENTED;
}

/* Unsampled time belongs to the current metric, or else to the last one whose unit is time. */
static bool receives_unsampled_time(const struct kp_importer *importer, kp_id metric,
				    kp_id candidate)
{
	const struct kp_profile *profile = importer->profile;

	return metric != KP_NONE && profile->metrics.at[metric].unit == KP_UNIT_NANOSECONDS &&
	       (candidate == KP_NONE ||
		candidate != profile->processes.at[importer->process].metric);
}

/* Adds the records that have no counters. Returns the metric of unsampled time, or KP_NONE. */
static kp_id add_metadata(struct kp_importer *importer, unsigned flags)
{
	struct kp_trace_reader reader = { 0 };
	struct kp_record_iterator iterator = { 0 };
	kp_id time_metric = KP_NONE;

	while (kp_importer_is_valid(importer) && kp_next_record(importer->view, &iterator)) {
		if (iterator.kind == KP_RECORD_OBJECT) {
			kp_import_object(importer, iterator.ref);
		} else if (iterator.kind == KP_RECORD_THREAD) {
			kp_import_thread(importer, iterator.ref);
		} else if (iterator.kind == KP_RECORD_ARC) {
			mark_instrumented(importer, iterator.record);
		} else if (iterator.kind == KP_RECORD_METRIC) {
			const kp_id metric = kp_import_metric(importer, iterator.ref);

			time_metric = receives_unsampled_time(importer, metric, time_metric)
					      ? metric
					      : time_metric;
		} else if (iterator.kind == KP_RECORD_RING && !(flags & KP_SNAPSHOT_NO_TRACE)) {
			if (!reader.segment)
				kp_trace_reader_init(&reader, importer->view.segment,
						     (uint32_t)importer->view.size);
			add_ring(importer, &reader, iterator.ref);
		}
	}
	return time_metric;
}

static bool needs_stacks(const struct kp_importer *importer, unsigned flags)
{
	const struct kp_profile *profile = importer->profile;

	return !(flags & KP_SNAPSHOT_FOR_GMON) ||
	       !(profile->objects.at[profile->processes.at[importer->process].executable].flags &
		 KP_OBJECT_INSTRUMENTED);
}

static void add_segment(struct kp_importer *importer, const struct kp_segment_counters *counters,
			unsigned flags)
{
	add_process(importer, counters);

	const struct kp_bin unsampled = { .metric = add_metadata(importer, flags),
					  .process = importer->process,
					  .location = KP_ID_UNSAMPLED,
					  .cpu = KP_NO_CPU,
					  .weight.value = counters->unsampled_ns };

	if (!kp_importer_is_valid(importer))
		return;

	const bool includes_stacks = needs_stacks(importer, flags);

	if (unsampled.metric != KP_NONE && unsampled.weight.value > 0)
		kp_profile_add_stackless_bin(importer->profile, &unsampled);
	for (kp_id id = 0; id < counters->readings.count && kp_importer_is_valid(importer); id++)
		if (includes_stacks || counters->readings.at[id].kind != KP_RECORD_STACK)
			add_reading(importer, &counters->readings.at[id]);
	kp_import_generations(importer, &counters->generations, includes_stacks);
	add_statistics(importer, counters);
}

int kp_snapshot_since(struct kp_profile *profile, struct kp_segment_view view, unsigned flags,
		      struct kp_baseline *baseline, const char **error_message)
{
	struct kp_segment_counters counters;
	int result = kp_read_counters(&counters, view, flags, baseline, error_message);

	if (result == 0 && profile) {
		struct kp_importer importer;

		kp_importer_init(&importer, profile, counters.view);
		if (kp_importer_is_valid(&importer))
			add_segment(&importer, &counters, flags);
		kp_importer_release(&importer);
		if (profile->out_of_memory)
			result = kp_return_errno(error_message, ENOMEM);
		else if (importer.is_corrupt)
			result = kp_return_corrupt_segment(error_message);
	}
	kp_counters_release(&counters);
	return result;
}

int kp_snapshot(struct kp_profile *profile, struct kp_segment_view view, unsigned flags,
		const char **error_message)
{
	return kp_snapshot_since(profile, view, flags, nullptr, error_message);
}
