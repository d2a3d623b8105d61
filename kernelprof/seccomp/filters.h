/*
 * A sandbox may kill the process for an unexpected system call. The runtime therefore copies each
 * filter that the program installs, and evaluates it before each of its own system calls. Calls
 * that the probe found fatal under an inherited filter are denied in the same way.
 */
#pragma once

#include <linux/filter.h>
#include <stdint.h>

struct kp_seccomp_filter;

/* Copies `program` and enforces it. Returns nullptr if it is unreadable or allocation fails. */
struct kp_seccomp_filter *kp_add_seccomp_filter(const struct sock_fprog *program);

/* Stops enforcing `filter`, for example because the kernel rejected it. */
void kp_remove_seccomp_filter(struct kp_seccomp_filter *filter);

bool kp_filters_allow(long number, const long arguments[6]);

/* Whether a copied filter answers the call with SIGSYS or by killing. */
bool kp_filters_kill(long number, const long arguments[6]);

/* Whether the sampling signal's handler can read the CPU clock and return. */
bool kp_filters_allow_sampling(void);

uint32_t kp_count_copied_filters(void);

/* Makes every later system call of the runtime fail with EPERM. */
void kp_deny_all_syscalls(void);
