/* Runs a seccomp filter as the kernel would. The filter need not be valid. */
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdint.h>

/* Returns a SECCOMP_RET_ value. A filter that ends without returning allows the call. */
uint32_t kp_run_seccomp_filter(const struct sock_filter *code, size_t length,
			       const struct seccomp_data *call);
