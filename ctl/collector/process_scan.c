#include "ctl/collector/process_scan.h"

#include <errno.h>
#include <stdlib.h>

#include "ctl/collector/session.h"

void kp_detect_exec(struct kp_tracee *tracee)
{
	const uint64_t inode = kp_read_executable_inode(tracee->pid);
	char name[KP_THREAD_NAME_BYTES] = "";

	if (!inode || inode == tracee->executable_inode)
		return;
	kp_read_thread_name(tracee->pid, 0, name);
	kp_tracee_handle_exec(tracee, name);
	tracee->executable_inode = inode;
	tracee->has_runtime =
		!kp_get_preload_obstacle(kp_make_proc_path(tracee->pid, 0, "exe").text);
}

static void start_sampling(struct kp_tracee *tracee)
{
	const int error_number = tracee->collector->perf_error ?: kp_session_attach(tracee);

	if (!error_number || error_number == -ESRCH)
		return;
	tracee->has_runtime = true; /* only off-CPU time can still be collected */
	kp_session_warn_perf_error(tracee, error_number);
}

static void add_children(struct kp_collector *collector, pid_t parent)
{
	size_t count;
	pid_t *pids = kp_list_children(parent, &count);
	struct kp_process_info info;

	for (size_t i = 0; i < count; i++)
		if (!kp_id_map_find(&collector->tracees, pids[i]) &&
		    kp_read_task_info(pids[i], &info) && !info.has_exited)
			kp_tracee_create(collector, pids[i], parent)->needs_scan = true;
	free(pids);
}

static void scan_tracee(struct kp_tracee *tracee)
{
	const struct kp_cpu_times cpu_times = kp_read_cpu_times(tracee->pid);
	struct kp_process_info info;

	tracee->needs_scan = false;
	if (!kp_read_task_info(tracee->pid, &info) || info.has_exited ||
	    info.start_ticks != tracee->start_ticks) {
		tracee->has_exited = true;
		return;
	}
	/* A process that has used no CPU time has neither forked nor called exec. */
	if (tracee->executable_inode && tracee->has_runtime &&
	    cpu_times.total_ns == tracee->cpu_times.total_ns)
		return;
	kp_detect_exec(tracee);
	if (tracee->has_runtime || tracee->awaits_exec)
		tracee->cpu_times = cpu_times;
	else if (tracee->executable_inode)
		start_sampling(tracee);
	if (tracee->collector->follows_children)
		add_children(tracee->collector, tracee->pid);
}

void kp_scan_processes(struct kp_collector *collector)
{
	KP_ID_MAP_FOR_EACH (struct kp_tracee, tracee, collector->tracees)
		tracee->needs_scan = !tracee->is_sampled;
	/* A scan can insert children before the current index, so repeat until none is left. */
	for (size_t count = 0; count != collector->tracees.count;) {
		count = collector->tracees.count;
		KP_ID_MAP_FOR_EACH (struct kp_tracee, tracee, collector->tracees)
			if (tracee->needs_scan)
				scan_tracee(tracee);
	}
}
