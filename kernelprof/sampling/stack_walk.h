/* Unwinds the stack that a sample interrupted. */
#pragma once

#include <ucontext.h>

#include "include/segment.h"

/* Stores the frames innermost first and returns the depth, at least 1. Requires isolation. */
size_t kp_walk_stack(const ucontext_t *context, kp_location stack[KP_MAX_STACK_DEPTH],
		     bool *is_complete);

/* Locates an address that was executed earlier, in an object that may since have been unloaded. */
kp_location kp_locate_past_address(uintptr_t address);
