#include "ctl/target/window.h"

#include <signal.h>

#include "ctl/base/clock.h"
#include "ctl/base/log.h"
#include "ctl/target/control.h"

static constexpr uint64_t POLL_INTERVAL_NS = 100000000;
static constexpr uint64_t PARKED_POLL_INTERVAL_NS = 1000000;

static sigset_t get_fatal_signals(void)
{
	static const int fatal_signals[] = { SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,
					     SIGALRM, SIGUSR1, SIGUSR2, SIGPIPE };
	sigset_t set;

	sigemptyset(&set);
	for (size_t i = 0; i < KP_COUNT_OF(fatal_signals); i++) {
		struct sigaction action;

		if (sigaction(fatal_signals[i], nullptr, &action) == 0 &&
		    action.sa_handler == SIG_DFL)
			sigaddset(&set, fatal_signals[i]);
	}
	return set;
}

/*
 * After an exec the runtime restarts in the mode of its settings, which may be off. A lease also
 * expires while this process is stopped.
 */
static bool maintain_lease(struct kp_target *target, struct kp_lease *lease,
			   size_t old_segment_count, struct kp_error *error)
{
	const struct kp_target_segment *writer = kp_target_get_writer(target);
	struct kp_lease renewed;

	if (writer && writer >= target->segments + old_segment_count &&
	    writer->reader.segment->state.mode != KP_MODE_ON)
		kp_warn("%s executed a program that was not on, so a part of the window is missing",
			kp_format_target(target).text);
	else if (!kp_target_renew_lease(target, lease))
		kp_warn("%s switched itself back while this command was stopped, so a part of the window is missing",
			kp_format_target(target).text);
	else
		return true;
	if (!kp_target_acquire_lease(target, &renewed, error))
		return false;
	*lease = renewed;
	return true;
}

/*
 * Returns the signal that interrupted the wait, or 0. Returns -1 if renewing `lease` fails; it may
 * be nullptr, and `error` then too.
 */
static int wait_for_duration(struct kp_target *target, struct kp_lease *lease, uint64_t duration_ns,
			     const sigset_t *signals, struct kp_error *error)
{
	const uint64_t start = kp_read_clock(CLOCK_MONOTONIC);
	int signal = 0;

	for (uint64_t elapsed_ns = 0; elapsed_ns < duration_ns && signal <= 0 && target->is_running;
	     elapsed_ns = kp_read_clock(CLOCK_MONOTONIC) - start) {
		const struct timespec interval =
			kp_ns_to_timespec(KP_MIN(duration_ns - elapsed_ns, POLL_INTERVAL_NS));

		kp_progress("seconds", elapsed_ns / KP_NS_PER_SECOND,
			    KP_ROUND_UP(duration_ns, KP_NS_PER_SECOND) / KP_NS_PER_SECOND);
		signal = sigtimedwait(signals, nullptr, &interval);

		const size_t old_segment_count = target->segment_count;

		kp_target_refresh(target);
		if (lease && !maintain_lease(target, lease, old_segment_count, error))
			return -1;
	}
	kp_progress_end();
	if (!target->is_running)
		kp_warn("%s exited before the end of the window", kp_format_target(target).text);
	return KP_MAX(signal, 0);
}

static bool is_still_parked(const struct kp_target *target)
{
	const struct kp_target_segment *writer = kp_target_get_writer(target);

	return writer && writer->reader.segment->state.sites_parked;
}

/* A process that was parked records only from its next sample, so the window starts there. */
static int wait_until_unparked(struct kp_target *target, const struct kp_lease *lease,
			       uint64_t timeout_ns, const sigset_t *signals)
{
	const uint64_t deadline = kp_read_clock(CLOCK_MONOTONIC) + timeout_ns;
	const struct timespec interval = kp_ns_to_timespec(PARKED_POLL_INTERVAL_NS);
	int signal = 0;

	while (signal <= 0 && is_still_parked(target) && kp_target_renew_lease(target, lease) &&
	       kp_read_clock(CLOCK_MONOTONIC) < deadline)
		signal = sigtimedwait(signals, nullptr, &interval);
	return KP_MAX(signal, 0);
}

bool kp_record_window(struct kp_target *target, uint64_t duration_ns, struct kp_error *error)
{
	const sigset_t fatal_signals = get_fatal_signals();
	struct kp_lease lease;
	sigset_t old_mask;

	sigprocmask(SIG_BLOCK, &fatal_signals, &old_mask);
	if (!kp_target_acquire_lease(target, &lease, error)) {
		sigprocmask(SIG_SETMASK, &old_mask, nullptr);
		return false;
	}

	int signal = wait_until_unparked(target, &lease, duration_ns, &fatal_signals);

	if (!signal && is_still_parked(target))
		kp_warn("%s ran too little to wake from being parked, so nothing was counted; switch it on first, or use a longer --for",
			kp_format_target(target).text);
	else if (!signal)
		signal = wait_for_duration(target, &lease, duration_ns, &fatal_signals, error);

	kp_target_release_lease(target, &lease);
	sigprocmask(SIG_SETMASK, &old_mask, nullptr);
	if (signal > 0)
		raise(signal);
	return signal >= 0;
}

void kp_wait_for_window(struct kp_target *target, uint64_t duration_ns)
{
	sigset_t none;

	sigemptyset(&none);
	wait_for_duration(target, nullptr, duration_ns, &none, nullptr);
}
