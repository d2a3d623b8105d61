#include "kernelprof/runtime/fork.h"

#include "kernelprof/core/control.h"
#include "kernelprof/patching/parking.h"
#include "kernelprof/patching/sites.h"
#include "kernelprof/runtime/threads.h"
#include "kernelprof/signals/masks.h"
#include "kernelprof/support/stacks.h"
#include "lib/base/procfs.h"
#include "lib/shm/sampling_control.h"

/* With a null `library` the handlers are permanent. pthread_atfork's are removed at exit. */
int __register_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void),
		      void *library);

static uint32_t self_pid;
/* Clock ticks since boot when this thread last entered fork. */
static thread_local uint64_t fork_start_ticks;

static void prepare_fork(void)
{
	const struct kp_process_state *process = kp_get_process();

	fork_start_ticks = process && *process->is_unforked ? kp_read_boot_ticks() : 0;
}

/*
 * The first /proc access of a new process is a fifth of the runtime's cost per fork. It is
 * avoidable if the fork began and ended within one tick, in the parent's PID namespace.
 */
static struct kp_process_origin infer_origin(const struct kp_process_identity *parent)
{
	const uint64_t ticks = fork_start_ticks;

	fork_start_ticks = 0;
	/* Some sandboxes report a start time of 0 in /proc, and the segment must match that. */
	if (!parent->start_ticks || ticks != kp_read_boot_ticks() ||
	    kp_syscall(getppid) != self_pid)
		return (struct kp_process_origin){};
	return (struct kp_process_origin){ self_pid, ticks, parent->pid_namespace };
}

static struct kp_process_options inherit_options(const struct kp_segment *parent)
{
	/* A reader that holds a lease on the parent's mode would not restore the child's. */
	const uint32_t leased_from_mode = atomic_load(&parent->leased_from_mode);
	struct kp_process_options options = {
		.mode = leased_from_mode ? leased_from_mode - 1 : atomic_load(&parent->state.mode),
		.is_tracing = atomic_load(&parent->state.tracing),
		.is_debugging = atomic_load(&parent->debug),
		.is_cycle_counter_disabled = atomic_load(&parent->is_cycle_counter_disabled),
		.is_forked = true,
		.full_rate_until_ns =
			leased_from_mode ? 0 : kp_get_sampling_record(parent)->full_rate_until_ns,
	};
	uint32_t serial;

	if (!kp_get_requested_event(parent, &options.event, &serial))
		options.event = kp_runtime.settings.event;
	return options;
}

static void init_child(void *argument)
{
	struct kp_process_state *parent = argument;

	/* A signal handler may have initialized the child already. */
	if (parent != kp_get_process())
		return;
	const uint64_t started_ns = kp_read_clock_ns(CLOCK_THREAD_CPUTIME_ID);
	const bool was_passive = kp_is_passive(parent);
	struct kp_process_options options = inherit_options(parent->recorder.segment);

	options.origin = infer_origin(&parent->recorder.segment->process);
	/* Not from the header, which the parent may have changed since. */
	options.has_parked_sites = kp_has_parked_sites();
	self_pid = (uint32_t)kp_syscall(getpid);
	kp_segment_file_detach(&parent->file);
	struct kp_process_state *process = kp_start_process(&options);
	kp_reset_trampolines();
	/* Another thread may have held the lock at the fork. This also publishes the counts. */
	kp_sites_unlock();
	/* The collector has exited since the parent started. */
	if (process && was_passive && !kp_is_delegated(process->recorder.segment))
		kp_start_handling_samples();
	kp_reset_thread(process, started_ns, was_passive);
	kp_try_unpark();
}

static void detach_from_parent(struct kp_process_state *parent)
{
	const bool owned_sample_signal = kp_owns_sample_signal;

	if (!kp_run_isolated(init_child, parent)) {
		kp_disable_recording();
		kp_segment_file_detach(&parent->file);
	} else if (kp_owns_sample_signal && !owned_sample_signal) {
		kp_unblock_sample_signal(kp_block_signals());
	}
}

static void handle_fork_in_child(void)
{
	struct kp_process_state *process = kp_get_process();

	/* The PID comparison covers kernels without MADV_WIPEONFORK. */
	if (process && (!*process->is_unforked || self_pid != kp_syscall(getpid)))
		detach_from_parent(process);
}

void kp_register_fork_handlers(void)
{
	self_pid = (uint32_t)kp_syscall(getpid);
	__register_atfork(prepare_fork, nullptr, handle_fork_in_child, nullptr);
}

struct kp_process_state *kp_ensure_process(void)
{
	struct kp_process_state *process = kp_get_process();

	if (!process || *process->is_unforked)
		return process;
	detach_from_parent(process);
	return kp_get_process();
}

bool kp_is_own_process(void)
{
	if (!kp_ensure_process())
		return true;
	const long pid = kp_syscall(getpid);
	return pid < 0 || pid == self_pid;
}
