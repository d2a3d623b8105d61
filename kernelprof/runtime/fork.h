/*
 * Each process records to its own segment. fork() is detected by an atfork handler. Any other kind
 * of fork wipes the call cache and caller tables, so the child's first call takes the slow path.
 */
#pragma once

#include "kernelprof/runtime/process.h"

void kp_register_fork_handlers(void);

/* Like kp_get_process, but first initializes the state of a child whose fork went undetected. */
struct kp_process_state *kp_ensure_process(void);

/* False in a vfork child, which shares its parent's memory and must not modify it. */
bool kp_is_own_process(void);
