#include "ctl/collector/period_control.h"

#include <errno.h>
#include <stdlib.h>

#include "ctl/base/clock.h"
#include "ctl/collector/perf_records.h"
#include "ctl/collector/session.h"
#include "lib/shm/sampling_control.h"

static constexpr uint64_t DECAYED_PERIOD_NS =
	KP_NS_PER_SECOND / KP_DEFAULT_RATE * KP_RATE_DECAY_FACTOR;
static constexpr uint64_t MIN_PERIOD_NS = 125'000;
/* Half a period of each thread is unsampled, so this bounds that share to about 3%. */
static constexpr double PERIODS_PER_THREAD = 16;
static constexpr double MIN_NEW_THREAD_COUNT = 4;
/* The statistics cover about this many periods of CPU time. */
static constexpr double HISTORY_PERIODS = 128;
/* Threads that all run the same code would otherwise be sampled at the same points. */
static constexpr uint64_t DITHER_INTERVAL_NS = 100'000'000;
/* Replacing the events takes at most this fraction of the time. */
static constexpr uint64_t CHANGE_COST_DIVISOR = 100;
/* The longest that a fork takes between inheriting events and being reported. */
static constexpr uint64_t MAX_FORK_NS = 100'000'000;

static int sample_thread(struct kp_tracee *tracee, struct kp_tracee_thread *thread)
{
	struct kp_perf_sampler *sampler = &tracee->collector->sampler;
	const int error_number =
		kp_perf_sampler_add(sampler, &sampler->sampling, thread->tid, tracee->awaits_exec);

	thread->events.is_sampled = true;
	thread->events.open_ns = tracee->awaits_exec ? 0 : kp_read_clock(CLOCK_MONOTONIC);
	return error_number == -ESRCH ? 0 : error_number;
}

/* One thread's failure, such as a lost permission, does not stop the others. */
int kp_sample_new_threads(struct kp_collector *collector)
{
	int first_error = 0;

	collector->period.has_unsampled_threads = false;
	KP_ID_MAP_FOR_EACH (struct kp_tracee, tracee, collector->tracees) {
		KP_ID_MAP_FOR_EACH (struct kp_tracee_thread, thread, tracee->threads) {
			const int error_number = tracee->is_sampled && !thread->events.is_sampled
							 ? sample_thread(tracee, thread)
							 : 0;

			first_error = first_error ?: error_number;
		}
	}
	return first_error;
}

void kp_stop_sampling(struct kp_collector *collector)
{
	kp_perf_sampler_stop(&collector->sampler);
	kp_read_perf_records(collector);
	KP_ID_MAP_FOR_EACH (struct kp_tracee, tracee, collector->tracees) {
		KP_ID_MAP_FOR_EACH (struct kp_tracee_thread, thread, tracee->threads) {
			free(thread->events.primary_ids);
			thread->events = (struct kp_thread_events){};
			thread->off_cpu.switch_state = (struct kp_switch_state){};
		}
	}
}

/* A fork that was in progress when its thread got events may not have inherited them. */
void kp_inherit_events(struct kp_collector *collector, struct kp_tracee_thread *creator,
		       struct kp_tracee_thread *child, uint64_t fork_ns)
{
	const uint64_t open_ns = creator ? creator->events.open_ns : 0;

	collector->period.new_thread_count++;
	child->events.is_sampled |= creator && creator->events.is_sampled &&
				    (!open_ns || fork_ns > open_ns + MAX_FORK_NS);
	collector->period.has_unsampled_threads |= !child->events.is_sampled;
	if (creator && fork_ns > open_ns)
		creator->events.open_ns = 0;
}

void kp_inherit_full_rate(const struct kp_tracee *tracee)
{
	const struct kp_segment_writer *writer = tracee->writer;

	if (tracee->collector->follows_children && writer->header->state.mode == KP_MODE_ON &&
	    !writer->header->resets && !kp_get_last_switch_ns(&writer->recorder))
		writer->sampling->full_rate_until_ns = tracee->collector->period.full_rate_until_ns;
}

