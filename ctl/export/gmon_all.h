/* A gmon.out and a matching symbol file, with which stock gprof reports on all objects at once. */
#pragma once

#include "ctl/analysis/view.h"
#include "ctl/base/error.h"

enum kp_gmon_all_file : uint8_t {
	KP_GMON_ALL_DATA,        /* the gmon.out */
	KP_GMON_ALL_ELF,         /* an ELF file that contains only symbols */
	KP_GMON_ALL_SYMBOL_LIST, /* for gprof -S: loads in linear time, but restricts names */
};

/* Stores a memfd in `fd`, without FD_CLOEXEC so that gprof can inherit it. */
[[nodiscard]] bool kp_gmon_all_create(const struct kp_view *view, enum kp_gmon_all_file file,
				      int *fd, struct kp_error *error);

/* Writes the files for `gprof SYMBOLS_PATH GMON_PATH`, each atomically. */
[[nodiscard]] bool kp_write_gmon_all(const struct kp_view *view, const char *symbols_path,
				     const char *gmon_path, struct kp_error *error);
