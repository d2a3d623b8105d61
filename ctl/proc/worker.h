/* A child process that parses another user's files without privileges. */
#pragma once

#include <sys/types.h>

#include "lib/base/buffer.h"

struct kp_credentials {
	uid_t uid;
	gid_t gid;
};

struct kp_worker_job {
	struct kp_credentials credentials;
	/* Runs first, still privileged, with every inherited descriptor closed. */
	void (*open_files)(void *context);
	/* Runs with `credentials`, no capabilities, and only system calls that read files. */
	bool (*run)(void *context, struct kp_buffer *output);
	void *context;
};

/*
 * Runs `job` in a child and fills the empty `output`, which the caller must treat as untrusted.
 * Returns false if the child failed. Without CAP_SETUID the child keeps the caller's UID, but
 * still has no capabilities and cannot write.
 */
[[nodiscard]] bool kp_run_worker(const struct kp_worker_job *job, struct kp_buffer *output);
