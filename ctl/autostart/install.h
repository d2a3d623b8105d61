/*
 * The files that `autostart enable` adds to a sysroot. A service gets a drop-in that preloads the
 * runtime, and a unit that runs its keeper (keeper.h). The kernel gets a unit that starts the
 * collector early in boot, and one that saves the profile while /var is still mounted.
 */
#pragma once

#include <stdint.h>

#include "ctl/autostart/installed.h"

/* Contains the EnvironmentFile= that the keeper writes for each service. */
#define KP_ENVIRONMENT_DIRECTORY "/run/kernelprof"

struct kp_autostart {
	const char *tool;      /* host path of kgmonctl */
	const char *runtime;   /* host path of libkernelprof.so */
	char *const *settings; /* VARIABLE=value, nullptr-terminated */
	const char *output;    /* holds a directory of saved profiles for each unit */
	uint64_t keep;         /* number of profiles to retain */
	const char *pid_file;  /* a keeper's PIDFile=; nullptr in units of release 1.0.0 */
};

[[nodiscard]] bool kp_install_service(struct kp_sysroot *sysroot, const struct kp_service *unit,
				      const struct kp_autostart *autostart, struct kp_error *error);
[[nodiscard]] bool kp_install_kernel(struct kp_sysroot *sysroot,
				     const struct kp_autostart *autostart, struct kp_error *error);
