#include "ctl/run/runtime.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ctl/base/memory.h"
#include "ctl/perf/events.h"
#include "lib/base/procfs.h"
#include "lib/base/table.h"

#define RUNTIME "libkernelprof.so"

/* The loader splits LD_PRELOAD at the first two, expands the third, and has no way to quote. */
#define PRELOAD_METACHARACTERS " :$"

char *kp_find_runtime(struct kp_error *error)
{
	char tool[PATH_MAX];

	if (!realpath("/proc/self/exe", tool) &&
	    !realpath((const char *)getauxval(AT_EXECFN), tool)) {
		kp_error_set(error, "cannot find where kgmonctl is installed: %m; mount /proc");
		return nullptr;
	}
	for (int levels = 2; levels-- > 0 && strrchr(tool, '/');)
		*strrchr(tool, '/') = '\0';

	char *path = kp_xasprintf("%s/lib/" RUNTIME, tool);

	if (access(path, R_OK) == 0)
		return path;
	kp_error_set(
		error,
		"cannot use the runtime %s: %m; keep bin/ and lib/ side by side, or install again",
		path);
	free(path);
	return nullptr;
}

static bool create_owned_directory(const char *directory)
{
	struct stat status;

	mkdir(directory, S_IRWXU);
	return lstat(directory, &status) == 0 && S_ISDIR(status.st_mode) &&
	       status.st_uid == geteuid() && chmod(directory, 0755) == 0;
}

/* The link stays, because a daemon that outlives `run` still has it in its environment. */
static char *create_preload_symlink(const char *runtime, struct kp_error *error)
{
	char *directory = kp_xasprintf(P_tmpdir "/kernelprof-%u-%016" PRIx64, geteuid(),
				       kp_hash_bytes(runtime, strlen(runtime), 0));
	char *link = kp_xasprintf("%s/" RUNTIME, directory);

	if (!create_owned_directory(directory) ||
	    (symlink(runtime, link) != 0 && errno != EEXIST)) {
		kp_error_set(
			error,
			"LD_PRELOAD cannot hold the path %s, and no link to it can be made in %s; move kernelprof to a path without spaces, colons or dollar signs",
			runtime, directory);
		free(link);
		link = nullptr;
	}
	free(directory);
	return link;
}

static void set_joined_variable(const char *variable, const char *first, const char *second)
{
	const bool has_both = first && *first && second && *second;
	char *value = kp_xasprintf("%s%s%s", first ? first : "", has_both ? ":" : "",
				   second ? second : "");

	kp_xsetenv(variable, value);
	free(value);
}

/* Lets the run's processes skip probing the inherited seccomp filters. */
static void export_safe_filter_count(void)
{
	const uint32_t filters = prctl(PR_GET_SECCOMP) > 0 ? kp_count_seccomp_filters() : 0;
	char count[16];

	if (!filters || !kp_runtime_calls_are_safe())
		return;
	snprintf(count, sizeof(count), "%u", filters);
	kp_xsetenv("KERNELPROF_SAFE_FILTERS", count);
}

bool kp_preload_runtime(struct kp_error *error)
{
	const char *preloaded = getenv("LD_PRELOAD");
	char *runtime = kp_find_runtime(error);

	if (runtime && strpbrk(runtime, PRELOAD_METACHARACTERS)) {
		char *link = create_preload_symlink(runtime, error);

		free(runtime);
		runtime = link;
	}
	if (!runtime)
		return false;
	if (!preloaded || !strstr(preloaded, RUNTIME))
		set_joined_variable("LD_PRELOAD", preloaded, runtime);
	/* ASan aborts unless it is loaded first, although the runtime does not interpose malloc. */
	set_joined_variable("ASAN_OPTIONS", "verify_asan_link_order=0", getenv("ASAN_OPTIONS"));
	export_safe_filter_count();
	free(runtime);
	return true;
}
