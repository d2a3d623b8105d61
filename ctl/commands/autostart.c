/* kgmonctl autostart, and the hidden command that its units run. */
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ctl/autostart/environment.h"
#include "ctl/autostart/keeper.h"
#include "ctl/autostart/sysroot.h"
#include "ctl/base/escape.h"
#include "ctl/base/log.h"
#include "ctl/base/memory.h"
#include "ctl/cli/exit.h"
#include "ctl/cli/output_options.h"
#include "ctl/cli/setting_options.h"
#include "ctl/collector/collector.h"
#include "ctl/output/json.h"
#include "ctl/run/runtime.h"
#include "lib/base/parse.h"

#define ACTIONS "enable|disable|list"
#define KERNEL_SETTINGS "event|rate|period|memory"
#define SERVICE_SETTINGS "start|debug|trace|trace-size|trace-at-exit|rewrite"

enum autostart_action : int {
	ACTION_ENABLE,
	ACTION_DISABLE,
	ACTION_LIST
};

static const char *root_directory = "/";
static struct kp_autostart config = { .output = "/var/lib/kernelprof", .keep = 20 };

static const char *parse_keep(const struct kp_option *option, const char *text)
{
	return kp_option_count(option, text) || !config.keep ? "a number from 1 up" : nullptr;
}

static const struct kp_option archive_options[] = {
	{ "output", 'o', "DIR", "save profiles under DIR (/var/lib/kernelprof)", kp_option_text,
	  &config.output },
	{ "keep", 0, "N", "keep the newest N profiles of the unit (20)", parse_keep, &config.keep },
	{ 0 },
};

static const struct kp_option root_option[] = {
	{ "root", 0, "DIR", "work on the system image in DIR", kp_option_text, &root_directory },
	{ 0 },
};

/* Does nothing under --root, or if systemd is not running. */
static void run_systemctl(struct kp_sysroot *sysroot, const char *verb, const char *unit)
{
	const char *const argv[] = { "systemctl", verb, unit, nullptr };
	pid_t child;
	int status;

	if (!kp_sysroot_is_host(sysroot) || !kp_sysroot_exists(sysroot, "/run/systemd/system"))
		return;
	if (posix_spawnp(&child, argv[0], nullptr, nullptr, (char *const *)argv, environ) != 0 ||
	    waitpid(child, &status, 0) != child || status != 0)
		kp_warn("`systemctl %s` failed; the change takes effect at the next boot", verb);
}

static void enable_kernel(struct kp_sysroot *sysroot, struct kp_error *error)
{
	if (kp_setting_was_given(SERVICE_SETTINGS))
		kp_fail_usage("the kernel takes only --event, --rate, --period and --memory; "
			      "to start later, use `kgmonctl on kernel`");
	kp_require(kp_install_kernel(sysroot, &config, error), error);
	run_systemctl(sysroot, "daemon-reload", nullptr);
	kp_warn("the kernel will be profiled from the next boot");
}

static void check_service(const struct kp_sysroot *sysroot, const struct kp_service *unit)
{
	const char *obstacle = unit->has_root_filesystem ? "RootDirectory= or RootImage="
			       : unit->unsets_preload    ? "UnsetEnvironment=LD_PRELOAD"
							 : nullptr;

	if (obstacle)
		kp_fail("%s cannot load the runtime, as it has %s; use `kgmonctl on PID` instead",
			unit->name, obstacle);
	if (unit->kills_on_clone)
		kp_fail("%s has a SystemCallFilter= that kills on clone, which the runtime calls to probe the filter; add SystemCallFilter=clone or SystemCallErrorNumber=EPERM to the unit, or use `kgmonctl on PID` instead",
			unit->name);
	if (unit->denies_timers)
		kp_warn("%s has a SystemCallFilter= that denies timers, so its time is not sampled unless it may use perf events; add SystemCallFilter=@timer to the unit",
			unit->name);
	if (!unit->program || *unit->program != '/' || !kp_sysroot_is_host(sysroot))
		return;

	const char *reason = kp_get_preload_obstacle(unit->program);

	if (reason)
		kp_warn("%s %s, so only what it starts is profiled; use `kgmonctl on PID` for it",
			unit->program, reason);
}

