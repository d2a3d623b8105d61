/* Waits for the duration of --for. */
#pragma once

#include "ctl/target/target.h"

/*
 * Keeps the target switched on for `duration_ns` or until it exits, and then restores its mode. A
 * signal that would terminate the caller is deferred until the mode is restored.
 */
[[nodiscard]] bool kp_record_window(struct kp_target *target, uint64_t duration_ns,
				    struct kp_error *error);

/* Waits likewise, without changing the mode. */
void kp_wait_for_window(struct kp_target *target, uint64_t duration_ns);
