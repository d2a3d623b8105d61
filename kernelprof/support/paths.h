/* Paths that stay valid after the program changes its directory or its environment. */
#pragma once

#include "lib/shm/segment_directory.h"

/* Prepends the current directory to a relative `name`. `path` is empty if it overflows. */
void kp_make_absolute_path(char path[KP_PATH_BYTES], const char *name);

/* Returns a permanent copy, or nullptr if `text` is nullptr or allocation fails. */
const char *kp_copy_string(const char *text);
