/* usage: bench BUILD [SECTION...], from the top of the source tree */
#include <err.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "tests/bench/bench.h"

static const struct section {
	const char *name;
	void (*run)(void);
} sections[] = {
	{ "counting", bench_counting },
	{ "threads", bench_threads },
	{ "sampling", bench_sampling },
	{ "reports", bench_reports },
	{ "tracing", bench_tracing },
	{ "processes", bench_processes },
	{ "build", bench_build },
	{ "control", bench_control },
	{ "commands", bench_commands },
	{ "api", bench_api },
	{ "startup", bench_startup },
	{ "long-run", bench_long_run },
	{ "long-duktape", bench_long_duktape },
	{ "make", bench_make },
	{ "script", bench_script },
	{ "service", bench_service },
	{ "servers", bench_servers },

};

const char *build_directory;
static char segment_directory[] = "/dev/shm/kernelprof-bench.XXXXXX";

static int remove_descendant(const char *path, const struct stat *status, int kind,
			     struct FTW *walk)
{
	(void)status;
	(void)kind;
	return walk->level > 0 ? remove(path) : 0;
}

static void clear_directory(const char *directory)
{
	nftw(directory, remove_descendant, 16, FTW_DEPTH | FTW_PHYS);
}

static void remove_segment_directory(void)
{
	clear_directory(segment_directory);
	rmdir(segment_directory);
}

static void enter_scratch_directory(void)
{
	char *build = realpath(build_directory, nullptr);
	char *source = realpath(".", nullptr);

	if (!build || !source || chdir(format_string("%s/bench", build)) != 0)
		err(1, "%s", build_directory);
	unlink("source");
	mkdir("scratch", 0700);
	if (symlink(source, "source") != 0 || chdir("scratch") != 0 || !mkdtemp(segment_directory))
		err(1, "cannot create the scratch directory");
	atexit(remove_segment_directory);
	/*
	 * Runs the installed kgmonctl, as for peer tools: a freshly linked file starts more slowly.
	 */
	setenv("PATH", format_string("%s/bench/installed/bin:%s", build, getenv("PATH")), 1);
	setenv("KERNELPROF_DIR", segment_directory, 1);
	unsetenv("MAKEFLAGS");
	free(build);
	free(source);
}

static void print_machine_info(void)
{
	struct utsname system;
	char line[256];
	char model[sizeof line] = "Unknown processor";
	double load = 0;
	FILE *cpus = fopen("/proc/cpuinfo", "r");

	while (cpus && fgets(line, sizeof line, cpus))
		sscanf(line, "model name : %[^\n]", model);
	if (cpus)
		fclose(cpus);
	uname(&system);
	getloadavg(&load, 1);
	printf("%s, %ld CPUs, Linux %s on %s. Load average at the start: %.1f.\n", model,
	       sysconf(_SC_NPROCESSORS_ONLN), system.release, system.machine, load);
}

static const struct section *find_section(const char *name)
{
	const char *names = "";

	for (size_t i = 0; i < KP_COUNT_OF(sections); i++) {
		if (strcmp(name, sections[i].name) == 0)
			return &sections[i];
		names = format_string("%s %s", names, sections[i].name);
	}
	errx(2, "unknown section '%s'; valid sections:%s", name, names);
}

static void run_section(const struct section *section)
{
	section->run();
	clear_directory(".");
	clear_directory(segment_directory);
}

int main(int argc, char **argv)
{
	if (argc < 2)
		errx(2, "usage: bench BUILD [SECTION...]; use `make bench`");
	for (int i = 2; i < argc; i++)
		find_section(argv[i]);
	build_directory = argv[1];
	enter_scratch_directory();
	clear_directory(".");
	print_machine_info();
	for (int i = 2; i < argc; i++)
		run_section(find_section(argv[i]));
	for (size_t i = 0; argc == 2 && i < KP_COUNT_OF(sections); i++)
		run_section(&sections[i]);
	return print_summary();
}
