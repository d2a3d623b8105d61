#include "ctl/top/poller.h"

#include "ctl/base/clock.h"
#include "ctl/base/memory.h"
#include "ctl/symbols/symbols.h"

bool kp_poller_open(struct kp_poller *poller, struct kp_target *target, struct kp_error *error)
{
	*poller = (struct kp_poller){ .target = target,
				      .symbolizer = kp_check_alloc(kp_symbolizer_create()) };
	if (target->is_running)
		poller->counters = kp_counters_open(target->pid);
	poller->window_start_ns = kp_read_clock(CLOCK_MONOTONIC);
	kp_target_refresh(target);
	return kp_advance_baseline(target, &poller->baseline, error);
}

static void read_counters(struct kp_poller *poller)
{
	const struct kp_counts previous = poller->counter_totals;

	poller->counts = poller->counter_totals = kp_counters_read(poller->counters);
	poller->counts.elapsed_ns -= previous.elapsed_ns;
	/* A multiplexed counter is an estimate, and can decrease. */
	for (size_t kind = 0; kind < KP_COUNT_KINDS; kind++)
		poller->counts.by_kind[kind].value -=
			KP_MIN(poller->counts.by_kind[kind].value, previous.by_kind[kind].value);
}

/* The next window starts now in either mode. */
static struct kp_profile *read_profile(struct kp_poller *poller, bool is_cumulative,
				       struct kp_error *error)
{
	const uint64_t now_ns = kp_read_clock(CLOCK_MONOTONIC);

	poller->window_ns = is_cumulative ? 0 : KP_MAX(now_ns - poller->window_start_ns, 1);
	poller->window_start_ns = now_ns;
	kp_target_refresh(poller->target);
	if (is_cumulative && !kp_advance_baseline(poller->target, &poller->baseline, error))
		return nullptr;
	return kp_target_snapshot_since(poller->target, KP_SNAPSHOT_NO_TRACE,
					is_cumulative ? nullptr : &poller->baseline, error);
}

static void release_view(struct kp_poller *poller)
{
	kp_view_destroy(poller->view);
	kp_profile_free(poller->profile);
}

bool kp_poller_read(struct kp_poller *poller, bool is_cumulative, struct kp_error *error)
{
	release_view(poller);
	poller->view = nullptr;
	if (poller->counters)
		read_counters(poller);
	poller->profile = read_profile(poller, is_cumulative, error);
	if (!poller->profile)
		return false;
	kp_check_memory(kp_symbolize(poller->symbolizer, poller->profile, KP_SYMBOLS_FUNCTIONS));
	poller->view = kp_view_create(poller->profile, nullptr);
	return true;
}

void kp_poller_close(struct kp_poller *poller)
{
	release_view(poller);
	kp_target_baseline_release(&poller->baseline);
	kp_counters_close(poller->counters);
	kp_symbolizer_destroy(poller->symbolizer);
}
