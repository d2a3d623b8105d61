#include "kernelprof/sampling/sources.h"

#include "kernelprof/core/control.h"
#include "kernelprof/patching/parking.h"
#include "kernelprof/signals/actions.h"
#include "kernelprof/support/log.h"
#include "lib/shm/sampling_control.h"

#define HEARTBEAT_NS (KP_RATE_DECAY_FACTOR * KP_NS_PER_SECOND / KP_DEFAULT_RATE)
#define RETRY_SIGNALS 256
/* A period that aliases with the workload lasts only 16 samples, then 32, and then always 64. */
#define FIRST_PERIOD_SAMPLES 16U
#define MAX_PERIOD_DOUBLINGS 2U

/* An error that perf will repeat for one event serial, so that no thread retries it. */
static struct rejection {
	_Atomic int error;
	_Atomic uint32_t serial;
} clock_rejection, counter_rejection;

static _Atomic bool avoids_kernel_ticks;

void kp_avoid_kernel_ticks(void)
{
	avoids_kernel_ticks = true;
}

bool kp_is_sample(const siginfo_t *info)
{
	return kp_is_tick(info) || info->si_code == POLL_IN || info->si_code == POLL_HUP;
}

static int get_rejection(const struct rejection *rejection)
{
	return rejection->serial == kp_sampler.event_serial ? rejection->error : 0;
}

static void report_perf_error(struct kp_process_state *process, struct rejection *rejection,
			      int error)
{
	if (error == -EACCES || error == -EPERM || error == -ENOSYS || error == -ENOENT) {
		rejection->error = error;
		rejection->serial = kp_sampler.event_serial;
	}
	if (!kp_sampler.is_delegated && !kp_sampler.clock.perf.page)
		process->recorder.segment->perf_error = -error;
}

static uint64_t get_requested_interval(const struct kp_event *event)
{
	const uint64_t min_interval_ns = KP_NS_PER_SECOND / KP_MAX_RATE;
	const uint64_t interval = event->period && event->kind != KP_EVENT_PERF
					  ? event->period
					  : KP_NS_PER_SECOND / kp_get_event_rate(event);

	return KP_MAX(interval, min_interval_ns);
}

static void apply_event(struct kp_process_state *process, const struct kp_event *event,
			uint32_t serial)
{
	struct kp_segment *segment = process->recorder.segment;

	kp_perf_close(&kp_sampler.counter);
	kp_sampler.has_event = true;
	kp_sampler.event_serial = serial;
	kp_sampler.event_kind = (uint8_t)event->kind;
	kp_sampler.retry_countdown = 0;
	kp_sampler.interval_ns = get_requested_interval(event);
	kp_sampler.metric = kp_add_metric(&process->recorder, event);
	if (segment->metric && segment->adopted_serial == serial)
		return;
	segment->perf_error = 0;
	kp_log_debug("sampling ", event->name);
}

static void sync_counter(struct kp_process_state *process, const struct kp_event *event)
{
	if (kp_sampler.event_kind != KP_EVENT_PERF || !kp_is_recording(process->recorder.segment)) {
		kp_perf_close(&kp_sampler.counter);
		return;
	}
	if (kp_sampler.counter.page)
		return;
	const int error = get_rejection(&counter_rejection)
				  ?: kp_perf_open_counter(&kp_sampler.counter, event);
	if (!error)
		return;
	report_perf_error(process, &counter_rejection, error);
	process->recorder.segment->perf_error = -error;
	kp_log_warning_once(
		"cannot count ", event->name, " (", kp_describe_errno(error),
		"), so CPU time is sampled; kgmonctl run --event lists the available events");
	kp_sampler.event_kind = KP_EVENT_CPU;
	kp_sampler.metric = kp_add_metric(&process->recorder, &(struct kp_event){});
}

static bool is_period_expired(const struct kp_task_clock *clock)
{
	if (clock->is_lead_in)
		return clock->sample_count;
	return kp_is_clock_weighted() &&
	       clock->sample_count >=
		       FIRST_PERIOD_SAMPLES << KP_MIN(kp_sampler.open_count, MAX_PERIOD_DOUBLINGS);
}

static int open_clock(uint64_t interval_ns, uint64_t delay_ns)
{
	if (kp_sampler.clock.interval_ns != interval_ns && kp_is_clock_weighted()) {
		kp_sampler.open_count = 0;
		return kp_open_lead_in(interval_ns, delay_ns);
	}
	kp_sampler.open_count++;
	return kp_open_periodic_clock(interval_ns, delay_ns);
}

/* Returns whether the thread has a clock that is fit for `interval_ns`. */
static bool sync_clock(struct kp_process_state *process, uint64_t interval_ns, uint64_t delay_ns)
{
	const struct kp_task_clock *clock = &kp_sampler.clock;

	if (kp_sampler.event_kind == KP_EVENT_TIMER || kp_runtime.is_under_valgrind)
		return false;
	if (clock->interval_ns == interval_ns && !is_period_expired(clock))
		return true;
	if (!kp_sampler.retry_countdown) {
		const int error =
			get_rejection(&clock_rejection) ?: open_clock(interval_ns, delay_ns);

		if (!error)
			return true;
		kp_sampler.retry_countdown = RETRY_SIGNALS;
		if (clock->is_lead_in || clock->interval_ns > interval_ns)
			kp_close_task_clock();
		report_perf_error(process, &clock_rejection, error);
	}
	return clock->perf.page;
}

