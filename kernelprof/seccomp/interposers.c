/* Interposes prctl and syscall, to adapt before the program restricts itself. */
#include <linux/seccomp.h>
#include <stdarg.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "kernelprof/core/control.h"
#include "kernelprof/counting/trace_rings.h"
#include "kernelprof/patching/parking.h"
#include "kernelprof/patching/text_pages.h"
#include "kernelprof/runtime/fork.h"
#include "kernelprof/sampling/sources.h"
#include "kernelprof/seccomp/filters.h"
#include "kernelprof/seccomp/inherited.h"
#include "kernelprof/signals/actions.h"
#include "kernelprof/support/log.h"
#include "kernelprof/support/real_functions.h"

#ifndef PR_SET_MDWE
#define PR_SET_MDWE 65
#endif

/* For the records that follow a filter under which the segment may be unable to grow. */
static constexpr uint32_t RESERVED_SEGMENT_BYTES = 1U << 20;

/* Strict mode allows none of the runtime's system calls. */
static const struct sock_fprog strict_mode = { 1, (struct sock_filter[]){ BPF_STMT(
							  BPF_RET | BPF_K, SECCOMP_RET_KILL) } };

static const struct sock_fprog *get_installed_filter(long number, const long arguments[6])
{
	const bool by_prctl = number == SYS_prctl && (int)arguments[0] == PR_SET_SECCOMP;

	if (by_prctl ? arguments[1] == SECCOMP_MODE_STRICT
		     : number == SYS_seccomp && (int)arguments[0] == SECCOMP_SET_MODE_STRICT)
		return arguments[1] && !by_prctl ? nullptr : &strict_mode;
	if (by_prctl ? arguments[1] == SECCOMP_MODE_FILTER
		     : number == SYS_seccomp && (int)arguments[0] == SECCOMP_SET_MODE_FILTER)
		return (const struct sock_fprog *)arguments[2];
	return nullptr;
}

/* Evaluates the filter, and first undoes the patches and sampling that it would make permanent. */
static struct kp_seccomp_filter *prepare_for_filter(const struct sock_fprog *program)
{
	struct kp_seccomp_filter *filter = kp_add_seccomp_filter(program);

	if (!filter)
		return nullptr;
	const bool can_sample = kp_filters_allow_sampling();
	if (can_sample && kp_filters_allow_patching())
		return filter;
	kp_remove_seccomp_filter(filter);
	kp_disable_parking(EPERM);
	kp_segment_file_reserve(&kp_get_process()->file,
				kp_get_process()->recorder.segment->used + RESERVED_SEGMENT_BYTES);
	if (!can_sample) {
		kp_log_warning_once(
			"the program's seccomp filter ends sampling; calls are still counted");
		kp_restore_sample_signal();
	}
	return kp_add_seccomp_filter(program);
}

static bool is_cycle_counter_disabled(long number, const long arguments[6])
{
#ifdef __x86_64__
	return get_installed_filter(number, arguments) == &strict_mode ||
	       (number == SYS_prctl && (int)arguments[0] == PR_SET_TSC &&
		arguments[1] == PR_TSC_SIGSEGV);
#else
	(void)number, (void)arguments;
	return false;
#endif
}

static void disable_cycle_counter(struct kp_segment *segment)
{
	if (atomic_exchange(&segment->is_cycle_counter_disabled, 1))
		return;
	kp_calibrate_trace(segment);
	if (atomic_load(&segment->state.tracing))
		kp_log_warning(
			"tracing ends here, as the program forbids reading the cycle counter");
	kp_set_tracing(segment, false);
}

static long forward_syscall(long number, const long a[6])
{
	if (number == SYS_prctl && kp_get_real_functions()->prctl)
		return kp_get_real_functions()->prctl((int)a[0], a[1], a[2], a[3], a[4]);
	if (kp_get_real_functions()->syscall)
		return kp_get_real_functions()->syscall(number, a[0], a[1], a[2], a[3], a[4], a[5]);
	return kp_set_errno_result(kp_raw_syscall(number, a[0], a[1], a[2], a[3], a[4], a[5]));
}

static bool is_fork_syscall(long number)
{
#ifdef SYS_fork
	if (number == SYS_fork)
		return true;
#endif
	return number == SYS_clone || number == SYS_clone3;
}

static long intercept_syscall(long number, const long arguments[6])
{
	const struct sock_fprog *program = get_installed_filter(number, arguments);
	const bool denies_writable_code =
		number == SYS_prctl && (int)arguments[0] == PR_SET_MDWE && arguments[1];
	struct kp_seccomp_filter *filter = nullptr;

	if (is_cycle_counter_disabled(number, arguments) && kp_ensure_process() &&
	    kp_is_own_process())
		disable_cycle_counter(kp_get_process()->recorder.segment);
	if ((program || denies_writable_code) && kp_ensure_process() && kp_is_own_process()) {
		if (program)
			filter = prepare_for_filter(program);
		else
			kp_disable_parking(EACCES);
	}
	const long result = forward_syscall(number, arguments);
	if (filter && result < 0)
		kp_remove_seccomp_filter(filter);
	else if (filter)
		kp_export_filter_restrictions();
	if (result >= 0 && number == SYS_io_uring_setup)
		kp_avoid_kernel_ticks();
	if (result == 0 && is_fork_syscall(number))
		kp_ensure_process();
	return result;
}

KP_INTERPOSE long syscall(long number, ...)
{
	long arguments[6];
	va_list list;

	va_start(list, number);
	for (size_t i = 0; i < KP_COUNT_OF(arguments); i++)
		arguments[i] = va_arg(list, long);
	va_end(list);
	return intercept_syscall(number, arguments);
}

KP_INTERPOSE int prctl(int option, ...)
{
	long arguments[6] = { option };
	va_list list;

	va_start(list, option);
	for (size_t i = 1; i < 5; i++)
		arguments[i] = va_arg(list, long);
	va_end(list);
	return (int)intercept_syscall(SYS_prctl, arguments);
}
