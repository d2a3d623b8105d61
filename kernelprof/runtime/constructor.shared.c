/* Starts libkernelprof.so, which is linked with -z initfirst. */
#include "kernelprof/runtime/runtime.h"

const bool kp_is_archive = false;

[[gnu::constructor]] static void start_runtime(int, char **, char **environment)
{
	kp_start(environment);
}

const char *__asan_default_options(void);

/* AddressSanitizer refuses to run if a preloaded library comes before it. We replace no malloc. */
KP_EXPORT const char *__asan_default_options(void)
{
	return "verify_asan_link_order=0";
}
