/*
 * The two instructions that need inline assembly:
 *
 * kp_raw_syscall makes a system call, and returns its result or a negative errno kp_read_cycles
 * reads the counter that stamps trace entries
 */
#pragma once

#include <stdint.h>

#include "include/annotations.h"

#if defined(__x86_64__)

static inline long kp_raw_syscall(long number, long a, long b, long c, long d, long e, long f)
{
	register long r10 __asm__("r10") = d;
	register long r8 __asm__("r8") = e;
	register long r9 __asm__("r9") = f;

	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
			 : "rcx", "r11", "memory");
	return number;
}

static inline uint64_t kp_read_cycles(void)
{
	return __builtin_ia32_rdtsc();
}

#elif defined(__aarch64__)

static inline long kp_raw_syscall(long number, long a, long b, long c, long d, long e, long f)
{
	register long x8 __asm__("x8") = number;
	register long x0 __asm__("x0") = a;
	register long x1 __asm__("x1") = b;
	register long x2 __asm__("x2") = c;
	register long x3 __asm__("x3") = d;
	register long x4 __asm__("x4") = e;
	register long x5 __asm__("x5") = f;

	__asm__ volatile("svc 0"
			 : "+r"(x0)
			 : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
			 : "memory");
	return x0;
}

static inline uint64_t kp_read_cycles(void)
{
	uint64_t cycles;

	__asm__ volatile("mrs %0, cntvct_el0" : "=r"(cycles));
	return cycles;
}

#else
#error "kernelprof runs on x86-64 and aarch64"
#endif
