#include "kernelprof/sampling/attribution.h"

#include <sys/prctl.h>

#include "kernelprof/core/records.h"
#include "kernelprof/runtime/threads.h"
#include "kernelprof/sampling/stack_walk.h"

#define PROFILER_LOCATION kp_location_of(KP_OBJECT_PROFILER, 0)

bool kp_is_sampling_time(const struct kp_process_state *process)
{
	return kp_is_recording(process->recorder.segment) && kp_is_clock_weighted();
}

static uint16_t get_current_cpu(void)
{
	unsigned cpu = KP_NO_CPU;

	kp_syscall(getcpu, &cpu, 0, 0);
	return (uint16_t)KP_MIN(cpu, KP_NO_CPU);
}

void kp_update_thread_name(struct kp_process_state *process)
{
	char name[KP_THREAD_NAME_BYTES] = "";

	kp_syscall(prctl, PR_GET_NAME, name);
	if (kp_sampler.thread)
		kp_rename_thread(&process->recorder, kp_sampler.thread, name);
	else
		kp_sampler.thread = kp_add_thread(&process->recorder, kp_thread.tid, name);
}

/* If the segment is full, the time stays unaccounted and is reported as unsampled. */
static void record_sample(struct kp_process_state *process, struct kp_sample *sample)
{
	if (!kp_sampler.thread && sample->samples)
		kp_update_thread_name(process);
	sample->metric = kp_sampler.metric;
	sample->thread = kp_sampler.thread;
	if (kp_record_sample(&process->recorder, sample) && kp_is_clock_weighted())
		kp_count(&process->recorder.segment->cpu_accounted_ns, sample->amount);
}

static void record_leaf(struct kp_process_state *process, kp_location leaf, struct kp_sample sample)
{
	sample.stack = &leaf;
	sample.depth = 1;
	record_sample(process, &sample);
}

static void record_overhead(struct kp_process_state *process, uint16_t cpu)
{
	const uint64_t overhead_ns = kp_sampler.overhead_ns;

	kp_sampler.overhead_ns = 0;
	if (overhead_ns && kp_is_recording(process->recorder.segment))
		kp_record_statistic(&process->recorder, cpu, KP_STAT_HANDLER_NS, overhead_ns);
	if (overhead_ns && kp_is_sampling_time(process))
		record_leaf(process, PROFILER_LOCATION,
			    (struct kp_sample){
				    .stack_is_whole = true, .cpu = cpu, .amount = overhead_ns });
	else
		kp_count(&process->recorder.segment->cpu_accounted_ns, overhead_ns);
}

void kp_record_overhead(struct kp_process_state *process)
{
	if (kp_sampler.overhead_ns)
		record_overhead(process, get_current_cpu());
}

void kp_add_overhead_since(uint64_t start_ns)
{
	const uint64_t now_ns = kp_read_thread_clock();
	const uint64_t elapsed_ns = kp_subtract_saturating(now_ns, start_ns);

	kp_sampler.overhead_ns += elapsed_ns;
	kp_sampler.accounted_ns += elapsed_ns;
	kp_sampler.undeducted_ns +=
		kp_subtract_saturating(now_ns, KP_MAX(start_ns, kp_sampler.clock.opened_ns));
}

static void record_stack(struct kp_process_state *process, const ucontext_t *context,
			 uint64_t weight, enum kp_activity activity)
{
	kp_location stack[KP_MAX_STACK_DEPTH];
	struct kp_sample sample = { .stack = stack,
				    .activity = activity,
				    .cpu = get_current_cpu(),
				    .amount = weight,
				    .samples = 1 };

	sample.depth = kp_walk_stack(context, stack, &sample.stack_is_whole);
	record_sample(process, &sample);
	record_overhead(process, sample.cpu);
}

/* Keeps one sample for each decimation_ns of weight, if the source is faster than requested. */
static uint64_t decimate_weight(uint64_t weight_ns)
{
	if (!kp_sampler.decimation_ns)
		return weight_ns;
	const uint64_t total_ns = kp_sampler.decimation_phase_ns + weight_ns;

	kp_sampler.decimation_phase_ns = total_ns % kp_sampler.decimation_ns;
	return total_ns - kp_sampler.decimation_phase_ns;
}

/* Returns the weight to record. A period includes handler time, which is recorded separately. */
static uint64_t account_weight(const struct kp_process_state *process, uint64_t weight_ns,
			       uint64_t max_deduction_ns)
{
	const uint64_t deduction_ns = KP_MIN(kp_sampler.undeducted_ns, max_deduction_ns);

	kp_sampler.undeducted_ns -= deduction_ns;
	if (!kp_is_sampling_time(process))
		return 0;
	const uint64_t net_ns = decimate_weight(weight_ns - deduction_ns);

	kp_sampler.accounted_ns += net_ns;
	return net_ns;
}

void kp_attribute_to_stack(struct kp_process_state *process, const ucontext_t *context,
			   uint64_t weight_ns, enum kp_activity activity)
{
	const uint64_t net_ns = account_weight(process, weight_ns, weight_ns / 2);

	if (net_ns)
		record_stack(process, context, net_ns, activity);
}

void kp_attribute_to_address(struct kp_process_state *process, uintptr_t address,
			     uint64_t weight_ns)
{
	const kp_location leaf = kp_locate_past_address(address);
	const bool is_overhead = leaf == PROFILER_LOCATION;
	const uint64_t net_ns =
		account_weight(process, weight_ns, is_overhead ? weight_ns : weight_ns / 2);

	if (net_ns)
		record_leaf(process, leaf,
			    (struct kp_sample){ .stack_is_whole = is_overhead,
						.cpu = get_current_cpu(),
						.amount = net_ns,
						.samples = 1 });
}

/* A pseudo-function is an object whose path is its name. */
static kp_ref get_system_object(struct kp_process_state *process)
{
	static const struct kp_object_identity identity = { .text_end = 1,
							    .kind = KP_OBJECT_LIBRARY };

	if (!process->sampling.system_object)
		process->sampling.system_object =
			kp_add_object(&process->recorder, &identity, "[system]");
	return process->sampling.system_object;
}

void kp_attribute_to_system(struct kp_process_state *process, uint64_t weight_ns,
			    uint64_t sample_count)
{
	const uint64_t net_ns = account_weight(process, weight_ns, weight_ns);
	const kp_ref object = net_ns ? get_system_object(process) : 0;

	if (object && kp_sampler.decimation_ns)
		sample_count = net_ns / kp_sampler.decimation_ns;
	if (object)
		record_leaf(process, kp_location_of(object, 0),
			    (struct kp_sample){ .stack_is_whole = true,
						.activity = KP_ACTIVITY_SYSTEM,
						.cpu = get_current_cpu(),
						.amount = net_ns,
						.samples = sample_count });
}

void kp_leave_unsampled(const struct kp_process_state *process, uint64_t weight_ns)
{
	account_weight(process, weight_ns, weight_ns);
}

void kp_attribute_events(struct kp_process_state *process, const ucontext_t *context,
			 uint64_t event_count)
{
	if (event_count && kp_is_recording(process->recorder.segment))
		record_stack(process, context, event_count, KP_ACTIVITY_USER);
}

void kp_discard_time_until(struct kp_process_state *process, uint64_t end_ns)
{
	const uint64_t unaccounted_ns = kp_subtract_saturating(end_ns, kp_sampler.accounted_ns);

	kp_sampler.accounted_ns += unaccounted_ns;
	kp_count(&process->recorder.segment->cpu_accounted_ns, unaccounted_ns);
	record_overhead(process, KP_NO_CPU);
}
