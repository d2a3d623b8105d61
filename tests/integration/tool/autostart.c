/* `kgmonctl autostart` on a sysroot. tests/vm/services.c runs the units under real systemd. */
#include <sys/stat.h>

#include "ctl/autostart/archive.h"
#include "ctl/target/source.h"
#include "tests/support/test.h"

#define ETC "sysroot/etc/systemd/system"
#define LIB "sysroot/usr/lib/systemd/system"
#define DROP_IN(unit) ETC "/" unit ".service.d/zz-kernelprof.conf"
#define SERVICE "[Service]\nExecStart=/bin/true\n"

#define AUTOSTART(...) KGMONCTL("autostart", "--root", "sysroot", __VA_ARGS__)

static void create_parent_directory(const char *path)
{
	OK(RUN("mkdir", "-p", format_string("%.*s", (int)(strrchr(path, '/') - path), path)));
}

static void add_file(const char *path, const char *text)
{
	create_parent_directory(path);
	write_text(path, text);
}

static void add_symlink(const char *path, const char *target)
{
	create_parent_directory(path);
	ck_assert_int_eq(symlink(target, path), 0);
}

static const char *list_sysroot_files(void)
{
	return OK(SHELL("find sysroot -printf '%p %y %m %l\\n' -type f -exec cksum {} + | sort"))
		.out;
}

static const json_t *list_enabled_units(void)
{
	return parse_json(OK(AUTOSTART("list", "--json")).out);
}

static const char *get_enabled_unit_field(size_t index, const char *key)
{
	return json_string_value(json_object_get(json_array_get(list_enabled_units(), index), key));
}

/* Returns the LD_PRELOAD entries that precede the runtime in `drop_in`, still escaped. */
static const char *read_preserved_preload(const char *drop_in)
{
	char *value = strstr(read_file(drop_in, nullptr), "\"LD_PRELOAD=");

	ck_assert_ptr_nonnull(value);
	value += strlen("\"LD_PRELOAD=");
	*strchr(value, '\n') = '\0';
	ASSERT_CONTAINS(value, "/libkernelprof.so\"");
	*(strrchr(value, ' ') ? strrchr(value, ' ') : value) = '\0';
	return value;
}

static const char *const existing_files[] = {
	"sysroot/etc/hostname",
	ETC "/web.service.d/override.conf",
	ETC "/sysinit.target.wants/other.service",
};

TEST_EACH(disable_reverts_enable, existing_files)
{
	add_file(LIB "/web.service", SERVICE);
	add_file(existing_files[_i], "# mine\n");

	const char *before = list_sysroot_files();

	for (const char *const *unit = LIST("web", "kernel"); *unit; unit++) {
		OK(AUTOSTART("enable", *unit));
		OK(AUTOSTART("enable", "--rate", "2k", *unit));
		ck_assert_uint_eq(json_array_size(list_enabled_units()), 1);
		OK(AUTOSTART("disable", *unit));
		ck_assert_str_eq(list_sysroot_files(), before);
	}
}

TEST(disable_keeps_preexisting_empty_directory)
{
	add_file(LIB "/web.service", SERVICE);
	create_parent_directory(DROP_IN("web"));
	OK(AUTOSTART("enable", "web"));
	OK(AUTOSTART("disable", "web.service"));
	ck_assert(file_exists(ETC "/web.service.d"));
}

TEST(list_shows_settings_and_directories)
{
	add_file(LIB "/web.service", SERVICE);
	ck_assert_uint_eq(json_array_size(list_enabled_units()), 0);
	OK(AUTOSTART("enable", "--start", "off", "-o", "/srv/100% \"mine\"", "web"));
	OK(AUTOSTART("enable", "kernel"));
	ck_assert_str_eq(get_enabled_unit_field(0, "unit"), "kernel");
	ck_assert_str_eq(get_enabled_unit_field(1, "unit"), "web.service");
	ck_assert_str_eq(get_enabled_unit_field(1, "settings"), "KERNELPROF_START=off");
	ck_assert_str_eq(get_enabled_unit_field(1, "profiles"), "/srv/100% \"mine\"/web.service");
	ASSERT_CONTAINS(OK(AUTOSTART("list")).out, "web.service");
}

