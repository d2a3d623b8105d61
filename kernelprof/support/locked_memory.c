#include "kernelprof/support/locked_memory.h"

#include <sys/resource.h>

#include "kernelprof/runtime/fork.h"
#include "kernelprof/support/helper_task.h"
#include "kernelprof/support/stacks.h"
#include "lib/base/procfs.h"
#include "lib/base/string_builder.h"

_Atomic bool kp_locks_future_mappings;

/* A locked mapping is populated and must fit the limit, so map one page and grow it unlocked. */
static long grow_unlocked_page(long size, long protection, long flags)
{
	const long page = kp_raw_syscall(SYS_mmap, 0, KP_MIN_PAGE_SIZE, protection, flags, -1, 0);

	if (page < 0)
		return page;
	kp_syscall(munlock, page, KP_MIN_PAGE_SIZE);
	const long mapping = kp_syscall(mremap, page, KP_MIN_PAGE_SIZE, size, MREMAP_MAYMOVE);

	if (mapping < 0)
		kp_syscall(munmap, page, KP_MIN_PAGE_SIZE);
	return mapping;
}

long kp_map_unlocked(long address, long size, long protection, long flags, long fd, long offset)
{
	const bool can_grow = !address && flags & MAP_ANONYMOUS && flags & MAP_PRIVATE;
	long mapping = can_grow ? grow_unlocked_page(size, protection, flags) : -EINVAL;

	if (mapping >= 0)
		return mapping;
	mapping = kp_raw_syscall(SYS_mmap, address, size, protection, flags, fd, offset);
	if (mapping >= 0)
		kp_syscall(munlock, mapping, size);
	return mapping;
}

static void visit_runtime_mappings(kp_mapping_visitor *visit, void *context)
{
	const struct kp_process_state *process = kp_get_process();

	kp_visit_stacks(visit, context);
	kp_arena_visit(&kp_runtime.memory, visit, context);
	kp_arena_visit(&process->wipe_on_fork_arena, visit, context);
	kp_segment_file_visit(&process->file, visit, context);
}

static void unlock_mapping(void *, uintptr_t start, size_t size)
{
	kp_syscall(munlock, start, size);
}

/* The lowest of the runtime's mappings that ends after `address`. */
struct next_mapping {
	uintptr_t address;
	uintptr_t start, end;
};

static void update_next_mapping(void *context, uintptr_t start, size_t size)
{
	struct next_mapping *next = context;

	if (start + size > next->address && start < next->start) {
		next->start = start;
		next->end = start + size;
	}
}

struct lock_request {
	int flags;
	bool is_dry_run;
	uint64_t total_bytes;
	long result;
};

/* The kernel merges adjacent mappings, so one range may hold both the program's and ours. */
static void lock_program_range(struct lock_request *request, uintptr_t start, uintptr_t end)
{
	while (start < end) {
		struct next_mapping next = { .address = start, .start = end, .end = end };

		visit_runtime_mappings(update_next_mapping, &next);
		const size_t size = next.start > start ? next.start - start : 0;

		request->total_bytes += size;
		/* Like mlockall, this ignores pages that cannot be populated. */
		if (size && !request->is_dry_run)
			kp_syscall(mlock2, start, size,
				   request->flags & MCL_ONFAULT ? MLOCK_ONFAULT : 0);
		start = next.end;
	}
}

static bool visit_maps_line(void *request, const char *line)
{
	uint64_t start = 0, end = 0;
	const char *separator = kp_scan_number(line, 16, &start);

	if (separator && *separator == '-' && kp_scan_number(separator + 1, 16, &end))
		lock_program_range(request, start, end);
	return true;
}

static int scan_program_mappings(struct lock_request *request, bool is_dry_run)
{
	char line[64];

	request->is_dry_run = is_dry_run;
	return kp_read_lines("/proc/thread-self/maps", line, sizeof line, visit_maps_line, request);
}

static void lock_program_mappings(void *argument)
{
	struct lock_request *request = argument;
	struct rlimit limit = {};

	kp_syscall(prlimit64, 0, RLIMIT_MEMLOCK, 0, &limit);
	if (scan_program_mappings(request, true) < 0 || request->total_bytes > limit.rlim_cur)
		return;
	if (request->flags & MCL_FUTURE)
		kp_syscall(mlockall, request->flags & ~MCL_CURRENT);
	if (scan_program_mappings(request, false) >= 0)
		request->result = 0;
}

static void lock_in_helper_task(void *request)
{
	kp_run_in_helper_task(lock_program_mappings, request);
}

KP_INTERPOSE int mlockall(int flags)
{
	const bool is_profiled = kp_ensure_process();
	struct lock_request request = {
		.flags = flags, .result = kp_raw_syscall(SYS_mlockall, flags, 0, 0, 0, 0, 0)
	};

	/* The kernel compares the limit with the size of all mappings, including the runtime's. */
	if (is_profiled && request.result == -ENOMEM)
		kp_run_isolated(lock_in_helper_task, &request);
	if (is_profiled && request.result == 0) {
		kp_locks_future_mappings = flags & MCL_FUTURE;
		visit_runtime_mappings(unlock_mapping, nullptr);
	}
	return (int)kp_set_errno_result(request.result);
}
