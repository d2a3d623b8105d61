/* Instruction field extraction. */
#pragma once

#include <stdint.h>

#include "include/annotations.h"

#define KP_INSTRUCTION_BYTES 4

static inline uint32_t kp_extract_bits(uint32_t instruction, unsigned low, unsigned bits)
{
	return instruction >> low & ((1U << bits) - 1);
}

static inline int64_t kp_extract_signed(uint32_t instruction, unsigned low, unsigned bits)
{
	const int64_t sign = (int64_t)1 << (bits - 1);

	return ((int64_t)kp_extract_bits(instruction, low, bits) ^ sign) - sign;
}