static void sync_timer(struct kp_process_state *process, bool is_user_only)
{
	if (kp_sampler.timer.is_running && kp_sampler.timer.is_user_only == is_user_only)
		return;
	const int error = kp_start_tick_timer(is_user_only);

	if (!error || kp_sampler.timer.is_running)
		return;
	kp_disable_parking(ETIME);
	if (kp_sampler.is_delegated)
		return;
	process->recorder.segment->timer_error = -error;
	if (!kp_sampler.counter.page)
		kp_log_warning_once(
			"a thread cannot be sampled, as its timer cannot be created (",
			kp_describe_errno(error),
			"); its calls are counted, and its time is reported as unsampled");
}

static void set_decimation(uint64_t interval_ns, uint64_t source_interval_ns)
{
	const uint64_t decimation_ns = interval_ns > source_interval_ns ? interval_ns : 0;

	if (decimation_ns && decimation_ns != kp_sampler.decimation_ns)
		kp_sampler.decimation_phase_ns = kp_get_random(decimation_ns);
	kp_sampler.decimation_ns = decimation_ns;
}

static void sync_time_source(struct kp_process_state *process, bool needs_full_rate,
			     uint64_t delay_ns)
{
	const uint64_t interval_ns = needs_full_rate ? kp_sampler.interval_ns : HEARTBEAT_NS;
	const bool is_sampling = needs_full_rate || (kp_is_clock_weighted() &&
						     kp_is_recording(process->recorder.segment));

	if (sync_clock(process, KP_MIN(interval_ns, HEARTBEAT_NS), delay_ns)) {
		kp_stop_tick_timer();
		set_decimation(interval_ns, HEARTBEAT_NS);
	} else {
		kp_close_task_clock();
		sync_timer(process, !is_sampling || avoids_kernel_ticks);
		set_decimation(is_sampling ? interval_ns : 0, kp_get_tick_ns());
	}
}

static enum kp_source get_time_source(void)
{
	return kp_sampler.clock.perf.page    ? KP_SOURCE_PERF_CLOCK
	       : kp_sampler.timer.is_running ? KP_SOURCE_TICK
					     : KP_SOURCE_NONE;
}

static void count_source(struct kp_process_sampling *sampling, enum kp_source source, int change)
{
	if (source == KP_SOURCE_PERF_CLOCK)
		sampling->clock_thread_count += (uint32_t)change;
	else if (source == KP_SOURCE_TICK)
		sampling->timer_thread_count += (uint32_t)change;
}

/* Publishes the rate before decay. One thread's fallback does not hide the others' perf clocks. */
static void publish_source(struct kp_process_state *process, const struct kp_event *event)
{
	struct kp_segment *segment = process->recorder.segment;
	const enum kp_source source =
		kp_sampler.event_kind == KP_EVENT_PERF ? KP_SOURCE_PERF_COUNTER
		: kp_sampler.event_kind != KP_EVENT_TIMER && process->sampling.clock_thread_count
			? KP_SOURCE_PERF_CLOCK
			: get_time_source();
	const uint64_t interval_ns = source == KP_SOURCE_TICK
					     ? KP_MAX(kp_sampler.interval_ns, kp_get_tick_ns())
					     : kp_sampler.interval_ns;

	segment->metric = kp_sampler.metric;
	segment->source_rate =
		source == KP_SOURCE_PERF_COUNTER && event->period
			? 0
			: (uint32_t)((KP_NS_PER_SECOND + interval_ns / 2) / interval_ns);
	segment->source = source;
	segment->adopted_serial = kp_sampler.event_serial;
}

/* Returns whether the thread's event has changed. */
static bool sync_event(struct kp_process_state *process, const struct kp_event *event,
		       uint32_t serial)
{
	const bool is_new = !kp_sampler.has_event || serial != kp_sampler.event_serial;
	const uint8_t previous_kind = kp_sampler.event_kind;

	if (is_new)
		apply_event(process, event, serial);
	sync_counter(process, event);
	return is_new || kp_sampler.event_kind != previous_kind;
}

void kp_sync_sources(struct kp_process_state *process, uint64_t delay_ns)
{
	struct kp_segment *segment = process->recorder.segment;
	const uint64_t now_ns = kp_read_clock_ns(CLOCK_MONOTONIC);
	const enum kp_source previous_source = get_time_source();
	struct kp_event event;
	uint32_t serial;

	if (!kp_owns_sample_signal || kp_sampler.is_paused)
		return;
	kp_expire_lease(segment, now_ns);
	const bool has_event =
		!kp_sampler.is_delegated && kp_get_requested_event(segment, &event, &serial);
	/* Even while a controller is writing the event, a new thread needs a heartbeat. */
	if (!has_event && !kp_sampler.is_delegated && previous_source != KP_SOURCE_NONE)
		return;
	const bool is_new_event = has_event && sync_event(process, &event, serial);

	sync_time_source(process,
			 has_event && kp_is_clock_weighted() &&
				 kp_needs_full_rate(segment, &event, now_ns),
			 delay_ns);
	const bool is_new_source = get_time_source() != previous_source;

	if (is_new_source) {
		count_source(&process->sampling, previous_source, -1);
		count_source(&process->sampling, get_time_source(), 1);
	}
	if (is_new_event || (has_event && is_new_source))
		publish_source(process, &event);
}

void kp_stop_sources(struct kp_process_state *process)
{
	count_source(&process->sampling, get_time_source(), -1);
	kp_stop_tick_timer();
	kp_close_task_clock();
	kp_perf_close(&kp_sampler.counter);
	kp_sampler.retry_countdown = 0;
}
