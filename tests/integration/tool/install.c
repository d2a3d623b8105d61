/* `make install`, `make uninstall` and the Debian package. */
#include "tests/support/test.h"

static struct result run_make(const char *const *argv)
{
	return OK(run_command((struct command){
		.argv = argv,
		.env = LIST("MAKEFLAGS", "MAKELEVEL", "MFLAGS", "BUILD", "WERROR") }));
}

static const char *get_scratch_path(const char *name)
{
	return format_string("%s/%s", scratch_directory(), name);
}

/* Runs `script` with `prefix` in $TREE, PATH and PKG_CONFIG_PATH, and without LD_LIBRARY_PATH. */
static struct result run_with_prefix(const char *prefix, const char *script)
{
	return OK(run_command((struct command){
		.argv = LIST("sh", "-ec", script),
		.env = LIST(format_string("TREE=%s", prefix), "LD_LIBRARY_PATH",
			    format_string("PATH=%s/bin:%s", prefix, getenv("PATH")),
			    format_string("PKG_CONFIG_PATH=%s/lib/pkgconfig", prefix)) }));
}

static void profile_duktape(const char *prefix, const char *duk)
{
	copy_file(duktape_script(), "script.js");
	ck_assert_int_eq(symlink(duk, "duk"), 0);
	run_with_prefix(prefix, "kgmonctl run -- ./duk script.js");

	const json_t *report = read_gprof("duk", "gmon.out");

	ck_assert_int_eq(get_calls(report, "duk_create_heap"), 1);
	ck_assert_int_eq(get_arc_calls(report, "main", "duk_push_c_function"), 1);
	ck_assert_uint_gt(json_array_size(json_object_get(report, "functions")), 100);
}

static void link_with_pkg_config(const char *prefix)
{
	write_text("linked.c", "#include <kernelprof.h>\n"
			       "void counted(void) {}\n"
			       "int main(void) { counted(); kernelprof_off(); counted(); }\n");
	run_with_prefix(
		prefix,
		"eval cc -pg -o linked linked.c \"$(pkg-config --cflags --libs kernelprof)\"\n"
		"./linked");
	ck_assert_int_eq(get_calls(read_gprof("linked", "gmon.out"), "counted"), 1);

	/* plain.c references no runtime symbol, but the linker must still keep the runtime. */
	write_text("plain.c", "int main(void) {}\n");
	run_with_prefix(prefix, "eval cc -o plain plain.c \"$(pkg-config --libs kernelprof)\"\n"
				"rm gmon.kprof && ./plain && test -f gmon.kprof");
}

/* Installs from a clone, so uncommitted changes are not tested. */
SLOW_TEST(installation_from_git_clone_is_relocatable, 900)
{
	require_tool("git");
	require_tool("pkg-config");
	if (!file_exists(source_path(".git")))
		skip("this source tree is not a git repository");

	const char *duk = duktape();

	write_text("gitconfig", "[safe]\ndirectory = *\n");
	OK(run_command((struct command){
		.argv = LIST("git", "clone", "-q", format_string("file://%s", source_path("")),
			     "clone"),
		.env = LIST(
			format_string("GIT_CONFIG_GLOBAL=%s", get_scratch_path("gitconfig"))) }));
	run_make(LIST("make", "-s", "-j4", "-C", "clone", "CFLAGS=-O1", "install",
		      format_string("PREFIX=%s", get_scratch_path("first prefix"))));
	OK(SHELL("rm -rf clone && mv 'first prefix' 'second prefix'"));

	const char *prefix = get_scratch_path("second prefix");

	profile_duktape(prefix, duk);
	link_with_pkg_config(prefix);
	run_with_prefix(prefix, "kgmon --help");
}

