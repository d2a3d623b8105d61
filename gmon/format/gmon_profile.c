/* Adds a profile to a gmon.out, at the addresses that a mapping gives. */
#include "gmon/format/gmon_file.h"

#include "lib/base/allocator.h"

static bool includes_process(const struct kp_gmon_mapping *mapping, kp_id process)
{
	return !mapping->includes_process || mapping->includes_process[process];
}

static void add_counted_arcs(struct kp_gmon_file *file, const struct kp_profile *profile,
			     const struct kp_gmon_mapping *mapping)
{
	for (kp_id id = 0; id < profile->arcs.count; id++) {
		const struct kp_arc *arc = &profile->arcs.at[id];

		if (includes_process(mapping, arc->process) &&
		    mapping->callee_address[arc->callee] &&
		    !(mapping->skips_arc && mapping->skips_arc[id]))
			kp_gmon_file_add_calls(file, mapping->caller_address[arc->caller],
					       mapping->callee_address[arc->callee], arc->calls);
	}
}

/*
 * Samples must never be added to exact counts, nor appear as calls to an instrumented function that
 * was not called.
 */
static void add_sampled_arc(struct kp_gmon_file *file, const struct kp_profile *profile,
			    const struct kp_gmon_mapping *mapping, const struct kp_frame *frame,
			    uint64_t samples)
{
	const struct kp_object *object =
		&profile->objects.at[profile->locations.at[frame->location].object];
	const uint64_t callee = mapping->callee_address[frame->location];

	if (callee == 0 || (object->flags & KP_OBJECT_INSTRUMENTED))
		return;
	kp_gmon_file_add_calls(file,
			       mapping->caller_address[profile->frames.at[frame->caller].location],
			       callee, samples);
	file->has_sampled_arcs = true;
}

static bool is_sampled_stack(const struct kp_profile *profile, kp_id metric,
			     const struct kp_gmon_mapping *mapping, const struct kp_stack *stack)
{
	return stack->metric == metric && stack->weight.samples > 0 &&
	       includes_process(mapping, profile->threads.at[stack->thread].process);
}

/* Returns at least 1. */
static uint64_t compute_mean_weight(const struct kp_profile *profile, kp_id metric,
				    const struct kp_gmon_mapping *mapping)
{
	struct kp_weight total = { 0 };

	for (kp_id id = 0; id < profile->stacks.count; id++) {
		const struct kp_stack *stack = &profile->stacks.at[id];

		if (is_sampled_stack(profile, metric, mapping, stack)) {
			total.value += stack->weight.value;
			total.samples += stack->weight.samples;
		}
	}
	return KP_MAX(total.value / KP_MAX(total.samples, 1), 1);
}

/* gprof divides time among callers by count, so a count is a weight in units of the mean sample. */
static void add_sampled_arcs(struct kp_gmon_file *file, const struct kp_profile *profile,
			     kp_id metric, const struct kp_gmon_mapping *mapping)
{
	const size_t bytes = profile->frames.count * sizeof(uint64_t);
	uint64_t *weights = kp_memory_allocate(bytes);
	const uint64_t mean_weight = compute_mean_weight(profile, metric, mapping);

	file->out_of_memory |= bytes > 0 && !weights;
	if (!weights)
		return;
	for (kp_id id = 0; id < profile->stacks.count; id++) {
		const struct kp_stack *stack = &profile->stacks.at[id];

		if (is_sampled_stack(profile, metric, mapping, stack))
			weights[stack->leaf] +=
				stack->weight.value ?: stack->weight.samples * mean_weight;
	}
	for (kp_id id = profile->frames.count; id-- > 0;) {
		const struct kp_frame *frame = &profile->frames.at[id];

		if (frame->caller == KP_NONE || weights[id] == 0)
			continue;
		weights[frame->caller] += weights[id];
		add_sampled_arc(file, profile, mapping, frame,
				KP_MAX((weights[id] + mean_weight / 2) / mean_weight, 1));
	}
	kp_memory_free(weights, bytes);
}

void kp_gmon_file_add_profile(struct kp_gmon_file *file, const struct kp_profile *profile,
			      kp_id metric, const struct kp_gmon_mapping *mapping)
{

	for (kp_id id = 0; id < profile->bins.count; id++) {
		const struct kp_bin *bin = &profile->bins.at[id];

		if (bin->metric == metric && includes_process(mapping, bin->process))
			kp_gmon_file_add_weight(file, mapping->weight_address[bin->location],
						bin->weight.value);
	}
	add_counted_arcs(file, profile, mapping);
	if (!mapping->omits_sampled_arcs)
		add_sampled_arcs(file, profile, metric, mapping);
}
