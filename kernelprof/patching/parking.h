/*
 * In parked mode the process patches the call sites that it executes into no-ops, the hottest
 * first. A flag in the state word is set before the first patch and cleared after the last site is
 * restored, so no window records while a site is parked.
 */
#pragma once

#include "kernelprof/runtime/runtime.h"

/* Called when the thread's park_countdown expires at the site `self`. */
void kp_park_site(uintptr_t self);

/* Restores the sites if the mode is no longer parked, unless another thread holds the lock. */
void kp_try_unpark(void);

/* The same, but waits for the lock. Returns whether all sites are restored. */
bool kp_unpark(void);

/* Restores the sites in any mode and disables patching. Call it before patching is denied. */
void kp_disable_parking(int reason);
