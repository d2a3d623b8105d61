/*
 * The EnvironmentFile= through which a service gets LD_PRELOAD and its run. It holds the run's key,
 * so only root can read it.
 */
#pragma once

#include <stdint.h>

#include "ctl/autostart/sysroot.h"

/* The caller must have been started by systemd, whose default LD_PRELOAD it inherits. */
[[nodiscard]] bool kp_write_service_environment(struct kp_sysroot *sysroot, const char *name,
						const char *runtime, uint64_t run, uint64_t run_key,
						struct kp_error *error);

/* Rereads the unit's LD_PRELOAD, after its ExecStartPre= commands. */
[[nodiscard]] bool kp_refresh_service_environment(struct kp_sysroot *sysroot, const char *name,
						  const char *runtime, struct kp_error *error);

void kp_remove_service_environment(struct kp_sysroot *sysroot, const char *name);
