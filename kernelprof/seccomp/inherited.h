/* Seccomp filters that were installed before exec, and so cannot be interpreted. */
#pragma once

/*
 * Probes them, unless KERNELPROF_SAFE_FILTERS covers them all. It must precede the runtime's other
 * system calls. Returns false if that is impossible; the runtime then makes no further call.
 */
bool kp_check_inherited_filters(char *const *environment);

/*
 * Call it after the program installs a filter. If that would kill the probe after an exec, adds
 * KERNELPROF_UNSAFE_FILTER to the environment, which disables the runtime in the new program.
 */
void kp_export_filter_restrictions(void);

/* Whether each filter on the calling thread was probed, declared safe or copied. */
bool kp_filters_are_known(void);
