#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "tests/support/harness.h"

#define DUKTAPE_DIRECTORY "/usr/share/duktape"

const struct build all_builds[8] = {
	{ .injection_mode = INJECT_RUN },
	{ .injection_mode = INJECT_RUN,
	  .compiler = CLANG_22,
	  .flags = "-fno-pie -no-pie -mfentry" },
	{ .injection_mode = INJECT_PRELOAD, .compiler = CLANG, .flags = "-O0" },
	{ .injection_mode = INJECT_PRELOAD, .flags = "-O0 -fno-pie -no-pie" },
	{ .injection_mode = INJECT_SHARED, .flags = "-mno-fentry" },
	{ .injection_mode = INJECT_ARCHIVE, .compiler = GCC_12 },
	{ .injection_mode = INJECT_STATIC },
	{ .injection_mode = INJECT_STATIC, .compiler = CLANG, .flags = "-mfentry" },
};

const struct build main_builds[3] = {
	{ .injection_mode = INJECT_RUN },
	{ .injection_mode = INJECT_PRELOAD, .compiler = CLANG, .flags = "-O0" },
	{ .injection_mode = INJECT_STATIC },
};

const struct build dynamic_builds[3] = {
	{ .injection_mode = INJECT_RUN },
	{ .injection_mode = INJECT_PRELOAD, .compiler = CLANG, .flags = "-O0" },
	{ .injection_mode = INJECT_SHARED, .flags = "-mno-fentry" },
};

static const char *or_empty(const char *text)
{
	return text ? text : "";
}

struct build with_flags(struct build build, const char *flags)
{
	build.flags = format_string("%s %s", or_empty(build.flags), flags);
	return build;
}

/* A variable replaces every version in its family, since a cross build has only one of each. */
static const struct compiler_command {
	const char *variable;
	const char *fallback;
} c_compilers[] = {
	[GCC] = { "KP_TEST_CC", "gcc" },
	[GCC_12] = { "KP_TEST_CC", "gcc-12" },
	[CLANG] = { "KP_TEST_CLANG", "clang" },
	[CLANG_22] = { "KP_TEST_CLANG", "clang-22" },
}, cxx_compilers[] = {
	[GCC] = { "KP_TEST_CXX", "g++" },
	[GCC_12] = { "KP_TEST_CXX", "g++-12" },
	[CLANG] = { "KP_TEST_CLANGXX", "clang++" },
	[CLANG_22] = { "KP_TEST_CLANGXX", "clang++-22" },
};

static const char *get_compiler(const char *source, enum compiler compiler)
{
	const struct compiler_command *commands =
		strstr(source, ".cc") ? cxx_compilers : c_compilers;

	return getenv_or(commands[compiler].variable, commands[compiler].fallback);
}

static const char *remove_all(const char *text, const char *substring)
{
	for (const char *found; (found = strstr(text, substring));)
		text = format_string("%.*s%s", (int)(found - text), text,
				     found + strlen(substring));
	return text;
}

/* Only x86-64 has -mfentry and -mno-fentry; elsewhere such a build is an ordinary one. */
static const char *get_target_flags(const char *compiler, const char *flags)
{
	if (!strstr(flags, "fentry") ||
	    strstr(run_build_step(format_string("%s -dumpmachine", compiler)).out, "x86_64"))
		return flags;
	return remove_all(remove_all(flags, "-mfentry"), "-mno-fentry");
}

static const char *get_runtime_link_flags(enum injection_mode injection_mode)
{
	const char *directory = build_path("lib");

	if (injection_mode == INJECT_SHARED)
		return format_string("-L'%s' -lkernelprof -Wl,-rpath,'%s'", directory, directory);
	if (injection_mode == INJECT_ARCHIVE || injection_mode == INJECT_STATIC)
		return format_string("'%s/libkernelprof.a' %s", directory,
				     injection_mode == INJECT_STATIC ? "-static" : "");
	return "";
}

static bool links_runtime(enum injection_mode injection_mode)
{
	return injection_mode == INJECT_SHARED || injection_mode == INJECT_ARCHIVE ||
	       injection_mode == INJECT_STATIC;
}

/* FNV-1a. Excludes the cache's path prefix, so that the cache is relocatable. */
static uint32_t hash_cache_key(char *cache_key)
{
	uint32_t hash = 2166136261U;

	for (const char *word; (word = strsep(&cache_key, " "));) {
		const char *cache_path = strstr(word, "/tests/cache/");

		for (word = cache_path ? cache_path : word; *word; word++)
			hash = (hash ^ (unsigned char)*word) * 16777619U;
	}
	return hash;
}

static const char *get_cache_directory(const char *source, struct build build)
{
	/* The runtime's directory has a different path in a guest. */
	const char *libraries = remove_all(or_empty(build.libraries), build_path("lib"));
	char *cache_key =
		format_string("%s|%d|%d|%d|%s|%s", source,
			      links_runtime(build.injection_mode) ? (int)build.injection_mode : 0,
			      build.compiler, build.without_pg, or_empty(build.flags), libraries);

	return build_path(format_string("tests/cache/%08x", hash_cache_key(cache_key)));
}

