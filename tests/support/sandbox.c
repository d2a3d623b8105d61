/* Setup and teardown of each test's directories and environment. */
#include <ftw.h>
#include <limits.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "tests/support/harness.h"

static char source_tree[PATH_MAX];
static char build_tree[PATH_MAX];
static char *sandbox; /* holds the scratch directory, TMPDIR, and the ordinary user's copies */
static char *segments;
static bool ordinary_user;

static void resolve_path(const char *variable, const char *fallback, char path[PATH_MAX])
{
	if (!realpath(getenv_or(variable, fallback), path)) {
		perror(variable);
		exit(EXIT_FAILURE);
	}
}

/* A suite is BUILD/tests/NAME, and runs from the top of the source tree. */
void locate_trees(void)
{
	char suite[PATH_MAX];

	resolve_path("KP_TEST_SUITE", "/proc/self/exe", suite);
	*strrchr(suite, '/') = '\0';
	resolve_path("KP_TEST_BUILD", format_string("%s/..", suite), build_tree);
	resolve_path("KP_TEST_SOURCE", ".", source_tree);
}

static char *make_directory_in(const char *parent, mode_t mode)
{
	char *path = format_string("%s/kernelprof-test.XXXXXX", parent);

	ck_assert_msg(mkdtemp(path) && chmod(path, mode) == 0, "cannot create %s: %m", path);
	return path;
}

void create_sandbox(void)
{
	/* Orphans are reparented to the runner, so that it can kill them. */
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	sandbox = make_directory_in(getenv_or("TMPDIR", "/tmp"), 0755);
	segments = make_directory_in("/dev/shm", 01777);
}

/* The caller's environment settings must not affect the programs under test. */
static void clear_settings(void)
{
	for (const char *const *entry = join_lists((const char *const *)environ, nullptr); *entry;
	     entry++)
		if (strncmp(*entry, "KERNELPROF_", strlen("KERNELPROF_")) == 0)
			unsetenv(format_string("%.*s", (int)strcspn(*entry, "="), *entry));
	unsetenv("GMON_OUT_PREFIX");
	unsetenv("MAKEFLAGS");
	unsetenv("MAKELEVEL");
}

static const char *make_world_writable_directory(const char *path)
{
	ck_assert_msg(mkdir(path, 0777) == 0 && chmod(path, 0777) == 0, "cannot create %s: %m",
		      path);
	return path;
}

static const char *get_report_directory(void)
{
	return format_string("%s/sanitizer", sandbox);
}

void enter_sandbox(void)
{
	const struct rlimit no_core = { 0, 0 };

	umask(022);
	make_world_writable_directory(scratch_directory());
	setenv("TMPDIR", make_world_writable_directory(format_string("%s/tmp", sandbox)), 1);
	ck_assert(chdir(scratch_directory()) == 0);
	setrlimit(RLIMIT_CORE, &no_core);
	signal(SIGPIPE, SIG_IGN);
	clear_settings();
	setenv("KERNELPROF_DIR", segments, 1);
	if (is_kgmonctl_sanitized())
		redirect_sanitizer_reports(make_world_writable_directory(get_report_directory()));

	const char *rate = getenv("KP_TEST_RATE");

	if (rate)
		setenv("KERNELPROF_RATE", rate, 1);
}

void leave_sandbox(void)
{
	if (is_kgmonctl_sanitized() && read_sanitizer_report(get_report_directory()))
		ck_abort_msg("a sanitizer reported an error");
}

static bool kill_children(void)
{
	char *path = format_string("/proc/self/task/%d/children", getpid());
	FILE *children = fopen(path, "re");
	char pid[16];
	bool found = false;

	free(path);
	if (!children)
		return false;
	while (fscanf(children, "%15s", pid) == 1)
		found |= kill((pid_t)strtol(pid, nullptr, 10), SIGKILL) == 0;
	fclose(children);
	return found;
}

static int make_entry_removable(const char *path, const struct stat *status, int type,
				struct FTW *ftw)
{
	(void)type, (void)ftw;
	if (S_ISDIR(status->st_mode))
		chmod(path, 0700);
	return 0;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *ftw)
{
	(void)status, (void)type, (void)ftw;
	remove(path);
	return 0;
}

static void remove_tree(char *path)
{
	if (getenv("KP_TEST_KEEP")) {
		printf("kept %s\n", path);
	} else {
		nftw(path, make_entry_removable, 16, FTW_PHYS | FTW_MOUNT);
		nftw(path, remove_entry, 16, FTW_PHYS | FTW_MOUNT | FTW_DEPTH);
	}
	free(path);
}

void destroy_sandbox(void)
{
	while (kill_children())
		wait(nullptr);

	/* Printed by the runner, because an earlier assertion may have ended the test. */
	const char *report = read_sanitizer_report(get_report_directory());

	if (report)
		printf("%.8000s\n", report);
	remove_tree(sandbox);
	remove_tree(segments);
}

const char *scratch_directory(void)
{
	return format_string("%s/scratch", sandbox);
}

const char *segment_directory(void)
{
	return segments;
}

const char *source_path(const char *relative)
{
	return make_accessible(format_string("%s/%s", source_tree, relative));
}

const char *build_path(const char *relative)
{
	return format_string("%s/%s", build_tree, relative);
}

const char *kgmonctl_path(void)
{
	return make_accessible(
		build_path(is_kgmonctl_sanitized() ? "sanitized/kgmonctl" : "bin/kgmonctl"));
}

const char *runtime_path(void)
{
	return make_accessible(build_path("lib/libkernelprof.so"));
}

const char *make_accessible(const char *path)
{
	if (!ordinary_user || !file_exists(path))
		return path;

	const char *copy = format_string("%s/copies%s", sandbox, path);

	if (!file_exists(copy))
		OK(run_build_step(
			format_string("mkdir -p \"$(dirname '%s')\" && cp -RP '%s' '%s' && "
				      "chmod -R a+rX '%s/copies'",
				      copy, path, copy, sandbox)));
	return copy;
}

void use_unprivileged_user(bool enable)
{
	ordinary_user = enable && geteuid() == 0;
	if (ordinary_user)
		setenv("LD_LIBRARY_PATH", make_accessible(build_path("lib")), 1);
}

bool is_using_unprivileged_user(void)
{
	return ordinary_user;
}