static const struct preload_case {
	const char *settings, *path, *text, *expected_preload;
} preload_cases[] = {
	{ "", "sysroot/unused", "", "" },
	{ "Environment=A=1 'LD_PRELOAD=a.so b.so' B=2", "sysroot/unused", "", "a.so b.so" },
	{ "Environment=A=1 \\\n# why\n  LD_PRELOAD=%t/a\\x2eso", "sysroot/unused", "", "%t/a.so" },
	{ "Environment=LD_PRELOAD=a.so\nEnvironment=", "sysroot/unused", "", "" },
	{ "EnvironmentFile=-/etc/default/%N\nEnvironment=LD_PRELOAD=a.so",
	  "sysroot/etc/default/my-web",
	  "# LD_PRELOAD=no.so\n LD_PRELOAD = \"b%.so\" \nX='\nLD_PRELOAD=no.so\n'\n", "b%%.so" },
	{ "EnvironmentFile=/etc/web/*.env", "sysroot/etc/web/1.env", "LD_PRELOAD=a\\\n.so  ",
	  "a.so" },
	{ "Environment=LD_PRELOAD=a.so", ETC "/my-web.service.d/override.conf",
	  "[Service]\nEnvironment=LD_PRELOAD=b.so\n", "b.so" },
	{ "", LIB "/my-.service.d/all.conf", "[Service]\nEnvironment=LD_PRELOAD=c.so\n", "c.so" },
	{ "", LIB "/service.d/all.conf", "[Service]\nEnvironment=LD_PRELOAD=d.so\n", "d.so" },
	{ "", "sysroot/etc/systemd/system.conf", "[Manager]\nDefaultEnvironment=LD_PRELOAD=e.so\n",
	  "e.so" },
	{ "", "sysroot/usr/lib/systemd/system.conf.d/1.conf",
	  "[Manager]\nDefaultEnvironment=LD_PRELOAD=f.so\n", "f.so" },
	{ "Environment=LD_PRELOAD=", "sysroot/etc/systemd/system.conf",
	  "[Manager]\nDefaultEnvironment=LD_PRELOAD=e.so\n", "" },
};

TEST_EACH(unit_ld_preload_is_preserved, preload_cases)
{
	const struct preload_case *test = &preload_cases[_i];

	add_file(LIB "/my-web.service", format_string(SERVICE "%s\n", test->settings));
	add_file(test->path, test->text);
	OK(AUTOSTART("enable", "my-web"));
	OK(AUTOSTART("enable", "my-web"));
	ck_assert_str_eq(read_preserved_preload(DROP_IN("my-web")), test->expected_preload);
}

TEST(aliases_and_instances_are_resolved)
{
	add_file(LIB "/ssh.service", SERVICE);
	add_symlink(ETC "/sshd.service", "/usr/lib/systemd/system/ssh.service");
	OK(AUTOSTART("enable", "sshd"));
	ck_assert(file_exists(DROP_IN("ssh")));
	OK(AUTOSTART("disable", "sshd"));
	ck_assert(!file_exists(DROP_IN("ssh")));

	add_file(LIB "/db@.service", SERVICE "EnvironmentFile=/etc/%I\n");
	add_file("sysroot/etc/db/main", "LD_PRELOAD=main.so\n");
	OK(AUTOSTART("enable", "db@db-main"));
	ck_assert_str_eq(read_preserved_preload(DROP_IN("db@db-main")), "main.so");
}

