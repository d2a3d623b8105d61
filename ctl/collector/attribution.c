#include "ctl/collector/attribution.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ctl/base/clock.h"
#include "ctl/base/memory.h"
#include "ctl/collector/session.h"
#include "kernelprof/core/records.h"
#include "lib/shm/sampling_control.h"

#define SYSTEM_LABEL "[system]"

/* The kernel's process CPU clocks: user plus system ticks, user ticks, and precise run time. */
enum cpu_clock {
	CPUCLOCK_PROF,
	CPUCLOCK_VIRT,
	CPUCLOCK_SCHED,
};

struct kp_pending_sample {
	struct kp_tracee_sample sample; /* owns its addresses */
	pid_t tid;
	char name[KP_THREAD_NAME_BYTES];
};

static bool is_clock_event(const struct kp_collector *collector)
{
	return collector->settings.event.kind != KP_EVENT_PERF;
}

/* Returns the label that replaces the sample's stack, or nullptr. */
static const char *get_label(struct kp_tracee *tracee, const struct kp_tracee_sample *sample)
{
	/* During exec, the user registers are still those of the old program. */
	const bool is_during_exec = sample->activity == KP_ACTIVITY_SYSTEM && sample->stack.depth &&
				    !kp_is_code_address(&tracee->space, sample->stack.addresses[0]);

	return sample->label ?: is_during_exec ? SYSTEM_LABEL : nullptr;
}

static size_t resolve_stack(struct kp_tracee *tracee, const struct kp_tracee_sample *sample,
			    kp_location *locations)
{
	const bool has_runtime = tracee->has_runtime || kp_delegates_sampling(tracee);
	size_t depth = 0;

	/* As in the runtime's own samples, runtime frames appear only as the leaf. */
	for (size_t i = 0; i < sample->stack.depth; i++) {
		const uint64_t address = sample->stack.addresses[i];

		if (!has_runtime || !kp_is_runtime_address(&tracee->space, address))
			locations[depth++] = kp_resolve_address(&tracee->space,
								&tracee->writer->recorder, address);
		else if (i == 0)
			locations[depth++] = kp_location_of(KP_OBJECT_PROFILER, 0);
	}
	return depth;
}

static void record_sample(struct kp_tracee *tracee, kp_ref thread,
			  const struct kp_tracee_sample *sample)
{
	struct kp_segment_writer *writer = tracee->writer;
	kp_location locations[KP_MAX_STACK_DEPTH];
	const char *label = get_label(tracee, sample);

	if (label)
		locations[0] = kp_writer_add_label(writer, label);

	const struct kp_sample record = { .stack = locations,
					  .depth = label ? 1
							 : resolve_stack(tracee, sample, locations),
					  .stack_is_whole = label || sample->stack.is_complete,
					  .activity = sample->activity,
					  .cpu = sample->cpu,
					  .metric = writer->metric,
					  .thread = thread,
					  .amount = sample->weight,
					  .samples = sample->sample_count };

	if (!writer->header->executable && !writer->is_shared)
		writer->header->executable =
			kp_add_executable_object(&tracee->space, &writer->recorder);
	if (kp_record_sample(&writer->recorder, &record) && is_clock_event(tracee->collector) &&
	    sample->activity != KP_ACTIVITY_OFF_CPU)
		kp_count(&writer->header->cpu_accounted_ns, sample->weight);
}

static void queue_sample(struct kp_tracee *tracee, const struct kp_tracee_thread *thread,
			 const struct kp_tracee_sample *sample)
{
	struct kp_pending_sample *pending =
		KP_APPEND(tracee->attribution.pending, tracee->attribution.pending_count);
	uint64_t *addresses = kp_xcalloc(sample->stack.depth, sizeof *addresses);

	if (sample->stack.depth)
		memcpy(addresses, sample->stack.addresses, sample->stack.depth * sizeof *addresses);
	*pending = (struct kp_pending_sample){ .sample = *sample, .tid = thread->tid };
	pending->sample.stack.addresses = addresses;
	memcpy(pending->name, thread->name, sizeof pending->name);
}

bool kp_admit_sample(struct kp_tracee *tracee, uint64_t time_ns, uint64_t weight, uint16_t cpu)
{
	tracee->attribution.has_new_samples = true;
	if (!tracee->writer || tracee->has_runtime)
		return tracee->mode == KP_MODE_ON;

	const enum kp_past_state state = kp_get_state_at(&tracee->writer->recorder, time_ns);

	if (state == KP_WAS_OFF)
		tracee->attribution.off_sample_ns += weight;
	else if (state == KP_WAS_UNKNOWN)
		kp_record_statistic(&tracee->writer->recorder, cpu, KP_STAT_LOST_SAMPLES, 1);
	return state == KP_WAS_RECORDING;
}

