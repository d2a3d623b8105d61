/* The functions of <sys/gmon.h>, so that glibc's runtime never starts. */
#include <sys/gmon.h>

#include "include/kernelprof.h"
#include "kernelprof/objects/object_table.h"
#include "kernelprof/runtime/exit.h"
#include "kernelprof/support/log.h"
#include "kernelprof/support/real_functions.h"

/* glibc has these, but no header declares them. */
void moncontrol(int mode);
[[gnu::alias("moncontrol")]] KP_EXPORT void __moncontrol(int mode);
void write_profiling(void);
[[gnu::alias("write_profiling")]] KP_EXPORT void __write_profiling(void);

/* The state that glibc's gmon runtime would be in. */
static enum {
	NOT_STARTED,
	STARTED,
	CLEANED_UP
} gmon_state;

static bool is_exiting;

/* Called by a -pg program's start-up code. The range is ignored: all text is profiled. */
KP_EXPORT void __monstartup(unsigned long, unsigned long)
{
	gmon_state = STARTED;
	if (kp_runtime.is_go_program)
		kp_log_warning_once(
			"calls are not counted, as Go's runtime uses SIGURG; link libkernelprof.a for them, or use 'kgmonctl run' for time alone");
}

/* An explicit call by the program marks the start of the profile. */
KP_EXPORT void monstartup(unsigned long low, unsigned long high)
{
	if (gmon_state != STARTED)
		kernelprof_reset();
	if (gmon_state == CLEANED_UP)
		kernelprof_on();
	__monstartup(low, high);
}

KP_EXPORT void moncontrol(int mode)
{
	if (mode)
		kernelprof_on();
	else
		kernelprof_off();
}

KP_EXPORT void write_profiling(void)
{
	kp_write_profile_now();
}

static void mark_exiting(void *)
{
	is_exiting = true;
}

/* This handler is registered after the start-up code's, so it runs before that. */
[[gnu::constructor]] static void register_exit_marker(void)
{
	if (kp_is_static())
		__cxa_atexit(mark_exiting, nullptr, nullptr);
}

static bool is_exit_handler(uintptr_t caller)
{
	if (kp_is_static() || !kp_get_process())
		return is_exiting;
	/* libc calls exit handlers, unless a sanitizer has wrapped them. */
	const struct kp_loaded_object *object = kp_find_cached_object(caller);
	return object && (object == kp_find_cached_object((uintptr_t)__sigaction) ||
			  object == kp_find_cached_object((uintptr_t)__cxa_atexit));
}

/*
 * The start-up code registers this as an exit handler. Destructors run after those, so that call is
 * ignored. An explicit call by the program stops profiling and writes the profile.
 */
KP_EXPORT void _mcleanup(void)
{
	if (is_exit_handler((uintptr_t)__builtin_return_address(0)))
		return;
	gmon_state = CLEANED_UP;
	kernelprof_off();
	kp_write_profile_now();
}
