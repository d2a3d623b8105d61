#include "kernelprof/support/helper_task.h"

#include <sys/single_threaded.h>

#include "kernelprof/runtime/runtime.h"
#include "kernelprof/sampling/sampler.h"
#include "kernelprof/seccomp/filters.h"
#include "kernelprof/support/stacks.h"

/* glibc's clone, under the name that no sanitizer intercepts. */
int __clone(int (*function)(void *), void *stack, int flags, void *argument, ...);

struct task {
	void (*function)(void *);
	void *argument;
};

static int run_task(void *argument)
{
	const struct task *task = argument;

	/* Unlike a clone without CLONE_FILES, this does not copy a large descriptor table. */
	kp_syscall(close_range, 0, ~0U, CLOSE_RANGE_UNSHARE);
	task->function(task->argument);
	kp_sampler.overhead_ns += kp_read_clock_ns(CLOCK_THREAD_CPUTIME_ID);
	return 0;
}

static bool can_start_task(void)
{
	return !kp_runtime.is_under_valgrind &&
	       kp_filters_allow(SYS_clone, (const long[6]){ KP_HELPER_CLONE_FLAGS }) &&
	       kp_filters_allow(SYS_exit, (const long[6]){});
}

bool kp_run_in_helper_task(void (*function)(void *), void *argument)
{
	if (__libc_single_threaded || !can_start_task()) {
		function(argument);
		return true;
	}
	struct kp_private_stack *stack = kp_stack_acquire();
	if (!stack)
		return false;

	const int saved_errno = errno;
	const long pid = kp_syscall(getpid);
	const int tid = __clone(run_task, stack->bottom + KP_STACK_BYTES, KP_HELPER_CLONE_FLAGS,
				&(struct task){ function, argument });

	errno = saved_errno;
	/* CLONE_VFORK resumes us when the task starts to exit. Wait until it no longer exists. */
	while (tid > 0 && kp_syscall(tgkill, pid, tid, 0) == 0)
		kp_sleep_backoff();
	kp_stack_release(stack);
	return tid > 0;
}