static void enable_service(struct kp_sysroot *sysroot, const char *name, struct kp_error *error)
{
	struct kp_service unit;

	kp_require(kp_unit_read(sysroot, name, &unit, error), error);
	check_service(sysroot, &unit);
	config.runtime = kp_find_runtime(error);
	kp_require(config.runtime && kp_install_service(sysroot, &unit, &config, error), error);
	run_systemctl(sysroot, "daemon-reload", nullptr);
	kp_warn("%s will be profiled from its next start", unit.name);
	if (kp_sysroot_is_host(sysroot) && !kp_is_template(unit.name))
		kp_suggest_command("Next: systemctl restart", unit.name, nullptr);
	kp_unit_release(&unit);
}

static void enable_unit(struct kp_sysroot *sysroot, const char *name, struct kp_error *error)
{
	struct kp_settings settings = { 0 };

	kp_apply_given_settings(&settings);
	if (settings.event.kind == KP_EVENT_WALL)
		kp_fail_usage("wall time needs a collector; use `kgmonctl on --event wall PID`");
	config.settings = kp_format_given_settings();
	config.tool = realpath("/proc/self/exe", nullptr);
	if (!config.tool)
		kp_fail("cannot find kgmonctl itself through /proc: %m");
	if (strcmp(name, KP_KERNEL) == 0)
		enable_kernel(sysroot, error);
	else
		enable_service(sysroot, name, error);
	if (!kp_sysroot_exists(sysroot, kp_sysroot_strip_prefix(sysroot, config.tool)))
		kp_warn("the sysroot lacks %s; install kernelprof there before it boots",
			config.tool);
}

static void disable_unit(struct kp_sysroot *sysroot, const char *name, struct kp_error *error)
{
	char *canonical = kp_is_installed(sysroot, name) ? kp_xstrdup(name)
							 : kp_resolve_unit_alias(sysroot, name);
	const bool is_installed = kp_is_installed(sysroot, canonical);

	kp_require(kp_sysroot_check(sysroot, error), error);
	if (!is_installed)
		kp_fail("autostart is not enabled for %s; see `kgmonctl autostart list`", name);
	if (strcmp(canonical, KP_KERNEL) == 0)
		run_systemctl(sysroot, "stop", KP_KERNEL_UNIT);
	kp_uninstall(sysroot, canonical);
	kp_require(kp_sysroot_check(sysroot, error), error);
	run_systemctl(sysroot, "daemon-reload", nullptr);
	free(canonical);
}

static void put_unit(void *json, const struct kp_installation *installation)
{
	char *profiles = kp_xasprintf("%s/%s", installation->output, installation->name);

	kp_json_open(json, nullptr, '{');
	kp_json_put_string(json, "unit", installation->name);
	kp_json_put_string(json, "profiles", profiles);
	kp_json_put_string(json, "settings", installation->settings);
	kp_json_close(json, '}');
	free(profiles);
}

static void print_unit(void *context, const struct kp_installation *installation)
{
	size_t *unit_count = context;
	char *name = kp_escape_text(installation->name);
	char *settings =
		kp_escape_text(*installation->settings ? installation->settings : "defaults");
	char *output = kp_escape_text(installation->output);

	if ((*unit_count)++ == 0)
		printf("%-27s %-27s %s\n", "UNIT", "SETTINGS", "PROFILES");
	printf("%-27s %-27s %s/%s\n", name, settings, output, name);
	free(output);
	free(settings);
	free(name);
}

static void list_units(struct kp_sysroot *sysroot)
{
	struct kp_json_writer json = { .out = stdout, .layout = KP_JSON_INDENTED };
	size_t unit_count = 0;

	if (kp_json_requested) {
		kp_json_open(&json, nullptr, '[');
		kp_enumerate_installations(sysroot, put_unit, &json);
		kp_json_close(&json, ']');
		return;
	}
	kp_enumerate_installations(sysroot, print_unit, &unit_count);
	if (unit_count == 0 && !sysroot->has_failed)
		kp_warn("nothing is profiled from boot; see `kgmonctl autostart enable UNIT`");
}

