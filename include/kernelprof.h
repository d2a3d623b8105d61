/*
 * kernelprof: lets a program control its own profile. Link with -lkernelprof.
 *
 * These calls do what the kgmonctl commands of the same names do. Each returns 0, or a negative
 * errno value: -ENODEV means that the profiler could not start in this process. All may be called
 * from any thread, and none changes errno. See kernelprof(3).
 */
#ifndef KERNELPROF_H
#define KERNELPROF_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define KERNELPROF_VERSION "1.0.0"

/* Statistics since the last reset. Later versions add fields only at the end. */
struct kernelprof_stats {
	uint64_t calls;
	uint64_t arcs;
	uint64_t samples;
	uint64_t lost_calls;
	uint64_t lost_samples;
	uint64_t weight;          /* nanoseconds, or events where the event is not time */
	uint64_t profiler_weight; /* the part of `weight` that was the profiler's own */
	uint64_t memory_bytes;
	uint64_t is_on;
};

enum kernelprof_format {
	KERNELPROF_GMON, /* the executable's profile, for gprof */
	KERNELPROF_KPROF /* everything, for kgmonctl */
};

/* Signal-safe. Starts counting and sampling; takes effect immediately, even if parked. */
int kernelprof_on(void);

/* Signal-safe. Stops counting and sampling, and keeps the data. */
int kernelprof_off(void);

/* Signal-safe. Like kernelprof_off, and patches out the -pg calls so that they cost nothing. */
int kernelprof_park(void);

/* Signal-safe. Switches the runtime's diagnostics on standard error on or off. */
int kernelprof_debug(int enable);

/* Signal-safe. Switches the record of each thread's last calls on or off. */
int kernelprof_trace(int enable);

/* Not signal-safe. Starts a new window. -EBUSY: another controller holds the control lock. */
int kernelprof_reset(void);

/* Not signal-safe. Fills in the first `size` bytes of *stats: pass sizeof *stats. */
int kernelprof_stats(struct kernelprof_stats *stats, size_t size);

/* Not signal-safe. Writes the window to `path`, or to gmon.out or gmon.kprof if that is NULL. */
int kernelprof_dump(const char *path, enum kernelprof_format format);

/* Not signal-safe. Dumps, then starts a new window exactly where the dumped one ended. */
int kernelprof_dump_and_reset(const char *path, enum kernelprof_format format);

/* Signal-safe, for use in crash handlers. Prints each thread's last `entries` calls to `fd`. */
int kernelprof_trace_print(int fd, size_t entries);

#ifdef __cplusplus
}
#endif

#endif
