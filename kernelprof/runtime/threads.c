#include "kernelprof/runtime/threads.h"

#include <limits.h>
#include <threads.h>
#include <unistd.h>

#include "kernelprof/counting/rows.h"
#include "kernelprof/counting/trace_rings.h"
#include "kernelprof/runtime/fork.h"
#include "kernelprof/sampling/sampler.h"
#include "kernelprof/signals/actions.h"
#include "kernelprof/signals/altstack.h"
#include "kernelprof/signals/handlers.h"
#include "kernelprof/signals/masks.h"
#include "kernelprof/support/real_functions.h"
#include "lib/shm/sampling_control.h"

thread_local struct kp_thread_state kp_thread;

/* Its destructor runs on every kind of thread exit. Its value counts destructor iterations. */
static pthread_key_t exit_key;
static bool has_key;

static void handle_thread_exit(void *iteration)
{
	/* Wait for the last iteration, so that the program's destructors are profiled. */
	if ((uintptr_t)iteration < PTHREAD_DESTRUCTOR_ITERATIONS) {
		pthread_setspecific(exit_key, (char *)iteration + 1);
		return;
	}
	struct kp_process_state *process = kp_ensure_process();
	const uint64_t mask = kp_block_signals();

	kp_thread.phase = KP_THREAD_EXITED;
	if (process) {
		kp_sampler_stop(process);
		kp_release_rows(process);
		kp_release_ring(process);
	}
	kp_remove_signal_stack();
	kp_set_signal_mask(kp_owns_sample_signal ? mask | KP_SAMPLE_BIT : mask);
}

bool kp_is_passive(const struct kp_process_state *process)
{
	return !kp_owns_sample_signal && kp_is_delegated(process->recorder.segment);
}

static struct kp_private_stack *acquire_signal_stack(const struct kp_process_state *process)
{
	return kp_is_passive(process) ? nullptr : kp_stack_acquire();
}

/* The caller has blocked all signals. */
static void register_thread(struct kp_process_state *process, struct kp_private_stack *stack,
			    uint64_t accounted_ns)
{
	kp_thread.phase = KP_THREAD_RUNNING;
	kp_thread.tid = (uint32_t)kp_syscall(gettid);
	if (has_key)
		pthread_setspecific(exit_key, (void *)1);
	if (stack)
		kp_install_signal_stack(stack);
	kp_sampler_start(process, accounted_ns);
}

void kp_threads_init(struct kp_process_state *process, uint64_t started_ns)
{
	const uint64_t mask = kp_block_signals();

	has_key = pthread_key_create(&exit_key, handle_thread_exit) == 0;
	register_thread(process, acquire_signal_stack(process), started_ns);
	kp_unblock_sample_signal(mask);
}

static void register_adopted_thread(void *process)
{
	/* The CPU time used before adoption must not be attributed to the next sample. */
	register_thread(process, acquire_signal_stack(process),
			kp_read_clock_ns(CLOCK_THREAD_CPUTIME_ID));
}

void kp_adopt_thread(void)
{
	const uint64_t mask = kp_block_signals();
	const bool is_adopted = kp_thread.phase == KP_THREAD_NEW && has_key &&
				kp_is_own_process() &&
				kp_run_isolated(register_adopted_thread, kp_get_process());

	/* glibc's helper threads block all signals. A smaller mask may be a signal handler's. */
	if (is_adopted && __builtin_popcountll(mask) > NSIG / 2)
		kp_unblock_sample_signal(mask);
	else
		kp_set_signal_mask(mask);
}

void kp_reset_thread(struct kp_process_state *process, uint64_t started_ns, bool was_passive)
{
	kp_reset_rows();
	kp_reset_ring();
	kp_sampler = (struct kp_thread_sampler){};
	kp_signal_resend = (struct kp_signal_resend){};
	kp_thread.tid = (uint32_t)kp_syscall(gettid);
	if (process && was_passive && kp_thread.phase != KP_THREAD_EXITED)
		register_thread(process, acquire_signal_stack(process), started_ns);
	else if (process && kp_thread.phase == KP_THREAD_RUNNING)
		kp_sampler_start(process, started_ns);
}

static void *run_thread(void *start_data)
{
	struct kp_private_stack *stack = start_data;
	void *(*const routine)(void *) = stack->routine;
	void *const argument = stack->argument;
	const uint64_t virtually_blocked = stack->virtually_blocked;
	const uint64_t mask = kp_block_signals();

	/* A signal handler may have made the thread's first call already. */
	if (kp_thread.phase == KP_THREAD_NEW)
		register_thread(kp_get_process(), stack, 0);
	else
		kp_stack_release(stack);
	kp_unblock_sample_signal(mask | virtually_blocked);
	return routine(argument);
}

KP_INTERPOSE int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
				void *(*routine)(void *), void *argument)
{
	kp_start(environ);
	const struct kp_process_state *process = kp_ensure_process();
	struct kp_private_stack *stack =
		process && has_key ? acquire_signal_stack(process) : nullptr;

	if (!stack)
		return kp_get_real_functions()->pthread_create(thread, attributes, routine,
							       argument);
	stack->routine = routine;
	stack->argument = argument;
	stack->virtually_blocked = kp_read_virtually_blocked();
	const int error =
		kp_get_real_functions()->pthread_create(thread, attributes, run_thread, stack);
	if (error)
		kp_stack_release(stack);
	return error;
}

/* glibc's version bypasses pthread_create. int and pointer results use the same register. */
KP_INTERPOSE int thrd_create(thrd_t *thread, thrd_start_t routine, void *argument)
{
	const int error =
		pthread_create(thread, nullptr, (void *(*)(void *))(uintptr_t)routine, argument);

	return !error ? thrd_success : error == ENOMEM ? thrd_nomem : thrd_error;
}