static char *parse_unit_operand(const char *text, struct kp_error *error)
{
	if (!text)
		kp_fail_usage("name a service, or kernel");

	char *name = kp_matches_keyword(text, KP_KERNEL) ? kp_xstrdup(KP_KERNEL)
							 : kp_parse_service_name(text, error);

	kp_require(name, error);
	return name;
}

/* Must come before the working directory changes. */
static void make_output_absolute(void)
{
	if (*config.output == '/')
		return;
	if (strcmp(root_directory, "/") != 0)
		kp_fail_usage("with --root, --output must be an absolute path within the sysroot");

	char *working_directory = kp_check_alloc(get_current_dir_name());

	config.output = kp_xasprintf("%s/%s", working_directory, config.output);
	free(working_directory);
}

static int run_autostart(const struct kp_arguments *arguments)
{
	const int action = kp_find_choice(ACTIONS, arguments->operands[0]);
	struct kp_sysroot sysroot;
	struct kp_error error;

	if (action < 0)
		kp_fail_usage("autostart takes enable, disable or list, not '%s'",
			      arguments->operands[0]);
	if (action == ACTION_LIST && arguments->operands[1])
		kp_fail_usage("autostart list takes no unit");

	char *name = action == ACTION_LIST ? nullptr
					   : parse_unit_operand(arguments->operands[1], &error);

	make_output_absolute();
	kp_require(kp_sysroot_enter(&sysroot, root_directory, &error), &error);
	if (action == ACTION_LIST)
		list_units(&sysroot);
	else if (action == ACTION_ENABLE)
		enable_unit(&sysroot, name, &error);
	else
		disable_unit(&sysroot, name, &error);
	kp_require(kp_sysroot_check(&sysroot, &error), &error);
	free(name);
	return KP_EXIT_DONE;
}

static void add_setting_options(void)
{
	kp_add_setting_options(KERNEL_SETTINGS "|" SERVICE_SETTINGS);
}

KP_COMMAND(autostart) = {
	.name = "autostart",
	.operands = ACTIONS " [UNIT|kernel]",
	.summary = "profile a systemd service or the kernel from boot",
	.details = "  kgmonctl autostart enable redis-server\n"
		   "  kgmonctl autostart enable --start parked nginx\n"
		   "  kgmonctl autostart enable --root /mnt/image kernel\n",
	.group = KP_GROUP_MANAGE,
	.min_operands = 1,
	.max_operands = 2,
	.options = { root_option, archive_options, kp_setting_options, kp_json_option },
	.prepare = add_setting_options,
	.run = run_autostart,
};

static bool is_refresh;

static int run_keeper(const struct kp_arguments *arguments)
{
	const char *name = arguments->operands[0];
	const bool is_kernel = strcmp(name, KP_KERNEL) == 0;
	struct kp_sysroot sysroot;
	struct kp_error error;

	if (!is_kernel && !config.runtime)
		kp_fail_usage("this command is for the units that `kgmonctl autostart` writes");
	kp_require(kp_sysroot_enter(&sysroot, "/", &error), &error);
	if (is_kernel)
		kp_require(kp_save_kernel_profile(&config, &error), &error);
	else if (is_refresh)
		kp_require(kp_refresh_service_environment(&sysroot, name, config.runtime, &error),
			   &error);
	else
		kp_require(kp_run_service_keeper(&sysroot, name, &config, &error), &error);
	return KP_EXIT_DONE;
}

static const struct kp_option keeper_options[] = {
	{ "runtime", 0, "FILE", "the library to preload", kp_option_text, &config.runtime },
	{ "pid-file", 0, "FILE", "the unit's PIDFile=", kp_option_text, &config.pid_file },
	{ "refresh", 0, nullptr, "only update the service's LD_PRELOAD", kp_option_flag,
	  &is_refresh },
	{ 0 },
};

KP_COMMAND(keeper) = {
	.name = "autostart-keeper",
	.operands = "UNIT|kernel",
	.summary = "save the profile of a unit that autostart has enabled",
	.group = KP_GROUP_HIDDEN,
	.min_operands = 1,
	.max_operands = 1,
	.options = { archive_options, keeper_options },
	.run = run_keeper,
};