TEST(symlinks_do_not_escape_sysroot)
{
	const char *outside = format_string("%s/outside", scratch_directory());

	add_file(LIB "/web.service", SERVICE);
	add_symlink("sysroot/etc", outside);
	OK(RUN("mkdir", "-p", outside, format_string("sysroot%s", outside)));
	OK(AUTOSTART("enable", "web"));
	ck_assert_uint_eq(count_files("outside/*"), 0);
	ck_assert(file_exists(format_string("sysroot%s/systemd/system/web.service.d", outside)));
}

static const struct error_case {
	const char *argv[5];
	int status;
	const char *message;
} error_cases[] = {
	{ { "enable", "missing" }, 1, "there is no unit missing.service" },
	{ { "enable", "masked" }, 1, "unmask" },
	{ { "enable", "jailed" }, 1, "RootDirectory=" },
	{ { "enable", "../web" }, 2, "not a unit's name" },
	{ { "enable", "web\nExecStart=x" }, 2, "not a unit's name" },
	{ { "enable", "web.socket" }, 2, "not a service" },
	{ { "enable" }, 2, "kernel" },
	{ { "start", "web" }, 2, "enable, disable or list" },
	{ { "enable", "--rate", "fast", "web" }, 2, "--rate" },
	{ { "enable", "--keep", "0", "web" }, 2, "--keep" },
	{ { "enable", "--event", "wall", "web" }, 2, "kgmonctl on" },
	{ { "enable", "--start", "off", "kernel" }, 2, "kgmonctl on kernel" },
	{ { "disable", "web" }, 1, "not enabled" },
};

TEST_EACH(failed_command_leaves_sysroot_unchanged, error_cases)
{
	const char *const *argv = error_cases[_i].argv;

	add_file(LIB "/web.service", SERVICE);
	add_file(LIB "/jailed.service", SERVICE "RootDirectory=/srv/jail\n");
	add_symlink(ETC "/masked.service", "/dev/null");

	const char *before = list_sysroot_files();
	const struct result result = AUTOSTART(argv[0], argv[1], argv[2], argv[3]);

	ASSERT_CONTAINS(EXPECT_STATUS(result, error_cases[_i].status).err, error_cases[_i].message);
	ck_assert_str_eq(list_sysroot_files(), before);
}

static const char *const tool_directories[] = { "plain", "50% off", "it's \"$odd\"\n\\ \xc3\xa9" };

TEST_EACH(systemd_accepts_the_units, tool_directories)
{
	const char *directory = format_string("%s/%s", scratch_directory(), tool_directories[_i]);

	require_tool("systemd-analyze");
	ck_assert_int_eq(mkdir(directory, 0755), 0);
	OK(RUN("cp", "-a", build_path("bin"), build_path("lib"), directory));
	add_file(ETC "/web.service",
		 SERVICE "DynamicUser=yes\nExecStartPre=/bin/true\nEnvironmentFile=-/run/web\n");
	add_file(ETC "/db@.service", SERVICE);
	for (const char *const *unit = LIST("web", "db@", "kernel"); *unit; unit++)
		OK(RUN(format_string("%s/bin/kgmonctl", directory), "autostart", "enable", "--root",
		       "sysroot", "-o", directory, *unit));

	const struct result result = OK(run_command((struct command){
		.argv = LIST("systemd-analyze", "verify", "--man=no", "--recursive-errors=no",
			     "web.service", "kernelprof-keep-web.service", "db@one.service",
			     "kernelprof-keep-db@one.service", "kernelprof-kernel.service",
			     "kernelprof-kernel-saver.service"),
		.env = LIST(format_string("SYSTEMD_UNIT_PATH=%s/" ETC ":", scratch_directory())),
	}));

	ASSERT_NOT_CONTAINS(result.err, scratch_directory());
	ck_assert_str_eq(get_enabled_unit_field(0, "profiles"),
			 format_string("%s/kernel", directory));
}

