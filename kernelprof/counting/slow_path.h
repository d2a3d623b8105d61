/* The slow path of counting. kernelprof/arch/entry.h declares its entry point. */
#pragma once

#include "kernelprof/runtime/process.h"

/* Records the calls made before the runtime started, such as those of ifunc resolvers. */
void kp_record_early_calls(struct kp_process_state *process);
