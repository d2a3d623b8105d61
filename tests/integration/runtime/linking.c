/*
 * In every link configuration the runtime profiles or prints a warning, and the program succeeds.
 */
#include "tests/support/scenario.h"

static const char *get_quoted_archive_path(void)
{
	return format_string("'%s'", build_path("lib/libkernelprof.a"));
}

/* The generated program fails if SIGURG is left pending. */
static void write_sources(void)
{
	write_text(
		"work.c",
		"#include <signal.h>\n"
		"int work(void) { sigset_t all; sigfillset(&all); sigprocmask(SIG_BLOCK, &all, 0);\n"
		"for (volatile long i = 0; i < 100000000; i++);\n"
		"sigpending(&all); return sigismember(&all, SIGURG); }");
	write_text("linked.c", "int work(void); int main(void) { return work(); }");
	write_text("host.c",
		   "#include <dlfcn.h>\n"
		   "int main(void) { void *plugin = dlopen(\"./libwork.so\", RTLD_NOW);\n"
		   "int failed = ((int (*)(void))dlsym(plugin, \"work\"))(); dlclose(plugin);\n"
		   "for (volatile long i = 0; i < 50000000; i++);\n"
		   "return failed; }");
}

#define LIBRARY "cc -pg -fPIC -shared work.c -o libwork.so "
#define WITH_LIBRARY " linked.c -L. -lwork -Wl,-rpath,$PWD -o app "

/* $SO and $A are the shared and the static runtime. A null `warning` expects a complete profile. */
static const struct {
	const char *commands;
	const char *warning;
} link_cases[] = {
	{ LIBRARY "\"$SO\" -Wl,-rpath,\"$LIB\" && cc -pg" WITH_LIBRARY, "after libc" },
	{ LIBRARY "\"$SO\" -Wl,-rpath,\"$LIB\" && cc host.c -o app", "after libc" },
	{ LIBRARY "-fuse-ld=lld \"$A\" && cc host.c -o app", "after libc" },
	{ LIBRARY "&& cc -pg" WITH_LIBRARY "\"$A\" -Wl,--exclude-libs,ALL", "no time" },
	{ "clang -pg -fsanitize=undefined,address linked.c work.c \"$A\" -o app", "no time" },
	{ LIBRARY "&& cc -pg" WITH_LIBRARY "\"$A\" -fuse-ld=lld", nullptr },
	{ LIBRARY "\"$SO\" -Wl,-rpath,\"$LIB\" && cc -pg" WITH_LIBRARY "\"$A\"", nullptr },
};

TEST_EACH(no_link_configuration_leaks_sigurg_to_the_program, link_cases)
{
	require_tool("clang");
	require_tool("ld.lld");
	write_sources();
	OK(SHELL(format_string("A=%s SO='%s' LIB='%s'; %s", get_quoted_archive_path(),
			       runtime_path(), build_path("lib"), link_cases[_i].commands)));

	const char *warnings = OK(RUN("./app")).err;

	ck_assert_uint_eq(count_lines(warnings), link_cases[_i].warning != nullptr);
	if (link_cases[_i].warning)
		ASSERT_CONTAINS(warnings, link_cases[_i].warning);
	else
		ck_assert_double_gt(sum_function_field(collect_reports(), "work", "self_seconds"),
				    0.005);
}

/* libgfortran tests this weak symbol to decide whether it may call pthread functions. */
TEST(static_link_resolves_all_weak_pthread_symbols_or_none)
{
	write_text(
		"app.c",
		"extern char __pthread_key_create __attribute__((weak)), pthread_join __attribute__((weak)),\n"
		"pthread_mutex_destroy __attribute__((weak)), pthread_cond_wait __attribute__((weak));\n"
		"int main(void) { return &__pthread_key_create && !(&pthread_join && &pthread_mutex_destroy && &pthread_cond_wait); }");
	OK(SHELL(format_string("cc -pg -static app.c %s -o app", get_quoted_archive_path())));
	OK(RUN("./app"));
	ck_assert_int_eq(get_calls(collect_reports(), "main"), 1);
}
