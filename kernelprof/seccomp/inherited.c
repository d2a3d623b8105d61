#include "kernelprof/seccomp/inherited.h"

#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "kernelprof/runtime/runtime.h"
#include "kernelprof/seccomp/filters.h"
#include "kernelprof/seccomp/probe.h"
#include "kernelprof/support/log.h"
#include "lib/base/procfs.h"
#include "lib/base/string_builder.h"

static char unsafe_filter_variable[] = "KERNELPROF_UNSAFE_FILTER=1";
static uint32_t inherited_count;

struct seccomp_status {
	uint64_t mode;
	uint64_t filter_count;
};

static bool visit_status_line(void *context, const char *line)
{
	struct seccomp_status *status = context;
	const char *mode = kp_skip_prefix(line, "Seccomp:\t");
	const char *count = kp_skip_prefix(line, "Seccomp_filters:\t");

	if (mode)
		kp_scan_number(mode, 10, &status->mode);
	if (count)
		kp_scan_number(count, 10, &status->filter_count);
	return !count;
}

/* prctl may be fatal, whereas the dynamic linker has already opened and read files. */
static struct seccomp_status read_seccomp_status(void)
{
	struct seccomp_status status = { .mode = UINT64_MAX };
	char line[64];

	kp_read_lines("/proc/thread-self/status", line, sizeof line, visit_status_line, &status);
	if (status.mode == UINT64_MAX) {
		const long mode = kp_syscall(prctl, PR_GET_SECCOMP);

		status.mode = mode != 0 && mode != -EINVAL;
	}
	return status;
}

static const char *find_variable(char *const *environment, const char *prefix)
{
	const char *value = nullptr;

	for (; !value && environment && *environment; environment++)
		value = kp_skip_prefix(*environment, prefix);
	return value;
}

static void ignore_invalid_setting(const struct kp_setting *, const char *)
{
}

static bool are_declared_safe(char *const *environment)
{
	struct kp_settings settings;

	kp_settings_load(&settings, environment, ignore_invalid_setting);
	return settings.safe_filters && inherited_count <= settings.safe_filters;
}

bool kp_check_inherited_filters(char *const *environment)
{
	const struct seccomp_status status = read_seccomp_status();

	inherited_count = (uint32_t)status.filter_count;
	/* valgrind aborts on the probe's clone flags. */
	if (!status.mode || kp_runtime.is_under_valgrind || are_declared_safe(environment))
		return true;
	if (!find_variable(environment, unsafe_filter_variable)) {
		const int error = kp_probe_seccomp_filters();

		if (!error)
			return true;
		kp_save_stderr_identity();
		kp_log_warning(
			"this process is not profiled, as no child process can test its seccomp filter (",
			kp_describe_errno(error),
			"); if the filter kills on no call, set KERNELPROF_SAFE_FILTERS=",
			KP_DECIMAL(KP_MAX(inherited_count, 1U)));
	}
	kp_deny_all_syscalls();
	return false;
}

static bool filters_kill_probe(void)
{
	return kp_filters_kill(SYS_clone, (const long[6]){ KP_PROBE_CLONE_FLAGS }) ||
	       kp_filters_kill(SYS_mmap, (const long[6]){ 0, sizeof(size_t), PROT_READ | PROT_WRITE,
							  MAP_SHARED | MAP_ANONYMOUS, -1 }) ||
	       kp_filters_kill(SYS_newfstatat, (const long[6]){ AT_FDCWD });
}

void kp_export_filter_restrictions(void)
{
	const long none[6] = {};
	size_t count = 0;

	if (!environ || !filters_kill_probe() || find_variable(environ, unsafe_filter_variable) ||
	    (kp_filters_kill(SYS_execve, none) && kp_filters_kill(SYS_execveat, none)))
		return;
	while (environ[count])
		count++;
	/* setenv would call the program's malloc. */
	char **extended = kp_arena_allocate(&kp_runtime.memory, (count + 2) * sizeof *extended);
	if (!extended)
		return;
	memcpy(extended, environ, count * sizeof *extended);
	extended[count] = unsafe_filter_variable;
	extended[count + 1] = nullptr;
	environ = extended;
}

bool kp_filters_are_known(void)
{
	if (kp_syscall(prctl, PR_GET_SECCOMP) == 0)
		return true;
	const uint32_t count = kp_count_seccomp_filters();
	return count && count <= inherited_count + kp_count_copied_filters();
}