static const struct filter_case {
	const char *settings;
	bool denies_timers;
} filter_cases[] = {
	{ "SystemCallFilter=~@timer", true },
	{ "SystemCallFilter=~@mount timer_settime:EPERM", true },
	{ "SystemCallFilter=@basic-io clone timer_create", true },
	{ "SystemCallFilter=@system-service\nSystemCallFilter=~@timer", true },
	{ "SystemCallFilter=@system-service", false },
	{ "SystemCallFilter=~@mount", false },
	{ "SystemCallFilter=~@timer\nSystemCallFilter=@timer", false },
	{ "SystemCallFilter=~@timer\nSystemCallFilter=", false },
};

TEST_EACH(enable_warns_of_a_filter_that_denies_timers, filter_cases)
{
	add_file(LIB "/web.service", format_string(SERVICE "%s\n", filter_cases[_i].settings));

	const char *messages = OK(AUTOSTART("enable", "web")).err;

	ck_assert_int_eq(strstr(messages, "add SystemCallFilter=@timer") != nullptr,
			 filter_cases[_i].denies_timers);
}

static const struct clone_filter_case {
	const char *settings;
	bool kills_on_clone;
} clone_filter_cases[] = {
	{ "SystemCallFilter=~@process", true },
	{ "SystemCallFilter=@basic-io @timer", true },
	{ "SystemCallFilter=@system-service\nSystemCallFilter=~clone", true },
	{ "SystemCallFilter=~clone:kill\nSystemCallErrorNumber=EPERM", true },
	{ "SystemCallFilter=~@process\nSystemCallErrorNumber=kill", true },
	{ "SystemCallFilter=~clone:EPERM", false },
	{ "SystemCallFilter=~@process\nSystemCallErrorNumber=EPERM", false },
	{ "SystemCallFilter=~@process\nSystemCallFilter=clone", false },
};

TEST_EACH(enable_refuses_a_filter_that_kills_on_clone, clone_filter_cases)
{
	const struct clone_filter_case *filter = &clone_filter_cases[_i];

	add_file(LIB "/web.service", format_string(SERVICE "%s\n", filter->settings));

	const struct result result = AUTOSTART("enable", "web");

	EXPECT_STATUS(result, filter->kills_on_clone);
	ck_assert_int_eq(strstr(result.err, "add SystemCallFilter=clone") != nullptr,
			 filter->kills_on_clone);
	ck_assert_int_eq(file_exists(ETC "/web.service.d"), !filter->kills_on_clone);
}

static const char *sync_log = "";

/* Interposes fsync() to log the archive's entries whenever its directory is synced. */
int fsync(int fd)
{
	const char *archive = format_string("%s/archive", scratch_directory());
	struct stat actual, expected;
	char latest[8] = "";

	if (fstat(fd, &actual) == 0 && stat(archive, &expected) == 0 &&
	    actual.st_ino == expected.st_ino &&
	    readlink(format_string("%s/latest", archive), latest, sizeof latest - 1) > 0)
		sync_log = format_string("%s[%zu profiles, latest %s]", sync_log,
					 count_files(format_string("%s/[0-9]/gmon.kprof", archive)),
					 latest);
	return 0;
}

TEST(retention_prunes_only_after_the_new_profile_is_synced)
{
	const char *archive = format_string("%s/archive", scratch_directory());
	struct kp_profile *profile = kp_profile_new();
	struct kp_error error;

	kp_profile_add_process(profile, &(struct kp_process){ .pid = 1, .metric = KP_NONE });
	ck_assert(kp_archive_profile(profile, archive, 1, &(uint64_t){ 0 }, &error));
	sync_log = "";
	ck_assert(kp_archive_profile(profile, archive, 1, &(uint64_t){ 0 }, &error));
	ck_assert_str_eq(sync_log, "[2 profiles, latest 1][2 profiles, latest 2]");
	ck_assert(!file_exists(format_string("%s/1", archive)));
	kp_profile_free(profile);
}
