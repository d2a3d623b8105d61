/* The kernel collector. It records kernel addresses only, and no per-process data. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ctl/base/clock.h"
#include "ctl/base/memory.h"
#include "ctl/collector/daemon.h"
#include "ctl/collector/kernel_text.h"
#include "ctl/collector/segment_writer.h"
#include "ctl/perf/diagnostics.h"
#include "ctl/perf/sampler.h"
#include "ctl/proc/process.h"
#include "lib/base/procfs.h"
#include "lib/shm/sampling_control.h"

static constexpr uint64_t POLL_INTERVAL_NS = KP_NS_PER_SECOND / 10;
static constexpr pid_t ALL_TASKS = -1;

struct kernel_collector {
	struct kp_event event;
	struct kp_kernel_text text;
	struct kp_perf_sampler sampler;
	struct kp_segment_writer *writer;
	kp_ref thread;
	bool is_initial_pid_namespace;
	bool is_decayed;
	char online_cpus[1024]; /* when the events were opened */
};

static bool is_kernel_address(uint64_t address)
{
	return (int64_t)address < 0 && address < PERF_CONTEXT_MAX;
}

/* Samples of the idle task are dropped, except in interrupt handlers. */
static bool is_idle(const struct kernel_collector *collector, const struct kp_perf_sample *sample)
{
	/* Inside a PID namespace, tasks outside it also have TID 0. */
	if (sample->sample_id.tid != 0 || !collector->is_initial_pid_namespace)
		return false;
	for (size_t i = 0; i < sample->callchain_length; i++)
		if (kp_kernel_text_is_interrupt(&collector->text, sample->callchain[i]))
			return false;
	return true;
}

static void handle_sample(struct kernel_collector *collector, const struct kp_perf_sample *sample,
			  uint16_t cpu)
{
	struct kp_recorder *recorder = &collector->writer->recorder;
	kp_location stack[KP_MAX_STACK_DEPTH];
	size_t depth = 0;

	if (!sample->in_kernel || is_idle(collector, sample))
		return;
	for (size_t i = 0; i < sample->callchain_length && depth < KP_MAX_STACK_DEPTH; i++) {
		if (!is_kernel_address(sample->callchain[i]))
			continue;
		stack[depth] = kp_kernel_text_resolve(&collector->text, recorder,
						      sample->callchain[i] - (depth > 0));
		depth++;
	}
	if (!depth)
		stack[depth++] = kp_location_of(KP_OBJECT_UNKNOWN, 0);
	kp_record_sample(recorder,
			 &(struct kp_sample){ .stack = stack,
					      .depth = depth,
					      .stack_is_whole = depth < PERF_MAX_STACK_DEPTH,
					      .activity = KP_ACTIVITY_SYSTEM,
					      .cpu = cpu,
					      .metric = collector->writer->metric,
					      .thread = collector->thread,
					      .amount = sample->period,
					      .samples = 1 });
}

static void handle_record(void *context, const struct perf_event_header *record,
			  struct kp_ring_buffer *ring)
{
	struct kernel_collector *collector = context;
	struct kp_perf_sample sample;

	if (record->type == PERF_RECORD_SAMPLE &&
	    kp_perf_sampler_parse(&collector->sampler, record, &sample))
		handle_sample(collector, &sample, ring->cpu);
	else
		kp_record_statistic(&collector->writer->recorder, ring->cpu, KP_STAT_LOST_SAMPLES,
				    kp_count_lost_samples(&collector->sampler, ring, record));
}

static int start_sampling(struct kernel_collector *collector, const struct kp_event *event)
{
	struct kp_perf_sampler *sampler = &collector->sampler;

	kp_perf_sampler_stop(sampler);
	kp_ring_set_consume(&sampler->rings, handle_record, collector);
	if (event->kind == KP_EVENT_WALL || event->kind == KP_EVENT_TIMER)
		return -EINVAL;

	const int error_number = kp_perf_sampler_configure(sampler, event, KP_SCOPE_KERNEL);

	/* This also drops interrupts of the idle task, so it is only the fallback for is_idle. */
	sampler->sampling.attributes.exclude_idle =
		!collector->is_initial_pid_namespace && event->kind != KP_EVENT_PERF;
	if (collector->is_decayed && kp_event_rate_decays(event))
		kp_perf_sampler_set_period(sampler,
					   kp_get_clock_period(event) * KP_RATE_DECAY_FACTOR);
	return error_number ?: kp_perf_sampler_add(sampler, &sampler->sampling, ALL_TASKS, false);
}

