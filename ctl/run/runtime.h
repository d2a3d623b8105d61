/* Locates the runtime and preloads it into commands. */
#pragma once

#include "ctl/base/error.h"

/* Returns the absolute path of the libkernelprof.so of this installation. The caller frees it. */
[[nodiscard]] char *kp_find_runtime(struct kp_error *error);

/* Sets the environment so that child processes load the runtime and may use perf. */
[[nodiscard]] bool kp_preload_runtime(struct kp_error *error);
