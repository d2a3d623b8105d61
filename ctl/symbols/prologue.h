/* Detects calls to mcount, to distinguish an uncalled function from an uninstrumented one. */
#pragma once

#include "ctl/symbols/binary.h"

/* The GOT slots through which one object calls mcount. */
struct kp_mcount_slots {
	uint64_t *at; /* to be freed */
	size_t count;
};

struct kp_mcount_slots kp_find_mcount_slots(const struct kp_binary *file);

/* Returns the name of the function or PLT stub that starts at the address, or "". */
typedef const char *kp_entry_name_function(void *context, uint64_t address);

/* Whether the function from `start` to `end` was compiled with -pg. */
bool kp_calls_mcount(const struct kp_binary *file, const struct kp_mcount_slots *slots,
		     uint64_t start, uint64_t end, kp_entry_name_function *get_name, void *context);
