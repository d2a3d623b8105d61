/* Keeps the segments of dead processes within their bounds. */
#include <sys/stat.h>

#include "lib/base/procfs.h"
#include "lib/base/syscall.h"
#include "lib/shm/segment_directory.h"

struct dead_segment {
	struct kp_segment_name name;
	uint64_t bytes;
	uint64_t mtime_ns;
};

struct gc_state {
	const char *directory;
	uint32_t owner;
	uint64_t last_run;
	bool is_last_run_collecting;
	size_t count;
	uint64_t bytes;
	struct dead_segment kept[KP_MAX_DEAD_SEGMENTS + 1];
};

static bool is_collected(struct gc_state *gc_state, uint64_t run)
{
	if (run != gc_state->last_run) {
		gc_state->last_run = run;
		gc_state->is_last_run_collecting = kp_run_is_collecting(gc_state->directory, run);
	}
	return gc_state->is_last_run_collecting;
}

static bool stat_dead_segment(const struct gc_state *gc_state, int directory_fd, const char *file,
			      struct dead_segment *dead)
{
	const int fd = (int)kp_syscall(openat, directory_fd, file,
				       O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC | O_NOCTTY);
	struct stat status = { 0 };

	if (fd < 0)
		return false;
	const bool is_dead = kp_syscall(fstat, fd, &status) == 0 && S_ISREG(status.st_mode) &&
			     status.st_uid == gc_state->owner && !kp_is_alive(fd);
	kp_syscall(close, fd);
	dead->bytes = (uint64_t)status.st_blocks * 512;
	dead->mtime_ns = kp_timespec_to_ns(status.st_mtim);
	return is_dead;
}

/*
 * Segments of the initial size are evicted first, then the oldest. A shell's subshells leave
 * hundreds of nearly empty ones, which must not evict the profile of a service that crashed.
 */
static bool should_evict_first(const struct dead_segment *left, const struct dead_segment *right)
{
	const bool is_left_minimal = left->bytes <= KP_INITIAL_SEGMENT_BYTES;

	if (is_left_minimal != (right->bytes <= KP_INITIAL_SEGMENT_BYTES))
		return is_left_minimal;
	return left->mtime_ns < right->mtime_ns;
}

static void evict_segment(struct gc_state *gc_state, bool is_over_size)
{
	char path[KP_PATH_BYTES];
	struct dead_segment *victim = gc_state->kept;

	for (struct dead_segment *dead = victim; dead < gc_state->kept + gc_state->count; dead++)
		if (is_over_size ? dead->mtime_ns < victim->mtime_ns
				 : should_evict_first(dead, victim))
			victim = dead;
	if (kp_format_segment_path(path, gc_state->directory, &victim->name))
		kp_syscall(unlinkat, AT_FDCWD, path, 0);
	gc_state->bytes -= victim->bytes;
	*victim = gc_state->kept[--gc_state->count];
}

/* At exit, a process collects the segments that it left at each exec. */
static bool is_still_running(const struct kp_segment_name *name)
{
	uint32_t parent;
	uint64_t start_ticks;

	return name->pid && kp_read_process_origin(name->pid, &parent, &start_ticks) &&
	       start_ticks == name->start_ticks;
}

static void visit_segment(void *context, int directory_fd, const char *file,
			  const struct kp_segment_name *name)
{
	struct gc_state *gc_state = context;
	struct dead_segment *dead = &gc_state->kept[gc_state->count];

	if (is_collected(gc_state, name->run) ||
	    !stat_dead_segment(gc_state, directory_fd, file, dead) || is_still_running(name))
		return;
	dead->name = *name;
	gc_state->bytes += dead->bytes;
	if (++gc_state->count > KP_MAX_DEAD_SEGMENTS)
		evict_segment(gc_state, false);
	while (gc_state->bytes > KP_MAX_DEAD_BYTES && gc_state->count > 1)
		evict_segment(gc_state, true);
}

void kp_collect_dead_segments(const char *directory)
{
	struct gc_state gc_state = { .directory = directory,
				     .owner = (uint32_t)kp_syscall(geteuid) };

	kp_list_segments(directory, visit_segment, &gc_state);
}