void kp_attribute_sample(struct kp_tracee *tracee, struct kp_tracee_thread *thread,
			 const struct kp_tracee_sample *sample)
{
	if (tracee->writer_failed)
		return;
	if (!tracee->writer) {
		queue_sample(tracee, thread, sample);
		return;
	}
	if (!thread->ref)
		thread->ref = kp_writer_add_thread(tracee->writer, thread->tid, thread->name);
	record_sample(tracee, thread->ref, sample);
}

/* Records the pending samples of `tracee` in the segment of `owner`, if that has one. */
static void move_pending_samples(struct kp_tracee *tracee, struct kp_tracee *owner)
{
	struct kp_attribution *state = &tracee->attribution;

	for (size_t i = 0; i < state->pending_count; i++) {
		const struct kp_pending_sample *pending = &state->pending[i];

		if (owner->writer)
			record_sample(
				owner,
				kp_writer_add_thread(owner->writer,
						     owner == tracee ? pending->tid : owner->pid,
						     pending->name),
				&pending->sample);
		free(pending->sample.stack.addresses);
	}
	free(state->pending);
	state->pending = nullptr;
	state->pending_count = 0;
}

void kp_flush_pending_samples(struct kp_tracee *tracee)
{
	move_pending_samples(tracee, tracee);
}

static struct kp_process_identity get_identity(const struct kp_tracee *tracee)
{
	struct kp_process_identity identity = {
		.pid = (uint32_t)tracee->pid,
		.parent_pid = (uint32_t)tracee->parent_pid,
		.start_ticks = tracee->start_ticks,
		.is_descendant = tracee->pid != tracee->collector->root_pid,
		.writer = tracee->has_runtime ? KP_WRITER_WALL : KP_WRITER_COLLECTOR,
	};
	struct stat namespace;

	/* The PID is as the collector sees it, so record the collector's namespace. */
	if (stat("/proc/self/ns/pid", &namespace) == 0)
		identity.pid_namespace = namespace.st_ino;
	memcpy(identity.name, tracee->name, sizeof tracee->name);
	return identity;
}

bool kp_tracee_open_writer(struct kp_tracee *tracee, struct kp_error *error)
{
	const struct kp_process_identity identity = get_identity(tracee);
	struct kp_settings settings = tracee->collector->settings;

	settings.start = tracee->mode;
	struct kp_segment_writer *writer =
		kp_writer_open(&settings, &identity, !tracee->collector->follows_children, error);
	tracee->writer_failed = !writer;
	tracee->writer = writer;
	if (writer) {
		writer->header->executable =
			kp_add_executable_object(&tracee->space, &writer->recorder);
		kp_inherit_full_rate(tracee);
		kp_writer_publish_event(writer, &settings.event, !tracee->has_runtime);
	}
	kp_flush_pending_samples(tracee);
	return writer != nullptr;
}

void kp_tracee_ensure_writer(struct kp_tracee *tracee)
{
	struct kp_error error;

	if (!tracee->writer && !tracee->writer_failed && !kp_tracee_open_writer(tracee, &error))
		kp_session_warn(tracee, &error);
}

static void record_observed_time(struct kp_tracee *tracee)
{
	if (!tracee->writer)
		return;
	if (!tracee->has_runtime && !kp_delegates_sampling(tracee))
		kp_count(&tracee->writer->header->cpu_observed_ns,
			 tracee->attribution.unrecorded_ns);
	tracee->attribution.unrecorded_ns = 0;
}

/*
 * The observed time of a shared segment is the process's CPU clock, which the runtime stores too.
 * Time spent off is exact if the mode did not change, and otherwise estimated from the samples.
 */
static void account_shared_time(struct kp_tracee *tracee, uint64_t clock_ns)
{
	struct kp_segment *header = tracee->writer->header;
	struct kp_attribution *state = &tracee->attribution;
	const uint64_t observed_ns = header->cpu_observed_ns.value;
	const uint64_t total_ns = KP_MAX(KP_MAX(clock_ns, observed_ns), tracee->cpu_times.total_ns);
	const bool was_always_off =
		!kp_is_recording(header) &&
		kp_get_last_switch_ns(&tracee->writer->recorder) <= state->clock_read_ns;

	kp_count(&header->cpu_accounted_ns, was_always_off || !is_clock_event(tracee->collector)
						    ? total_ns - tracee->cpu_times.total_ns
						    : state->off_sample_ns);
	header->cpu_observed_ns.value = total_ns;
	tracee->cpu_times.total_ns = total_ns;
	state->clock_read_ns = tracee->collector->now_ns;
	state->off_sample_ns = 0;
}

