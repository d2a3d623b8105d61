#define KP_IN_RUNTIME 1
#include "kernelprof/seccomp/filters.h"

#include <linux/seccomp.h>
#include <string.h>

#include "kernelprof/arch/arch.h"
#include "kernelprof/runtime/runtime.h"
#include "kernelprof/seccomp/interpreter.h"
#include "kernelprof/seccomp/probe.h"
#include "kernelprof/support/locked_memory.h"

/* A filter applies to one thread and its descendants, but the runtime honours it on all threads. */
struct kp_seccomp_filter {
	struct kp_seccomp_filter *next;
	_Atomic size_t length; /* 0 once removed */
	struct sock_filter code[];
};

static _Atomic(struct kp_seccomp_filter *) filters;
static _Atomic uint32_t filter_count;
static bool denies_all_syscalls;

struct kp_seccomp_filter *kp_add_seccomp_filter(const struct sock_fprog *program)
{
	/* libseccomp passes invalid pointers, expecting EFAULT, to detect kernel features. */
	if (kp_is_unreadable((uintptr_t)program, sizeof *program) || !program->len ||
	    program->len > BPF_MAXINSNS)
		return nullptr;
	const size_t size = program->len * sizeof(struct sock_filter);
	if (kp_is_unreadable((uintptr_t)program->filter, size))
		return nullptr;
	struct kp_seccomp_filter *filter =
		kp_arena_allocate(&kp_runtime.memory, sizeof *filter + size);
	if (!filter)
		return nullptr;
	memcpy(filter->code, program->filter, size);
	atomic_store(&filter->length, program->len);
	filter->next = atomic_load(&filters);
	while (!atomic_compare_exchange_weak(&filters, &filter->next, filter))
		;
	atomic_fetch_add(&filter_count, 1);
	return filter;
}

void kp_remove_seccomp_filter(struct kp_seccomp_filter *filter)
{
	atomic_store(&filter->length, 0);
	atomic_fetch_sub(&filter_count, 1);
}

uint32_t kp_count_copied_filters(void)
{
	return atomic_load(&filter_count);
}

void kp_deny_all_syscalls(void)
{
	denies_all_syscalls = true;
}

/* As in the kernel, the action with the lowest signed value wins, and then the newest filter. */
static uint32_t run_filters(long number, const long arguments[6])
{
	struct seccomp_data call = { .nr = (int)number,
				     .arch = kp_audit_arch,
				     .instruction_pointer = (uintptr_t)kp_text_start };
	uint32_t result = SECCOMP_RET_ALLOW;

	memcpy(call.args, arguments, sizeof call.args);
	for (const struct kp_seccomp_filter *filter = atomic_load(&filters); filter;
	     filter = filter->next) {
		const uint32_t verdict =
			kp_run_seccomp_filter(filter->code, atomic_load(&filter->length), &call);

		if ((int32_t)(verdict & SECCOMP_RET_ACTION_FULL) <
		    (int32_t)(result & SECCOMP_RET_ACTION_FULL))
			result = verdict;
	}
	return result;
}

/* Returns 0, or the negative errno that the call is to fail with. */
static long check_syscall(long number, const long arguments[6])
{
	if (denies_all_syscalls || kp_is_fatal_call(number, arguments))
		return -EPERM;
	if (!atomic_load(&filters))
		return 0;
	const uint32_t verdict = run_filters(number, arguments);
	const uint32_t action = verdict & SECCOMP_RET_ACTION_FULL;

	if (action == SECCOMP_RET_ERRNO && verdict & SECCOMP_RET_DATA)
		return -(long)(verdict & SECCOMP_RET_DATA);
	return action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG ? 0 : -EPERM;
}

bool kp_filters_allow(long number, const long arguments[6])
{
	return check_syscall(number, arguments) == 0;
}

bool kp_filters_kill(long number, const long arguments[6])
{
	return (int32_t)run_filters(number, arguments) < (int32_t)SECCOMP_RET_ERRNO;
}

bool kp_filters_allow_sampling(void)
{
	return kp_filters_allow(SYS_rt_sigreturn, (const long[6]){}) &&
	       kp_filters_allow(SYS_clock_gettime, (const long[6]){ CLOCK_THREAD_CPUTIME_ID });
}

long kp_filtered_syscall(long number, long a, long b, long c, long d, long e, long f)
{
	const long error = check_syscall(number, (const long[]){ a, b, c, d, e, f });

	if (!error && number == SYS_mmap && kp_locks_future_mappings)
		return kp_map_unlocked(a, b, c, d, e, f);
	return error ? error : kp_raw_syscall(number, a, b, c, d, e, f);
}
