/* Off-CPU time of a tracee's threads. off_cpu.c describes the method. */
#pragma once

#include "ctl/collector/attribution.h"
#include "ctl/proc/process.h"

struct kp_collector;

/* From PERF_RECORD_SWITCH. Times are in perf's clock. */
struct kp_switch_state {
	uint64_t switch_out_ns; /* 0 while on a CPU */
	bool was_preempted;
	bool is_valid;          /* a record has arrived, and none was lost since */
	bool was_valid;         /* at the last poll */
	int64_t unexplained_ns; /* neither running nor switched out */
};

struct kp_off_cpu_state {
	uint64_t polled_ns; /* 0 before the first poll */
	struct kp_schedstat schedstat;
	struct kp_switch_state switch_state;
	int64_t blocked_ns;    /* not yet attributed; negative when schedstat lags */
	uint64_t preempted_ns; /* attributed to the thread's next sample */
	bool is_blocked;       /* at `stack`, as of the last poll */
	uint64_t stack_invalidated_ns;
	struct kp_callchain stack;
};

/* Returns 0 if /proc/PID/schedstat and /proc/PID/syscall are readable, or a negative errno. */
[[nodiscard]] int kp_check_off_cpu_access(pid_t pid);
void kp_poll_off_cpu(struct kp_collector *collector);

/* `time` is the timestamp of the perf record. */
void kp_off_cpu_handle_fork(struct kp_tracee_thread *thread, uint64_t time);
void kp_off_cpu_switch_out(struct kp_tracee_thread *thread, uint64_t time, bool is_preempted);
void kp_off_cpu_switch_in(struct kp_tracee_thread *thread, uint64_t time);

/* Attributes preempted_ns to `stack`, or to [runnable] if that is nullptr. */
void kp_attribute_preemption(struct kp_tracee *tracee, struct kp_tracee_thread *thread,
			     const struct kp_callchain *stack);

/* Attributes the remaining time of a thread that is being removed. */
void kp_flush_off_cpu(struct kp_tracee *tracee, struct kp_tracee_thread *thread);