/* Until a child has a segment or calls exec, as after vfork, it counts as its parent. */
static void flush_without_writer(struct kp_tracee *tracee)
{
	struct kp_tracee *parent = kp_id_map_find(&tracee->collector->tracees, tracee->parent_pid);

	if (!tracee->has_called_exec && parent && kp_delegates_sampling(parent) &&
	    parent->space.runtime_start == tracee->space.runtime_start)
		move_pending_samples(tracee, parent);
	else
		kp_tracee_ensure_writer(tracee);
}

void kp_tracee_close_writer(struct kp_tracee *tracee)
{
	struct kp_attribution *state = &tracee->attribution;

	if (state->pending_count)
		kp_open_runtime_segment(tracee);
	if (state->pending_count)
		flush_without_writer(tracee);
	state->exec_surplus_ns = 0;
	if (kp_delegates_sampling(tracee)) {
		account_shared_time(tracee, 0);

		const uint64_t accounted_ns = tracee->writer->header->cpu_accounted_ns.value;

		state->exec_surplus_ns =
			accounted_ns - KP_MIN(accounted_ns, tracee->cpu_times.total_ns);
	}
	kp_tracee_release_writer(tracee);
}

void kp_tracee_release_writer(struct kp_tracee *tracee)
{
	record_observed_time(tracee);
	kp_writer_close(tracee->writer);
	tracee->writer = nullptr;
	tracee->writer_failed = false;
	kp_reset_object_refs(&tracee->space);
	KP_ID_MAP_FOR_EACH (struct kp_tracee_thread, thread, tracee->threads)
		thread->ref = 0;
	if (tracee->mirror.fd >= 0)
		close(tracee->mirror.fd);
	tracee->mirror =
		(struct kp_runtime_mirror){ .fd = -1, .has_been_on = tracee->mirror.has_been_on };
}

static uint64_t read_cpu_clock(pid_t pid, enum cpu_clock kind)
{
	return kp_read_clock((clockid_t)(~(unsigned)pid << 3 | kind));
}

struct kp_cpu_times kp_read_cpu_times(pid_t pid)
{
	const uint64_t user_and_system = read_cpu_clock(pid, CPUCLOCK_PROF);
	const uint64_t user = read_cpu_clock(pid, CPUCLOCK_VIRT);

	return (struct kp_cpu_times){ read_cpu_clock(pid, CPUCLOCK_SCHED),
				      user_and_system > user ? user_and_system - user : 0 };
}

/*
 * With exclude_kernel, system time cannot be attributed to a function, so it goes to [system]. The
 * tick-based clock is imprecise, so the weight is capped at the unaccounted CPU time.
 */
static void attribute_system_time(struct kp_tracee *tracee)
{
	struct kp_tracee_sample sample = { .label = SYSTEM_LABEL,
					   .activity = KP_ACTIVITY_SYSTEM,
					   .cpu = KP_NO_CPU,
					   .weight = tracee->attribution.system_backlog_ns };

	if (tracee->writer) {
		const uint64_t observed = tracee->writer->header->cpu_observed_ns.value;
		const uint64_t accounted = tracee->writer->header->cpu_accounted_ns.value;

		sample.weight =
			KP_MIN(sample.weight, observed > accounted ? observed - accounted : 0);
	}
	if (!sample.weight || !tracee->threads.count)
		return;
	tracee->attribution.system_backlog_ns -= sample.weight;
	kp_attribute_sample(tracee, tracee->threads.entries[0].value, &sample);
}

void kp_account_cpu_time(struct kp_tracee *tracee)
{
	tracee->attribution.has_new_samples = false;
	if (kp_delegates_sampling(tracee)) {
		account_shared_time(tracee, read_cpu_clock(tracee->pid, CPUCLOCK_SCHED));
		return;
	}

	const struct kp_cpu_times last = tracee->cpu_times;
	const struct kp_cpu_times now = kp_read_cpu_times(tracee->pid);

	tracee->cpu_times.total_ns = KP_MAX(last.total_ns, now.total_ns);
	tracee->cpu_times.system_ns = KP_MAX(last.system_ns, now.system_ns);
	tracee->has_exited |= now.total_ns == 0 && kill(tracee->pid, 0) != 0 && errno == ESRCH;
	if (tracee->mode != KP_MODE_ON || tracee->has_runtime || tracee->awaits_exec ||
	    !is_clock_event(tracee->collector))
		return;
	tracee->attribution.unrecorded_ns += tracee->cpu_times.total_ns - last.total_ns;
	record_observed_time(tracee);
	if (tracee->collector->sampler.sampling.attributes.exclude_kernel) {
		tracee->attribution.system_backlog_ns +=
			tracee->cpu_times.system_ns - last.system_ns;
		attribute_system_time(tracee);
	}
}
