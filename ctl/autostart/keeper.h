/*
 * The keeper does for a service what `kgmonctl run` does for a command: it aggregates the segments
 * of its processes and saves one profile. It runs as a separate unit, so it depends on neither the
 * service's sandbox nor its environment.
 */
#pragma once

#include "ctl/autostart/install.h"

/*
 * Writes the service's environment and daemonizes, which tells systemd that the service may start.
 * As with daemon(3), only the child returns. Saves the profile at SIGTERM. If processes outlive
 * the service, another child waits for them and completes that profile.
 */
[[nodiscard]] bool kp_run_service_keeper(struct kp_sysroot *sysroot, const char *name,
					 const struct kp_autostart *autostart,
					 struct kp_error *error);

[[nodiscard]] bool kp_save_kernel_profile(const struct kp_autostart *autostart,
					  struct kp_error *error);
