/* The next definitions of the interposed functions: libc's, or a sanitizer's. */
#pragma once

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <unistd.h>

#include "include/annotations.h"

struct kp_real_functions {
	int (*pthread_create)(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);
	int (*sigaction)(int, const struct sigaction *, struct sigaction *);
	int (*find_object)(void *, struct dl_find_object *);
	/* These are nullptr in a static program that does not link them. */
	int (*dlclose)(void *);
	void (*cxa_finalize)(void *);
	/* These are nullptr in any static program. */
	int (*dl_iterate_phdr)(int (*)(struct dl_phdr_info *, size_t, void *), void *);
	int (*prctl)(int, ...);
	long (*syscall)(long, ...);
	int (*pthread_kill)(pthread_t, int);
	void (*longjmp_chk)(sigjmp_buf, int);
	int (*sigwait)(const sigset_t *, int *);
	int (*sigtimedwait)(const sigset_t *, siginfo_t *, const struct timespec *);
	typeof(execve) *execve;
	typeof(execv) *execv;
	typeof(execvp) *execvp;
	typeof(execvpe) *execvpe;
	typeof(fexecve) *fexecve;
	typeof(execveat) *execveat;
	typeof(posix_spawn) *posix_spawn;
	typeof(posix_spawnp) *posix_spawnp;
};

/* Resolves the functions on first use, with dlsym, which is not async-signal-safe. */
const struct kp_real_functions *kp_get_real_functions(void);
/* The same table, for signal handlers. Valid once kp_read_executable_layout has run. */
extern struct kp_real_functions kp_real_functions;

bool kp_is_static(void);

/* Whether the runtime follows libc in lookup order, so that its interposers have no effect. */
bool kp_is_loaded_after_libc(void);

/* glibc's own sigaction, which no sanitizer intercepts. */
int __sigaction(int signal, const struct sigaction *action, struct sigaction *old);

int __cxa_atexit(void (*function)(void *), void *argument, void *library);
