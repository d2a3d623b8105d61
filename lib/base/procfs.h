/* Small files under /proc, read without stdio. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "include/annotations.h"

/* Makes one read and terminates the data with NUL. Returns the length or a negative errno. */
long kp_read_small_file(const char *path, char *bytes, size_t capacity);

/* Calls `visit` with each line, truncated to `capacity` - 1 bytes, until it returns false. */
int kp_read_lines(const char *path, char *line, size_t capacity,
		  bool (*visit)(void *context, const char *line), void *context);

/* The fields of /proc/PID/stat, numbered as in proc(5). */
enum kp_stat_field {
	KP_PROC_STATE = 3,
	KP_PROC_PARENT = 4,
	KP_PROC_FLAGS = 9,
	KP_PROC_MINOR_FAULTS = 10,
	KP_PROC_MAJOR_FAULTS = 12,
	KP_PROC_USER_TICKS = 14,
	KP_PROC_SYSTEM_TICKS = 15,
	KP_PROC_THREADS = 20,
	KP_PROC_START_TICKS = 22,
	KP_PROC_EXIT_SIGNAL = 38,
	KP_PROC_FIELDS,
};

struct kp_proc_stat {
	char name[16];
	bool has_exited; /* all its threads have; it may still wait to be reaped */
	int64_t fields[KP_PROC_FIELDS];
};

/* PID 0 is the caller. Returns false if there is no such process. */
bool kp_read_proc_stat(uint32_t pid, struct kp_proc_stat *stat);

/* Reads /proc/PID/stat; PID 0 is the caller. Returns false if there is no such process. */
bool kp_read_process_origin(uint32_t pid, uint32_t *parent_pid, uint64_t *start_ticks);

/* What KP_PROC_START_TICKS would be for a process that started now. */
uint64_t kp_read_boot_ticks(void);

/* How many seccomp filters apply to the calling thread; 0 also if that cannot be read. */
uint32_t kp_count_seccomp_filters(void);
