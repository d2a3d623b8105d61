/* Unwinds the registers and stack dump of a perf sample. */
#pragma once

#include "ctl/collector/address_space.h"
#include "ctl/collector/attribution.h"
#include "ctl/perf/sampler.h"

/* stack->addresses has room for KP_MAX_STACK_DEPTH. `cache` is as in struct kp_unwind_target. */
void kp_unwind_sample(struct kp_address_space *space, const struct kp_perf_sample *sample,
		      void *cache, struct kp_callchain *stack);
