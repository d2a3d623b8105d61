/* Runs a collector as a daemon, which outlives the command that started it. */
#pragma once

#include "ctl/collector/collector.h"

/* Both functions run in the new process. */
struct kp_daemon_ops {
	/* Returns the state for `run`, or nullptr: a failure if `error` was set, else a no-op. */
	void *(*start)(const void *context, pid_t pid, const struct kp_settings *settings,
		       struct kp_error *error);
	/* Any signal from `signal_fd` but KP_COLLECTOR_WAKE_SIGNAL is a request to exit. */
	void (*run)(void *state, int signal_fd);
	const void *context;
};

/* Returns after ops->start has. Calls of ops->start for the same `pid` are serialized. */
[[nodiscard]] bool kp_start_daemon(const struct kp_daemon_ops *ops, pid_t pid,
				   const struct kp_settings *settings, struct kp_error *error);