TEST(uninstall_removes_all_installed_files)
{
	require_tool("make");

	const char *destination = format_string("DESTDIR=%s", get_scratch_path("it's a stage"));
	const char *build = format_string("BUILD=%s", build_path(""));

	run_make(LIST("make", "-C", source_path(""), "-o", "all", "install", build, destination));
	for (const char *const *file = LIST(
		     "bin/kgmonctl", "bin/kgmon", "lib/libkernelprof.so", "lib/libkernelprof.a",
		     "include/kernelprof.h", "lib/pkgconfig/kernelprof.pc",
		     "share/man/man1/kgmonctl.1", "share/man/man3/kernelprof.3",
		     "share/man/man8/kgmon.8", "share/bash-completion/completions/kgmonctl");
	     *file; file++)
		ck_assert_msg(file_exists(format_string("it's a stage/usr/local/%s", *file)),
			      "%s is missing", *file);
	run_make(LIST("make", "-C", source_path(""), "uninstall", build, destination));
	ck_assert_str_eq(OK(RUN("find", "it's a stage", "!", "-type", "d")).out, "");
}

static const char *read_package_field(const char *package, const char *field)
{
	return OK(RUN("dpkg-deb", "--field", package, field)).out;
}

SLOW_TEST(the_debian_package_declares_its_libraries_and_works_unpacked, 300)
{
	require_tool("dpkg-shlibdeps");

	const char *duk = duktape();

	OK(SHELL(format_string("mkdir build && cp -a '%s' '%s' build", build_path("bin"),
			       build_path("lib"))));
	run_make(LIST("make", "-C", source_path(""), "-o", "all", "deb",
		      format_string("BUILD=%s", get_scratch_path("build"))));

	const char *package = glob_files("build/*.deb")[0];

	for (const char *const *name =
		     LIST("libc6", "libbinutils", "libpfm4", "libncursesw6", "zlib1g");
	     *name; name++)
		ASSERT_CONTAINS(read_package_field(package, "Depends"), *name);
	ASSERT_NOT_CONTAINS(OK(RUN("dpkg-deb", "--field", package)).out, "Built-Using");
	OK(RUN("dpkg-deb", "--extract", package, "root"));
	OK(RUN("rm", "-r", "build"));
	profile_duktape(get_scratch_path("root/usr"), duk);
}

TEST(binaries_do_not_depend_on_compiler_runtime_libraries)
{
	const char *dynamic_sections =
		OK(RUN("readelf", "--dynamic", build_path("bin/kgmonctl"), runtime_path())).out;

	for (const char *const *text =
		     LIST("RPATH", "RUNPATH", "libgcc_s", "libatomic", "libstdc++");
	     *text; text++)
		ASSERT_NOT_CONTAINS(dynamic_sections, *text);
}

/* A toolchain outside /usr has a libiberty.a of its own, in a directory that it searches first. */
TEST(kgmonctl_links_the_systems_libbfd_and_libiberty)
{
	const char *trace =
		run_make(
			LIST("make", "-s", "-C", source_path(""), "--eval",
			     "trace-libraries: ; @$(CC) -shared -Wl,--trace -o $(OUTPUT) $(TOOL_LIBS)",
			     "trace-libraries",
			     format_string("OUTPUT=%s", get_scratch_path("empty.so"))))
			.out;

	write_text("trace", trace);

	const char *library_origins =
		OK(SHELL("grep -E 'lib(bfd|iberty)' trace | xargs realpath | "
			 "sed 's|^/usr/lib/[^/]*-linux-gnu/.*|system|' | sort -u"))
			.out;

	ck_assert_str_eq(library_origins, "system\n");
}

TEST(an_old_compiler_gets_a_one_line_error)
{
	const char *build = format_string("BUILD=%s", get_scratch_path("build"));

	require_tool("gcc-12");
	for (const char *const *compiler = LIST("CC=gcc-12", "CC=no-such-compiler"); *compiler;
	     compiler++) {
		const char *error =
			EXPECT_STATUS(RUN("make", "-s", "-C", source_path(""), build, *compiler), 2)
				.err;

		ASSERT_CONTAINS(error, "needs GCC 16");
		ck_assert_str_eq(strchr(error, '\n'), "\n");
		run_make(LIST("make", "-C", source_path(""), build, *compiler, "help", "clean"));
		run_make(
			LIST("make", "-C", source_path(""), build, *compiler, "--dry-run", "deps"));
	}
}