/* A CPU-wide event cannot be opened on an offline CPU, and stays disabled when its CPU returns. */
static bool update_online_cpus(struct kernel_collector *collector)
{
	char online_cpus[sizeof collector->online_cpus] = "";

	kp_read_small_file("/sys/devices/system/cpu/online", online_cpus, sizeof online_cpus);
	if (strcmp(online_cpus, collector->online_cpus) == 0)
		return false;
	memcpy(collector->online_cpus, online_cpus, sizeof online_cpus);
	return true;
}

static void update_events(struct kernel_collector *collector, uint64_t now_ns)
{
	const bool was_decayed = collector->is_decayed;

	collector->is_decayed =
		!kp_needs_full_rate(collector->writer->header, &collector->event, now_ns);
	if (update_online_cpus(collector) || collector->is_decayed != was_decayed)
		start_sampling(collector, &collector->event);
}

static void apply_event_request(struct kernel_collector *collector)
{
	struct kp_event event;
	uint32_t serial;

	if (!kp_writer_get_event_request(collector->writer, &event, &serial))
		return;
	const int error_number =
		kp_is_same_event(&event, &collector->event) ? 0 : start_sampling(collector, &event);
	if (error_number) {
		start_sampling(collector, &collector->event);
	} else {
		collector->event = event;
		kp_writer_publish_event(collector->writer, &event, true);
	}
	kp_writer_complete_request(collector->writer, serial, error_number, &collector->event);
}

static void destroy_collector(struct kernel_collector *collector)
{
	kp_writer_close(collector->writer);
	kp_perf_sampler_close(&collector->sampler);
	kp_kernel_text_release(&collector->text);
	free(collector);
}

static void run_collector(void *state, int signal_fd)
{
	struct kernel_collector *collector = state;

	for (;;) {
		const int signal =
			kp_ring_set_poll(&collector->sampler.rings, signal_fd, POLL_INTERVAL_NS);
		const uint64_t now = kp_read_clock(CLOCK_MONOTONIC);

		kp_ring_set_consume(&collector->sampler.rings, handle_record, collector);
		kp_expire_lease(collector->writer->header, now);
		if ((signal && signal != KP_COLLECTOR_WAKE_SIGNAL) ||
		    collector->writer->header->state.mode != KP_MODE_ON ||
		    kp_writer_is_unlinked(collector->writer))
			break;
		apply_event_request(collector);
		update_events(collector, now);
		kp_writer_acknowledge(collector->writer, now);
	}
	destroy_collector(collector);
}

static bool init_collector(struct kernel_collector *collector, struct kp_settings settings,
			   struct kp_error *error)
{
	const struct kp_process_identity kernel = { .writer = KP_WRITER_KERNEL, .name = "kernel" };
	struct kp_process_info kthreadd;

	if (!kp_kernel_text_load(&collector->text, error))
		return false;
	collector->is_initial_pid_namespace =
		kp_read_task_info(2, &kthreadd) && kthreadd.is_kernel_thread;
	collector->event = settings.event;
	update_online_cpus(collector);

	const int error_number = start_sampling(collector, &settings.event);

	if (error_number)
		return kp_explain_perf_error(-error_number, 0, &settings.event, error);
	settings.start = KP_MODE_ON;
	collector->writer = kp_writer_open(&settings, &kernel, true, error);
	if (!collector->writer)
		return false;
	collector->writer->header->executable =
		kp_kernel_text_add_object(&collector->text, &collector->writer->recorder);
	collector->thread = kp_writer_add_thread(collector->writer, 0, kernel.name);
	kp_writer_publish_event(collector->writer, &settings.event, true);
	return true;
}

static void *create_collector(const void *, pid_t pid, const struct kp_settings *settings,
			      struct kp_error *error)
{
	if (kp_has_active_segment(settings->segment_directory, pid, 0, KP_WRITER_KERNEL))
		return nullptr;
	struct kernel_collector *collector = kp_xcalloc(1, sizeof *collector);
	if (init_collector(collector, *settings, error))
		return collector;
	destroy_collector(collector);
	return nullptr;
}

bool kp_collect_kernel(const struct kp_settings *settings, struct kp_error *error)
{
	if (geteuid() != 0)
		return kp_error_set(error, "only root may profile the kernel; use sudo");
	if (settings->event.kind == KP_EVENT_WALL)
		return kp_error_set(
			error, "wall time belongs to processes; use --event cpu for the kernel");
	return kp_start_daemon(
		&(const struct kp_daemon_ops){ .start = create_collector, .run = run_collector }, 0,
		settings, error);
}
