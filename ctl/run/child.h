/* The command of `kgmonctl run`: started as by a shell, with signals forwarded to it. */
#pragma once

#include <signal.h>
#include <stdint.h>
#include <sys/types.h>

#include "ctl/base/error.h"

struct kp_child {
	pid_t pid;
	int sync_fd; /* carries the start request, and the errno of a failed exec */
	sigset_t blocked_signals;
	bool got_terminal_sigint;
	/* Valid after it has exited: */
	int status;      /* as a shell reports it */
	int signal;      /* that killed it, or 0 */
	uint64_t cpu_ns; /* with the descendants that were waited for */
};

/*
 * Forks a child that blocks before exec, and exits if the caller exits first. Permanently blocks
 * the signals that would terminate the caller.
 */
[[nodiscard]] bool kp_child_fork(struct kp_child *child, char *const *argv, struct kp_error *error);

/*
 * Lets the child exec, and redirects the caller's standard input and output to /dev/null, so that
 * pipes close with the command's. Returns 0, or the errno of exec; `status` is then 126 or 127.
 */
int kp_child_exec(struct kp_child *child);

/* Forwards signals for at most `timeout_ns`. Returns whether the child has exited. */
bool kp_child_wait(struct kp_child *child, uint64_t timeout_ns);

/* If Ctrl-C killed the child, raises SIGINT: only then does a shell stop its script. */
void kp_child_propagate_sigint(const struct kp_child *child);
