#include "kernelprof/support/real_functions.h"

#include <gnu/libc-version.h>
#include <mqueue.h>
#include <stdatomic.h>

#ifdef __x86_64__
#define SPAWN_VERSION "GLIBC_2.15"
#else
#define SPAWN_VERSION "GLIBC_2.17"
#endif

/* In libc.a the public names are weak aliases of these. */
extern typeof(pthread_create) __pthread_create_2_1 __attribute__((weak));
extern typeof(dlclose) __dlclose __attribute__((weak));

/* A weak reference extracts no member from libc.a. mq_notify pulls in pthread_create's. */
static typeof(mq_notify) *const pthread_create_anchor __attribute__((used)) = mq_notify;

struct kp_real_functions kp_real_functions;

bool kp_is_static(void)
{
	return __pthread_create_2_1 != nullptr;
}

/* An object's code lies between its base and its dynamic section. */
static const struct link_map *find_link_map(uintptr_t code)
{
	const struct link_map *map = _r_debug.r_map;

	while (map && (code < map->l_addr || code >= (uintptr_t)map->l_ld))
		map = map->l_next;
	return map;
}

/* Identifies libc by a function that is unlikely to be interposed. */
static const struct link_map *find_libc(void)
{
	return find_link_map((uintptr_t)gnu_get_libc_version);
}

/* Symbols are looked up in the order of this list. */
bool kp_is_loaded_after_libc(void)
{
	const struct link_map *runtime =
		kp_is_static() ? nullptr : find_link_map((uintptr_t)kp_get_real_functions);
	const struct link_map *map = runtime ? find_libc() : nullptr;

	while (map && (map = map->l_next))
		if (map == runtime)
			return true;
	return false;
}

/* dlsym may return libc's older version, and dlvsym skips a sanitizer's unversioned one. */
static void *find_versioned(void *scope, const char *name, const char *version)
{
	void *unversioned = dlsym(scope, name);

	return find_link_map((uintptr_t)unversioned) == find_libc() ? dlvsym(scope, name, version)
								    : unversioned;
}

static struct kp_real_functions resolve_functions(void)
{
	if (kp_is_static())
		return (struct kp_real_functions){ .pthread_create = __pthread_create_2_1,
						   .sigaction = __sigaction,
						   .find_object = _dl_find_object,
						   .dlclose = __dlclose };

	/* After libc, RTLD_NEXT finds nothing: use the executable's lookup scope. */
	void *scope = kp_is_loaded_after_libc() ? _r_debug.r_map : RTLD_NEXT;

	return (struct kp_real_functions){
		.pthread_create = dlsym(scope, "pthread_create"),
		.sigaction = dlsym(scope, "sigaction"),
		.find_object = dlsym(scope, "_dl_find_object"),
		.dlclose = dlsym(scope, "dlclose"),
		.cxa_finalize = dlsym(scope, "__cxa_finalize"),
		.dl_iterate_phdr = dlsym(scope, "dl_iterate_phdr"),
		.prctl = dlsym(scope, "prctl"),
		.syscall = dlsym(scope, "syscall"),
		.pthread_kill = find_versioned(scope, "pthread_kill", "GLIBC_2.34"),
		.longjmp_chk = dlsym(scope, "__longjmp_chk"),
		.sigwait = dlsym(scope, "sigwait"),
		.sigtimedwait = dlsym(scope, "sigtimedwait"),
		.execve = dlsym(scope, "execve"),
		.execv = dlsym(scope, "execv"),
		.execvp = dlsym(scope, "execvp"),
		.execvpe = dlsym(scope, "execvpe"),
		.fexecve = dlsym(scope, "fexecve"),
		.execveat = dlsym(scope, "execveat"),
		.posix_spawn = find_versioned(scope, "posix_spawn", SPAWN_VERSION),
		.posix_spawnp = find_versioned(scope, "posix_spawnp", SPAWN_VERSION),
	};
}

const struct kp_real_functions *kp_get_real_functions(void)
{
	static _Atomic bool is_resolved;

	if (!atomic_load_explicit(&is_resolved, memory_order_acquire)) {
		kp_real_functions = resolve_functions();
		atomic_store(&is_resolved, true);
	}
	return &kp_real_functions;
}
