/* Shared fuzzer helpers. A reader may reject any input, but an accepted profile must be valid. */
#pragma once

#include "gmon/model/profile.h"
#include "lib/elf/symbols.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Aborts, which the fuzzer reports, unless the condition holds. */
void require(bool condition);

/* Saves, reloads, adds, subtracts and selects the profile, and requires that these agree. */
void check_profile_operations(const struct kp_profile *profile);
