/*
 * A new program inherits the real mask and the ignored signals. For the duration of an exec or a
 * spawn, these are therefore set as the program sees them. This may run in a vfork child.
 */
#include <stdarg.h>
#include <unistd.h>

#include "kernelprof/runtime/fork.h"
#include "kernelprof/signals/handlers.h"
#include "kernelprof/signals/masks.h"
#include "kernelprof/support/real_functions.h"
#include "kernelprof/support/stacks.h"

static const int sample_signals[] = { KP_SAMPLE_SIGNAL, KP_FALLBACK_SIGNAL };

struct saved_signals {
	bool is_changed;
	bool is_paused;
	uint64_t real_mask;
	uint64_t ignored;
};

static uint64_t get_virtually_ignored(void)
{
	uint64_t ignored = 0;

	for (size_t i = 0; i < KP_COUNT_OF(sample_signals); i++)
		if (kp_is_virtually_ignored(sample_signals[i]))
			ignored |= KP_SIGNAL_BIT(sample_signals[i]);
	return ignored;
}

/* A pending sample would survive exec, and the fallback signal would kill the new program. */
static void pause_sampling(void *)
{
	kp_sampler_pause();
	kp_discard_pending_samples(kp_get_sample_signal());
}

static void resume_sampling(void *)
{
	kp_sampler_resume();
}

static struct saved_signals apply_virtual_state(uint64_t ignored, bool should_pause)
{
	const uint64_t blocked = kp_read_virtually_blocked();
	struct saved_signals saved = { .ignored = ignored };

	if (!kp_owns_sample_signal || (!blocked && !ignored && !kp_thread_mask.uses_fallback))
		return saved;
	saved.is_changed = true;
	saved.real_mask = kp_block_signals();
	saved.is_paused = should_pause && kp_is_own_process() && !kp_sampler.is_paused &&
			  kp_run_isolated(pause_sampling, nullptr);
	for (size_t i = 0; i < KP_COUNT_OF(sample_signals); i++)
		if (ignored & KP_SIGNAL_BIT(sample_signals[i]))
			kp_ignore_signal(sample_signals[i]);
	kp_set_signal_mask(saved.real_mask | blocked);
	return saved;
}

static struct saved_signals prepare_exec(void)
{
	return apply_virtual_state(get_virtually_ignored(), true);
}

/* A timer that expires while its signal is ignored may stop, so other threads must have none. */
static struct saved_signals prepare_spawn(void)
{
	const struct kp_process_state *process = kp_ensure_process();
	const bool has_timer = kp_sampler.timer.is_running;
	const bool can_ignore = process && process->sampling.timer_thread_count <= has_timer;
	const uint64_t ignored = can_ignore ? get_virtually_ignored() : 0;

	return apply_virtual_state(ignored, ignored && has_timer);
}

/* Returns `result`, and preserves errno. */
static int restore_signals(const struct saved_signals *saved, int result)
{
	if (!saved->is_changed)
		return result;
	for (size_t i = 0; i < KP_COUNT_OF(sample_signals); i++)
		if (saved->ignored & KP_SIGNAL_BIT(sample_signals[i]))
			kp_reinstall_action(sample_signals[i]);
	if (saved->is_paused)
		kp_run_isolated(resume_sampling, nullptr);
	kp_set_signal_mask(saved->real_mask);
	return result;
}

KP_INTERPOSE int execve(const char *path, char *const argv[], char *const envp[])
{
	const struct saved_signals saved = prepare_exec();

	return restore_signals(&saved, kp_get_real_functions()->execve(path, argv, envp));
}

KP_INTERPOSE int execvpe(const char *file, char *const argv[], char *const envp[])
{
	const struct saved_signals saved = prepare_exec();

	return restore_signals(&saved, kp_get_real_functions()->execvpe(file, argv, envp));
}

KP_INTERPOSE int fexecve(int fd, char *const argv[], char *const envp[])
{
	const struct saved_signals saved = prepare_exec();

	return restore_signals(&saved, kp_get_real_functions()->fexecve(fd, argv, envp));
}

KP_INTERPOSE int execveat(int fd, const char *path, char *const argv[], char *const envp[],
			  int flags)
{
	const struct saved_signals saved = prepare_exec();

	return restore_signals(&saved,
			       kp_get_real_functions()->execveat(fd, path, argv, envp, flags));
}

KP_INTERPOSE int execv(const char *path, char *const argv[])
{
	const struct saved_signals saved = prepare_exec();

	return restore_signals(&saved, kp_get_real_functions()->execv(path, argv));
}

KP_INTERPOSE int execvp(const char *file, char *const argv[])
{
	const struct saved_signals saved = prepare_exec();

	return restore_signals(&saved, kp_get_real_functions()->execvp(file, argv));
}

static size_t count_arguments(va_list list)
{
	size_t count = 1;
	va_list copy;

	va_copy(copy, list);
	while (va_arg(copy, char *))
		count++;
	va_end(copy);
	return count;
}

/* With `has_envp`, the environment follows the null pointer that ends `list`. */
static int exec_list(typeof(execve) *exec, const char *path, const char *first, va_list list,
		     bool has_envp)
{
	const size_t count = count_arguments(list);
	char **argv = __builtin_alloca((count + 1) * sizeof *argv);

	argv[0] = (char *)(uintptr_t)first;
	for (size_t i = 1; i <= count; i++)
		argv[i] = va_arg(list, char *);
	return exec(path, argv, has_envp ? va_arg(list, char **) : environ);
}

#define DEFINE_LIST_EXEC(name, exec, has_envp)                                   \
	KP_INTERPOSE int name(const char *path, const char *first, ...)          \
	{                                                                        \
		va_list list;                                                    \
                                                                                 \
		va_start(list, first);                                           \
		const int result = exec_list(exec, path, first, list, has_envp); \
		va_end(list);                                                    \
		return result;                                                   \
	}

DEFINE_LIST_EXEC(execl, execve, false)
DEFINE_LIST_EXEC(execle, execve, true)
DEFINE_LIST_EXEC(execlp, execvpe, false)

KP_INTERPOSE int posix_spawn(pid_t *pid, const char *path,
			     const posix_spawn_file_actions_t *actions,
			     const posix_spawnattr_t *attributes, char *const argv[],
			     char *const envp[])
{
	const struct saved_signals saved = prepare_spawn();

	return restore_signals(&saved, kp_get_real_functions()->posix_spawn(
					       pid, path, actions, attributes, argv, envp));
}

KP_INTERPOSE int posix_spawnp(pid_t *pid, const char *file,
			      const posix_spawn_file_actions_t *actions,
			      const posix_spawnattr_t *attributes, char *const argv[],
			      char *const envp[])
{
	const struct saved_signals saved = prepare_spawn();

	return restore_signals(&saved, kp_get_real_functions()->posix_spawnp(
					       pid, file, actions, attributes, argv, envp));
}
