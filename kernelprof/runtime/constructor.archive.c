/* Starts libkernelprof.a from .preinit_array, before any constructor. */
#include "kernelprof/runtime/runtime.h"

const bool kp_is_archive = true;

static void start_runtime(int, char **, char **environment)
{
	kp_start(environment);
}

static typeof(start_runtime) *const preinit_entry __attribute__((section(".preinit_array"), used)) =
	start_runtime;

/*
 * libgfortran and libstdc++ reference these weakly, and call them if the program uses thread keys,
 * as the runtime does. A weak reference extracts no member from libc.a, so this adds strong
 * references.
 */
__asm__(".irp name, cancel, cond_broadcast, cond_destroy, cond_init, cond_signal, cond_timedwait, "
	"cond_wait, detach, equal, getspecific, join, key_delete, mutex_destroy, mutex_init, "
	"mutex_lock, mutex_timedlock, mutex_trylock, mutex_unlock, mutexattr_destroy, "
	"mutexattr_init, mutexattr_settype, once, rwlock_rdlock, rwlock_tryrdlock, "
	"rwlock_trywrlock, rwlock_unlock, rwlock_wrlock, self\n"
	".globl pthread_\\name\n"
	".endr");
