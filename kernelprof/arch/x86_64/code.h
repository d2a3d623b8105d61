/* Calls to the entry stubs, as machine code. */
#pragma once

#include "kernelprof/arch/arch.h"

/* The entry stubs' addresses, however the exported names are bound. Not callable from C. */
extern const char kp_mcount[], kp_fentry[];

/* Returns the entry stub that the call ending at `self` reaches, through any PLT, or nullptr. */
const char *kp_find_called_stub(uintptr_t self);

bool kp_is_in_rel32_range(uintptr_t from, uintptr_t to);

/* The address that an instruction ending in a 32-bit displacement refers to. */
uintptr_t kp_decode_rel32(uintptr_t end);

/* Encodes a jump to `target` with the same length as `call`. */
struct kp_instruction kp_encode_jump(uintptr_t self, const struct kp_instruction *call,
				     uintptr_t target);

/* Whether kp_replace_instruction can currently replace every byte of `call`. */
bool kp_can_replace_atomically(uintptr_t self, const struct kp_instruction *call);
