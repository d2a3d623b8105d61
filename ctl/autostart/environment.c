#include "ctl/autostart/environment.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "ctl/autostart/install.h"
#include "ctl/autostart/syntax.h"
#include "ctl/base/memory.h"
#include "ctl/run/membership.h"
#include "lib/base/atomic_file.h"

#define RUN_VARIABLE "KERNELPROF_RUN"
/* Saved for a refresh, which runs in the service's environment and not in systemd's default. */
#define DEFAULT_PRELOAD_VARIABLE "KERNELPROF_DEFAULT_PRELOAD"

/* systemd treats the path as a glob pattern, which drops the backslashes of a unit name. */
static char *get_environment_path(const char *name)
{
	char *path = kp_xasprintf(KP_ENVIRONMENT_DIRECTORY "/%s", name);

	for (char *backslash; (backslash = strchr(path, '\\'));)
		memmove(backslash, backslash + 1, strlen(backslash));
	return path;
}

static char *compute_preload(struct kp_sysroot *sysroot, const char *name, const char *runtime,
			     const char *default_preload, struct kp_error *error)
{
	struct kp_service unit;

	if (!kp_unit_read(sysroot, name, &unit, error))
		return nullptr;
	if (!unit.sets_preload) {
		free(unit.preload);
		unit.preload = kp_escape_by_doubling(default_preload ?: "", '%');
	}

	char *setting = kp_unit_append_preload(&unit, runtime);
	char *preload = kp_expand_specifiers(setting, unit.name, error);

	free(setting);
	kp_unit_release(&unit);
	return preload;
}

static bool write_environment(struct kp_sysroot *sysroot, const char *name, const char *runtime,
			      const char *default_preload, uint64_t run, uint64_t run_key,
			      struct kp_error *error)
{
	char *preload = compute_preload(sysroot, name, runtime, default_preload, error);

	if (!preload)
		return false;

	char *path = get_environment_path(name), *text;
	const char *reason = "";
	size_t size;
	FILE *stream = kp_check_alloc(open_memstream(&text, &size));

	kp_write_environment_line(stream, "LD_PRELOAD", preload);
	if (default_preload)
		kp_write_environment_line(stream, DEFAULT_PRELOAD_VARIABLE, default_preload);
	fprintf(stream, RUN_VARIABLE "=%" PRIu64 "\n" KP_RUN_KEY_VARIABLE "=%" PRIu64 "\n", run,
		run_key);
	fclose(stream);
	kp_create_parent_directories(path);

	const bool is_written =
		kp_write_file(path, kp_check_alloc(text), size, true, &reason) == 0 ||
		kp_error_set(error, "cannot write %s: %s", path, reason);

	free(text);
	free(preload);
	free(path);
	return is_written;
}

bool kp_write_service_environment(struct kp_sysroot *sysroot, const char *name, const char *runtime,
				  uint64_t run, uint64_t run_key, struct kp_error *error)
{
	return write_environment(sysroot, name, runtime, getenv("LD_PRELOAD"), run, run_key, error);
}

static uint64_t parse_number_variable(const char *text, const char *variable)
{
	char *value = kp_find_environment_value(text, variable);
	const uint64_t number = value ? strtoull(value, nullptr, 10) : 0;

	free(value);
	return number;
}

bool kp_refresh_service_environment(struct kp_sysroot *sysroot, const char *name,
				    const char *runtime, struct kp_error *error)
{
	char *path = get_environment_path(name);
	char *text = kp_sysroot_read_file(sysroot, path);

	free(path);
	if (!text) /* the keeper has failed */
		return kp_sysroot_check(sysroot, error);

	char *default_preload = kp_find_environment_value(text, DEFAULT_PRELOAD_VARIABLE);
	const bool is_written = write_environment(
		sysroot, name, runtime, default_preload, parse_number_variable(text, RUN_VARIABLE),
		parse_number_variable(text, KP_RUN_KEY_VARIABLE), error);

	free(default_preload);
	free(text);
	return is_written;
}

void kp_remove_service_environment(struct kp_sysroot *sysroot, const char *name)
{
	char *path = get_environment_path(name);

	kp_sysroot_unlink(sysroot, path);
	free(path);
}
