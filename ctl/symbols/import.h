/* Imports symbols from a worker's copy of a profile. */
#pragma once

#include "gmon/model/profile.h"
#include "lib/base/buffer.h"

/*
 * Copies functions and lines, and nothing else, from the .kprof in `encoded`, for the objects whose
 * element of `is_selected` is set. Returns false if `encoded` is not a copy of `profile`.
 */
bool kp_import_symbols(struct kp_profile *profile, const struct kp_buffer *encoded,
		       const bool *is_selected);
