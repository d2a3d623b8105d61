/*
 * Building the programs in tests/programs/, and starting them with the profiler. Binaries are
 * cached in the build directory for later tests and runs.
 *
 * Build every program before running any command: a cross build collects programs by running
 * each test up to its first command.
 */
#pragma once

#include "tests/support/command.h"

/* How the runtime is loaded into the program. */
enum injection_mode {
	INJECT_RUN,     /* kgmonctl run */
	INJECT_PRELOAD, /* LD_PRELOAD */
	INJECT_SHARED,  /* -lkernelprof */
	INJECT_ARCHIVE, /* libkernelprof.a, with a shared libc */
	INJECT_STATIC,  /* libkernelprof.a, and -static */
	INJECT_NONE,    /* no runtime */
};

enum compiler {
	GCC,   /* the default gcc, 16 or later, whose -pg implies -mfentry on x86-64 */
	CLANG, /* the distribution's default clang, 14 on Debian 12 */
	GCC_12,
	CLANG_22,
};

/* All zeroes is gcc -O2 -g -pg -pthread, under `kgmonctl run`. */
struct build {
	enum injection_mode injection_mode;
	enum compiler compiler;
	const char *flags;     /* these come last, so "-O0" wins */
	const char *libraries; /* after the source: "-lm", or a path from build_library() */
	bool without_pg;
};

#define BUILD(...) ((struct build){ __VA_ARGS__ })
#define DEFAULT_BUILD BUILD(.injection_mode = INJECT_RUN)

/*
 * Returns the path of the executable built from tests/programs/`source`, a .c or .cc file. Its name
 * is the source's without the suffix. Skips the test if the compiler is missing.
 */
const char *build_program(const char *source, struct build build);

/* Likewise a shared library, libNAME.so. */
const char *build_library(const char *source, struct build build);

/*
 * Duktape at -O2 -pg, named duk, for INJECT_RUN or INJECT_PRELOAD. It runs the script in argv[1].
 */
const char *duktape(void);
const char *duktape_without_pg(void);
const char *duktape_with_gcov(void);
/* A deterministic script for it. A second argument to duk is the number of rounds, 1 by default. */
const char *duktape_script(void);

/* Adds `kgmonctl run --` or LD_PRELOAD to `command`, as `injection_mode` requires. */
struct command add_profiler(enum injection_mode injection_mode, struct command command);

#define RUN_PROFILED(injection_mode, ...) \
	run_command(add_profiler(injection_mode, (struct command){ .argv = LIST(__VA_ARGS__) }))
#define START_PROFILED(injection_mode, ...) \
	start_command(add_profiler(injection_mode, (struct command){ .argv = LIST(__VA_ARGS__) }))

/*
 * For TEST_EACH. Covers every injection mode and compiler, -O0 and -O2, PIE and non-PIE, and mcount
 * and __fentry__ where the architecture has both.
 */
extern const struct build all_builds[8];
/* A subset: `run` with gcc -O2, preloaded with clang -O0, and static. */
extern const struct build main_builds[3];
/* The same, with a linked build in place of the static one. */
extern const struct build dynamic_builds[3];

/* `build` with more flags. */
struct build with_flags(struct build build, const char *flags);