static bool needs_full_rate(const struct kp_tracee *tracee)
{
	struct kp_collector *collector = tracee->collector;
	const struct kp_event *event = &collector->settings.event;
	uint64_t *until_ns = &collector->period.full_rate_until_ns;

	if (tracee->writer) {
		const uint64_t own_until_ns = tracee->writer->sampling->full_rate_until_ns;

		*until_ns = KP_MAX(*until_ns, own_until_ns);
		return kp_needs_full_rate(tracee->writer->header, event, collector->now_ns);
	}
	return tracee->mode == KP_MODE_ON && !tracee->has_runtime &&
	       (collector->now_ns < *until_ns || !kp_event_rate_decays(event));
}

static uint64_t shrink_for_short_threads(struct kp_period_control *control, uint64_t period_ns)
{
	while (control->sampled_ns > HISTORY_PERIODS * (double)period_ns) {
		control->sampled_ns /= 2;
		control->new_thread_count /= 2;
	}
	if (control->new_thread_count < MIN_NEW_THREAD_COUNT)
		return period_ns;

	const uint64_t short_period_ns =
		(uint64_t)(control->sampled_ns / control->new_thread_count / PERIODS_PER_THREAD);

	return 2 * short_period_ns > period_ns ? period_ns : KP_MAX(short_period_ns, MIN_PERIOD_NS);
}

static void replace_events(struct kp_collector *collector, uint64_t period_ns, bool is_dithered)
{
	struct kp_period_control *control = &collector->period;
	const uint64_t start_ns = kp_read_clock(CLOCK_THREAD_CPUTIME_ID);

	kp_stop_sampling(collector);
	kp_perf_sampler_set_period(&collector->sampler,
				   is_dithered ? period_ns - period_ns / 8 +
							 (uint64_t)random() % (period_ns / 4)
					       : period_ns);
	/* The time of a thread that fails here is reported as unsampled. */
	(void)kp_sample_new_threads(collector);
	control->period_ns = period_ns;
	control->next_dither_ns = is_dithered ? collector->now_ns + DITHER_INTERVAL_NS : 0;
	control->next_change_ns =
		collector->now_ns +
		(kp_read_clock(CLOCK_THREAD_CPUTIME_ID) - start_ns) * CHANGE_COST_DIVISOR;
}

static void update_clock_period(struct kp_collector *collector)
{
	struct kp_period_control *control = &collector->period;
	const struct kp_event *event = &collector->settings.event;
	const bool was_full_rate = control->is_full_rate;
	bool is_any_on = false;

	control->is_full_rate = false;
	KP_ID_MAP_FOR_EACH (struct kp_tracee, tracee, collector->tracees) {
		control->is_full_rate |= needs_full_rate(tracee);
		is_any_on |= tracee->mode == KP_MODE_ON && !tracee->has_runtime;
	}

	const uint64_t full_ns = kp_get_clock_period(event);
	const uint64_t base_ns =
		control->is_full_rate
			? full_ns
			: KP_MAX(full_ns, DECAYED_PERIOD_NS + DECAYED_PERIOD_NS / 331);
	const uint64_t short_ns = shrink_for_short_threads(control, base_ns);
	const bool may_shrink = kp_event_rate_decays(event) && (is_any_on || control->is_full_rate);
	const uint64_t period_ns = may_shrink ? short_ns : base_ns;
	const bool is_short = period_ns < base_ns;
	const bool is_due = is_short ? collector->now_ns >= control->next_dither_ns ||
					       2 * period_ns <= control->period_ns
				     : period_ns != control->period_ns;

	if (is_due &&
	    (collector->now_ns >= control->next_change_ns || control->is_full_rate > was_full_rate))
		replace_events(collector, period_ns, is_short);
}

void kp_update_period(struct kp_collector *collector)
{
	if (collector->sampler.tracking.count && collector->settings.event.kind != KP_EVENT_PERF)
		update_clock_period(collector);
	if (collector->period.has_unsampled_threads)
		(void)kp_sample_new_threads(collector);
}
