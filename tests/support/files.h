/* Test paths and file I/O helpers. */
#pragma once

#include <stddef.h>

/* The test's first working directory, and its KERNELPROF_DIR. */
const char *scratch_directory(void);
const char *segment_directory(void);

/* Absolute paths within the source tree and within the build directory. */
const char *source_path(const char *relative);
const char *build_path(const char *relative);

/* build/bin/kgmonctl and build/lib/libkernelprof.so, or copies accessible to UNPRIVILEGED_UID. */
const char *kgmonctl_path(void);
const char *runtime_path(void);

/* Returns the NUL-terminated contents. `size`, which may be nullptr, excludes the NUL. */
char *read_file(const char *path, size_t *size);
void write_file(const char *path, const void *bytes, size_t size);
void write_text(const char *path, const char *text);
void copy_file(const char *from, const char *to);
bool file_exists(const char *path);
size_t file_size(const char *path);

/* The sorted paths that match `pattern`, as a nullptr-terminated array. */
char **glob_files(const char *pattern);
size_t count_files(const char *pattern);

/* The segments in segment_directory(), likewise. */
char **list_segment_files(void);
size_t count_segments(void);