static double get_mtime(const char *path)
{
	struct stat status;

	return stat(path, &status)
		       ? 0
		       : (double)status.st_mtim.tv_sec + (double)status.st_mtim.tv_nsec / 1e9;
}

static bool is_up_to_date(const char *output, const char *source,
			  enum injection_mode injection_mode)
{
	const bool has_local_headers = strstr(read_file(source, nullptr), "#include \"");
	double newest = get_mtime(source);

	for (char **header = glob_files(source_path("tests/programs/*.h")); *header; header++)
		newest = KP_MAX(newest, has_local_headers ? get_mtime(*header) : 0);
	if (injection_mode == INJECT_ARCHIVE || injection_mode == INJECT_STATIC)
		newest = KP_MAX(newest, get_mtime(build_path("lib/libkernelprof.a")));
	return get_mtime(output) > newest;
}

static void compile_program(const char *output, const char *source, struct build build)
{
	const char *compiler = get_compiler(source, build.compiler);
	const char *tree = source_path(".");

	OK(run_build_step(format_string(
		"%s -O2 -g %s -pthread -D_GNU_SOURCE -I'%s' -I'%s/include' %s '%s' %s %s -o '%s.new' && "
		"mv '%s.new' '%s'",
		compiler, build.without_pg ? "" : "-pg", tree, tree,
		get_target_flags(compiler, or_empty(build.flags)), source,
		or_empty(build.libraries), get_runtime_link_flags(build.injection_mode), output,
		output, output)));
}

/*
 * The part of a cache entry's key that identifies the compiler: its command, and the time of its
 * executable, which an upgrade changes. It is stored in the entry and not hashed into the entry's
 * name, so that a guest without compilers can still find the entry.
 */
static const char *get_compiler_key(const char *compiler)
{
	const char *name = format_string("%.*s", (int)strcspn(compiler, " "), compiler);

	require_tool(name);
	return format_string("%s\n%.0f\n", compiler, get_mtime(find_executable(name)));
}

/* Suites run concurrently, so `directory` is locked while `output` is checked and rebuilt. */
static void update_cache_entry(const char *directory, const char *output, const char *source,
			       struct build build)
{
	const char *key = get_compiler_key(get_compiler(source, build.compiler));
	const char *key_path = format_string("%s/compiler", directory);

	mkdir(build_path("tests"), 0777);
	mkdir(build_path("tests/cache"), 0777);
	mkdir(directory, 0777);

	const int lock = open(directory, O_RDONLY | O_CLOEXEC);

	ck_assert_msg(lock >= 0 && flock(lock, LOCK_EX) == 0, "cannot lock %s: %m", directory);
	if (!file_exists(key_path) || strcmp(read_file(key_path, nullptr), key) != 0 ||
	    !is_up_to_date(output, source, build.injection_mode)) {
		compile_program(output, source, build);
		write_text(key_path, key);
	}
	close(lock);
}

static const char *build_cached(const char *name, const char *source, struct build build)
{
	const char *directory = get_cache_directory(source, build);
	const char *output = format_string("%s/%s", directory, name);
	const bool as_user = is_using_unprivileged_user();

	use_unprivileged_user(false);
	if (!getenv("KP_TEST_PREBUILT"))
		update_cache_entry(directory, output,
				   source_path(format_string("tests/programs/%s", source)), build);
	else if (!file_exists(output))
		skip("%s is not prebuilt", name);
	use_unprivileged_user(as_user);
	return make_accessible(output);
}

static const char *get_stem(const char *source)
{
	const char *name = basename(source);

	return format_string("%.*s", (int)strcspn(name, "."), name);
}

const char *build_program(const char *source, struct build build)
{
	return build_cached(get_stem(source), source, build);
}

const char *build_library(const char *source, struct build build)
{
	build.injection_mode = INJECT_NONE;
	return build_cached(format_string("lib%s.so", get_stem(source)), source,
			    with_flags(build, "-fPIC -shared"));
}

static const char *build_duktape(struct build build)
{
	if (!getenv("KP_TEST_PREBUILT") && !file_exists(DUKTAPE_DIRECTORY "/duktape.c"))
		skip("Duktape's source is missing: install duktape-dev");
	build.libraries = DUKTAPE_DIRECTORY "/duktape.c -lm";
	return build_program("duk.c", with_flags(build, "-I" DUKTAPE_DIRECTORY));
}

const char *duktape(void)
{
	return build_duktape(DEFAULT_BUILD);
}

const char *duktape_without_pg(void)
{
	return build_duktape(BUILD(.flags = "-g0 -fomit-frame-pointer", .without_pg = true));
}

/* Without this definition some functions are inlined even at -O0, and gcov alone counts those. */
const char *duktape_with_gcov(void)
{
	return build_duktape(BUILD(.flags = "-O0 -g0 --coverage -Dalways_inline=unused"));
}

const char *duktape_script(void)
{
	return source_path("tests/programs/workload.js");
}

struct command add_profiler(enum injection_mode injection_mode, struct command command)
{
	if (injection_mode == INJECT_RUN)
		command.argv = join_lists(LIST(kgmonctl_path(), "run", "--"), command.argv);
	else if (injection_mode == INJECT_PRELOAD)
		command.env = join_lists(LIST(format_string("LD_PRELOAD=%s", runtime_path())),
					 command.env);
	return command;
}
