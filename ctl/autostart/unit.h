/*
 * The settings of a service that affect profiling. They are parsed from the sysroot's unit files,
 * since systemd may not be running there.
 */
#pragma once

#include "ctl/autostart/sysroot.h"

#define KP_UNIT_DIRECTORY "/etc/systemd/system"
/* Drop-ins apply in the order of their names, and this one must be last. */
#define KP_DROP_IN_NAME "zz-kernelprof.conf"

struct kp_service {
	char *name;    /* after resolving aliases */
	char *preload; /* its LD_PRELOAD, possibly empty, with specifiers unexpanded */
	char *program; /* of its first ExecStart=, or nullptr */
	bool is_early; /* DefaultDependencies=no: it may start before /var is mounted */
	bool has_root_filesystem;
	bool unsets_preload;
	bool sets_preload;          /* if not, `preload` is that of DefaultEnvironment= */
	bool may_write_environment; /* it has both ExecStartPre= and EnvironmentFile= */
	bool denies_timers;         /* SystemCallFilter= denies timer_create or timer_settime */
	bool kills_on_clone;        /* SystemCallFilter= kills a process that calls clone */
};

/* The caller frees the result. The unit need not exist. */
char *kp_resolve_unit_alias(struct kp_sysroot *sysroot, const char *name);

/* Reads the unit and every drop-in but KP_DROP_IN_NAME. Fails if it is missing or masked. */
[[nodiscard]] bool kp_unit_read(struct kp_sysroot *sysroot, const char *name,
				struct kp_service *unit, struct kp_error *error);
void kp_unit_release(struct kp_service *unit);

/* Returns the unit's LD_PRELOAD plus `runtime`, with specifiers unexpanded. The caller frees it. */
char *kp_unit_append_preload(const struct kp_service *unit, const char *runtime);
