#include "kernelprof/sampling/tick_timer.h"

#include "kernelprof/arch/arch.h"
#include "kernelprof/runtime/threads.h"
#include "kernelprof/sampling/attribution.h"
#include "kernelprof/sampling/sources.h"
#include "kernelprof/signals/masks.h"

/* The calling thread's tick-based CPU clocks: CPUCLOCK_PROF and CPUCLOCK_VIRT. */
#define CLOCK_ALL_TICKS (-4)
#define CLOCK_USER_TICKS (-3)

/* Shorter than any tick, so the timer expires at every tick. */
#define TIMER_INTERVAL_NS 100000
/* A short thread needs this allowance, since its one tick exceeds its CPU time. */
#define MAX_EXCESS_TICKS 3
/* A sandbox that emulates the kernel does not report its tick, and may deliver it late. */
#define MIN_REAL_TICK_NS 900000
#define MAX_EMULATED_DELAY_NS 100000000

/* Its address is the sigval that identifies the runtime's timer signals. */
static _Atomic uint64_t tick_ns;

uint64_t kp_get_tick_ns(void)
{
	struct timespec resolution = { .tv_nsec = 4000000 };

	if (!atomic_load(&tick_ns)) {
		kp_syscall(clock_getres, CLOCK_MONOTONIC_COARSE, &resolution);
		atomic_store(&tick_ns, KP_MAX(kp_timespec_to_ns(resolution), TIMER_INTERVAL_NS));
	}
	return atomic_load(&tick_ns);
}

bool kp_is_tick(const siginfo_t *info)
{
	return info->si_code == SI_TIMER && info->si_value.sival_ptr == &tick_ns;
}

struct tick_times {
	uint64_t user_ns;
	uint64_t system_ns;
};

static uint64_t update_delta(uint64_t *last, uint64_t now)
{
	const uint64_t step = kp_subtract_saturating(now, *last);

	*last += step;
	return step;
}

/* Returns the time that ticks have charged to the thread since the last call. */
static struct tick_times read_tick_times(void)
{
	const uint64_t user_ns = kp_read_clock_ns(CLOCK_USER_TICKS);
	const uint64_t system_ns =
		kp_subtract_saturating(kp_read_clock_ns(CLOCK_ALL_TICKS), user_ns);

	return (struct tick_times){ update_delta(&kp_sampler.timer.user_ns, user_ns),
				    update_delta(&kp_sampler.timer.system_ns, system_ns) };
}

static int create_timer(clockid_t clock, int *id)
{
	/* glibc has no name for the thread's field before 2.41. */
	struct sigevent event = { .sigev_value.sival_ptr = &tick_ns,
				  .sigev_signo = kp_get_sample_signal(),
				  .sigev_notify = SIGEV_THREAD_ID,
				  ._sigev_un._tid = (pid_t)kp_thread.tid };
	const struct itimerspec every_tick = { .it_value.tv_nsec = 1,
					       .it_interval.tv_nsec = TIMER_INTERVAL_NS };
	long error = kp_syscall(timer_create, clock, &event, id);

	if (!error && (error = kp_syscall(timer_settime, *id, 0, &every_tick, 0)))
		kp_syscall(timer_delete, *id);
	return (int)error;
}

int kp_start_tick_timer(bool is_user_only)
{
	int id = 0;
	const int error = create_timer(is_user_only ? CLOCK_USER_TICKS : CLOCK_ALL_TICKS, &id);

	if (error)
		return error;
	kp_stop_tick_timer();
	kp_sampler.timer = (struct kp_tick_timer){ .id = id,
						   .is_running = true,
						   .covered_ns = kp_read_thread_clock(),
						   .is_user_only = is_user_only };
	read_tick_times();
	return 0;
}

void kp_stop_tick_timer(void)
{
	if (kp_sampler.timer.is_running)
		kp_syscall(timer_delete, kp_sampler.timer.id);
	kp_sampler.timer.is_running = false;
}

/*
 * A user-mode tick is delivered at once, unless a mask that bypasses the interposers blocks it, as
 * with sigsuspend or setcontext. That time must not go to the code that unblocks the signal.
 */
static bool was_signal_blocked(struct tick_times times)
{
	return times.user_ns > (kp_get_tick_ns() < MIN_REAL_TICK_NS ? MAX_EMULATED_DELAY_NS
								    : kp_get_tick_ns() * 3 / 2);
}

/* Under load, scheduling correlates with the tick, and a thread can get too many. */
static uint64_t limit_to_cpu_clock(uint64_t weight_ns, uint64_t now_ns)
{
	const uint64_t limit_ns = kp_subtract_saturating(
		now_ns + MAX_EXCESS_TICKS * kp_get_tick_ns(), kp_sampler.timer.covered_ns);

	kp_sampler.timer.covered_ns += KP_MIN(weight_ns, limit_ns);
	return KP_MIN(weight_ns, limit_ns);
}

/* The ticks during one system call merge into a signal on its return, so they are its caller's. */
void kp_attribute_ticks(struct kp_process_state *process, const ucontext_t *context,
			uint64_t now_ns)
{
	struct tick_times times = read_tick_times();
	const bool was_blocked = was_signal_blocked(times);

	times.user_ns = limit_to_cpu_clock(times.user_ns, now_ns);
	times.system_ns = limit_to_cpu_clock(times.system_ns, now_ns);
	/* The timer may have interrupted the call: an io_uring wait, or any on an old kernel. */
	if (times.system_ns && !was_blocked && kp_get_syscall_result(context) == -EINTR)
		kp_avoid_kernel_ticks();
	if (was_blocked || kp_sampler.timer.is_user_only) {
		kp_attribute_to_system(process, times.system_ns,
				       KP_MAX(times.system_ns / kp_get_tick_ns(), 1U));
		times.system_ns = 0;
	}
	if (was_blocked)
		kp_leave_unsampled(process, times.user_ns);
	else
		kp_attribute_to_stack(process, context, times.user_ns + times.system_ns,
				      times.system_ns > times.user_ns ? KP_ACTIVITY_SYSTEM
								      : KP_ACTIVITY_USER);
}
