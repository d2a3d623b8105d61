/*
 * The calling thread's CPU-time timer, for when perf is unavailable. It expires at each kernel tick
 * that is charged to the thread, and a tick has the weight of one tick.
 */
#pragma once

#include <signal.h>
#include <stdint.h>

struct kp_process_state;

struct kp_tick_timer {
	int id;
	bool is_running;
	bool is_user_only;
	uint64_t user_ns, system_ns; /* the last readings of the tick-based clocks */
	uint64_t covered_ns;         /* the CPU clock at the start, plus the weights since */
};

/*
 * Returns 0 or a negative errno, and on success replaces any running timer. One that `is_user_only`
 * ignores ticks in the kernel, where its expiry would end an io_uring wait.
 */
[[nodiscard]] int kp_start_tick_timer(bool is_user_only);
void kp_stop_tick_timer(void);

bool kp_is_tick(const siginfo_t *info);

/* The length of the kernel's tick. */
uint64_t kp_get_tick_ns(void);

/* Attributes the ticks since the last call. `now_ns` is the thread's CPU clock. */
void kp_attribute_ticks(struct kp_process_state *process, const ucontext_t *context,
			uint64_t now_ns);
