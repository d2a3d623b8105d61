/* Start-up. It precedes the constructors of libc and of sanitizers, so it uses little of libc. */
#include <sys/auxv.h>
#include <unistd.h>

#include "kernelprof/arch/arch.h"
#include "kernelprof/counting/slow_path.h"
#include "kernelprof/objects/object_table.h"
#include "kernelprof/patching/sites.h"
#include "kernelprof/runtime/fork.h"
#include "kernelprof/runtime/process.h"
#include "kernelprof/runtime/threads.h"
#include "kernelprof/seccomp/inherited.h"
#include "kernelprof/signals/actions.h"
#include "kernelprof/support/log.h"
#include "kernelprof/support/paths.h"
#include "kernelprof/support/real_functions.h"
#include "lib/base/string_builder.h"
#include "lib/shm/sampling_control.h"

struct kp_runtime kp_runtime;
static bool has_interposers;

static void log_invalid_setting(const struct kp_setting *setting, const char *text)
{
	kp_log_warning(setting->variable, "=", text, " is ignored: it must be ", setting->expected);
}

static const char *copy_absolute_path(const char *name)
{
	char path[KP_PATH_BYTES];

	kp_make_absolute_path(path, name ? name : "");
	return kp_copy_string(path) ?: "";
}

/* Copies the strings: the program may chdir, or overwrite its environment with a process title. */
static void load_settings(char *const *environment)
{
	struct kp_settings *settings = &kp_runtime.settings;

	kp_settings_load(settings, environment, log_invalid_setting);
	settings->segment_directory = copy_absolute_path(settings->segment_directory);
	kp_runtime.has_output_setting = settings->output != nullptr;
	settings->output = copy_absolute_path(settings->output);
	settings->gmon_prefix = kp_copy_string(settings->gmon_prefix);
	if (settings->event.kind == KP_EVENT_WALL && !settings->run)
		kp_log_warning("off-CPU time needs a collector: use 'kgmonctl run --event wall', "
			       "or 'kgmonctl on --event wall PID'");
}

static bool is_under_valgrind(char *const *environment)
{
	for (; environment && *environment; environment++)
		for (const char *list = kp_skip_prefix(*environment, "LD_PRELOAD="); list && *list;
		     list++)
			if (kp_skip_prefix(list, "/vgpreload_core"))
				return true;
	return false;
}

/* Go uses SIGURG, so only the collector profiles it. Of two runtimes, only the first is active. */
static bool should_profile(const struct kp_object_layout *program)
{
	struct kp_object_layout first;

	if (kp_is_archive)
		return true;
	kp_runtime.is_go_program = !program->has_runtime && kp_is_go_object(program);
	if (program->has_runtime || kp_runtime.is_go_program)
		return false;
	return !kp_read_object_layout((uintptr_t)dlsym(RTLD_DEFAULT, "mcount"), &first) ||
	       !first.has_runtime ||
	       (uintptr_t)kp_text_start - first.map_start < first.map_end - first.map_start;
}

static struct kp_process_state *start_first_process(char *const *environment)
{
	const struct kp_settings *settings = &kp_runtime.settings;
	struct kp_object_layout program;

	kp_save_stderr_identity();
	if (!kp_read_executable_layout(&program) || !should_profile(&program))
		return nullptr;
	if (kp_is_loaded_after_libc()) {
		kp_log_warning(
			"this process is not profiled, as it loaded libkernelprof after libc; link the program itself with -lkernelprof, before any -lc, or start it with 'kgmonctl run'");
		return nullptr;
	}
	load_settings(environment);
	/* libc sets environ in its constructor. If that has run, others may have loaded objects. */
	if (!kp_objects_init(&program, kp_is_archive || !environ))
		return nullptr;
	const struct kp_process_options options = {
		.mode = settings->start,
		.is_tracing = settings->trace || settings->trace_at_exit,
		.is_debugging = settings->debug,
		.event = settings->event,
	};
	return kp_start_process(&options);
}

/* A version script, --exclude-libs or a static sanitizer can hide the archive's interposers. */
static bool are_interposers_active(void)
{
	return !kp_is_archive || kp_is_static() ||
	       kp_is_runtime_text((uintptr_t)dlsym(RTLD_DEFAULT, "sigprocmask"));
}

void kp_start_handling_samples(void)
{
	const int error = has_interposers ? kp_acquire_sample_signal() : 0;

	if (!has_interposers)
		kp_log_warning(
			"only this executable's calls are counted, and no time, as its link hides or replaces functions of libkernelprof.a; link libkernelprof.so instead");
	else if (error)
		kp_log_warning("cannot handle SIGURG (", kp_describe_errno(error),
			       "), so only calls are counted");
	if (!kp_owns_sample_signal)
		kp_disable_patching(ETIME);
}

/* With a collector, the signal serves only to unpark call sites. */
static bool needs_sample_signal(const struct kp_process_state *process)
{
	return !kp_is_delegated(process->recorder.segment) || kp_is_archive ||
	       kp_has_instrumented_object();
}

void kp_start(char *const *environment)
{
	static _Atomic bool is_started;

	if (atomic_load(&is_started) || atomic_exchange(&is_started, true))
		return;
	kp_arch_init();
	kp_runtime.page_size = getauxval(AT_PAGESZ);
	kp_runtime.is_under_valgrind = is_under_valgrind(environment);
	/* A set-uid program must not trust its environment. */
	if (getauxval(AT_SECURE))
		environment = nullptr;
	const bool can_make_syscalls = kp_check_inherited_filters(environment);
	const uint64_t started_ns = kp_read_clock_ns(CLOCK_THREAD_CPUTIME_ID);
	struct kp_process_state *process =
		can_make_syscalls ? start_first_process(environment) : nullptr;

	if (!process) {
		kp_disable_recording();
		return;
	}
	/* valgrind would keep executing its translation of the unpatched code. */
	if (!kp_runtime.settings.rewrite || kp_runtime.is_under_valgrind)
		kp_disable_patching(kp_runtime.is_under_valgrind ? ENOTSUP : ECANCELED);
	kp_register_fork_handlers();
	has_interposers = are_interposers_active();
	if (needs_sample_signal(process))
		kp_start_handling_samples();
	kp_threads_init(process, started_ns);
	kp_record_early_calls(process);
}
