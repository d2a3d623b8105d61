#include "kernelprof/runtime/process.h"

#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "kernelprof/arch/arch.h"
#include "kernelprof/arch/entry.h"
#include "kernelprof/core/control.h"
#include "kernelprof/counting/call_cache.h"
#include "kernelprof/objects/object_table.h"
#include "kernelprof/runtime/exec_history.h"
#include "kernelprof/support/log.h"
#include "lib/base/procfs.h"
#include "lib/shm/sampling_control.h"

#define SMALL_DIRECTORY_ENTRIES 8

_Atomic(const _Atomic uint32_t *) kp_entry_state;
_Atomic(struct kp_process_state *) kp_active_process;
uint64_t kp_initial_pid_namespace;

/* A child keeps its parent's state as scratch, for any recording that the fork interrupted. */
static struct kp_process_state process_states[2];

void kp_disable_recording(void)
{
	static const _Atomic uint32_t off = KP_STATE_OFF;

	atomic_store(&kp_entry_state, &off);
	atomic_store(&kp_active_process, nullptr);
}

/* Garbage collection opens every segment, so in a large directory only some processes run it. */
static void maybe_collect_garbage(const char *directory, bool is_forked)
{
	const long entry_count = kp_count_directory_entries(directory);
	const uint64_t entries = entry_count >= 0 ? (uint64_t)entry_count
						  : kp_read_clock_ns(CLOCK_MONOTONIC) / 1000 % 1024;

	if (entries % KP_GC_INTERVAL == 0 ||
	    (entries > 1 && entries <= SMALL_DIRECTORY_ENTRIES && !is_forked))
		kp_collect_dead_segments(directory);
}

static bool create_segment(struct kp_process_state *process)
{
	const struct kp_settings *settings = &kp_runtime.settings;
	const int error = kp_segment_file_create(&process->file, &process->recorder,
						 settings->segment_directory, &process->name,
						 settings->memory_limit);

	if (!error)
		return true;
	const bool has_segment =
		kp_segment_file_create(&process->file, &process->recorder, nullptr, &process->name,
				       settings->memory_limit) == 0;
	kp_log_warning_once("cannot create a segment in ", settings->segment_directory, " (",
			    kp_describe_errno(error),
			    has_segment ? "), so only a clean exit saves this profile"
					: "), so this process is not profiled",
			    "; set KERNELPROF_DIR to a writable directory with free space");
	return has_segment;
}

static struct kp_process_origin read_origin(void)
{
	struct kp_process_origin origin = {};
	struct stat namespace = {};

	if (!kp_read_process_origin(0, &origin.parent_pid, &origin.start_ticks))
		origin.parent_pid = (uint32_t)kp_syscall(getppid);
	kp_syscall(newfstatat, AT_FDCWD, "/proc/self/ns/pid", &namespace, 0);
	origin.pid_namespace = namespace.st_ino;
	return origin;
}

static void fill_identity(struct kp_process_identity *identity,
			  const struct kp_process_state *process,
			  const struct kp_process_origin *origin)
{
	const char *path = kp_get_executable()->path;
	const char *name = path + strlen(path);
	struct utsname system = { .nodename = "" };

	while (name > path && name[-1] != '/')
		name--;
	kp_syscall(uname, &system);
	memcpy(identity->name, name, KP_MIN(strlen(name), sizeof identity->name - 1));
	memcpy(identity->host, system.nodename, sizeof identity->host - 1);
	identity->pid = process->name.pid;
	identity->exec_count = process->name.exec_count;
	identity->parent_pid = origin->parent_pid;
	identity->start_ticks = origin->start_ticks;
	identity->pid_namespace = origin->pid_namespace;
	identity->rank = kp_runtime.settings.rank;
	identity->started_realtime_ns = kp_read_clock_ns(CLOCK_REALTIME);
	identity->writer = KP_WRITER_RUNTIME;
}

static void fill_header(struct kp_process_state *process, const struct kp_process_options *options)
{
	struct kp_segment *segment = process->recorder.segment;

	segment->machine = kp_elf_machine;
	segment->run_key = kp_runtime.settings.run_key;
	segment->event = options->event;
	atomic_store(&segment->first_reading.monotonic_ns, kp_read_clock_ns(CLOCK_MONOTONIC));
	atomic_store(&segment->is_cycle_counter_disabled, options->is_cycle_counter_disabled);
	atomic_store(&segment->first_reading.cycles,
		     options->is_cycle_counter_disabled ? 0 : kp_read_cycles());
	atomic_store(&segment->state.sites_parked, options->has_parked_sites);
	kp_switch_mode(segment, options->mode);
	kp_set_tracing(segment, options->is_tracing);
	kp_set_debug(segment, options->is_debugging);
	segment->process.is_descendant = options->is_forked;
	if (options->is_forked) {
		kp_get_sampling_record(segment)->full_rate_until_ns = options->full_rate_until_ns;
		return;
	}
	kp_initial_pid_namespace = segment->process.pid_namespace;
	kp_load_exec_history(process);
}

static struct kp_process_state *allocate_process_state(void)
{
	struct kp_process_state *process = &process_states[kp_get_process() == &process_states[0]];

	if (process->name.pid) {
		kp_segment_file_close(&process->file);
		kp_arena_release(&process->wipe_on_fork_arena);
		memset(process, 0, sizeof *process);
	}
	process->wipe_on_fork_arena.wiped_on_fork = true;
	process->name.pid = (uint32_t)kp_syscall(getpid);
	process->name.run = kp_runtime.settings.run;
	return process;
}

/* The collector would see valgrind's code, and cannot open a segment that has no name. */
static void delegate_sampling(struct kp_process_state *process)
{
	struct kp_sampling_record *sampling = kp_get_sampling_record(process->recorder.segment);
	const uint32_t kind = process->recorder.segment->event.kind;

	sampling->is_delegated = !kp_runtime.is_under_valgrind && !kp_runtime.settings.in_process &&
				 process->file.path[0] &&
				 (kind == KP_EVENT_CPU || kind == KP_EVENT_WALL);
	sampling->acknowledged_ns = process->recorder.segment->first_reading.monotonic_ns;
	sampling->runtime_text_start = (uintptr_t)kp_text_start;
	sampling->runtime_text_end = (uintptr_t)kp_text_end;
}

struct kp_process_state *kp_start_process(const struct kp_process_options *options)
{
	struct kp_process_state *process = allocate_process_state();
	bool *is_unforked = kp_arena_allocate(&process->wipe_on_fork_arena, sizeof *is_unforked);
	const struct kp_process_origin origin =
		options->origin.start_ticks ? options->origin : read_origin();

	process->name.start_ticks = origin.start_ticks;
	/* Also after a fork, since the parent may have dropped privileges. */
	kp_update_segment_directory(&kp_runtime.settings);
	if (!is_unforked || !kp_call_cache_init(process) || !create_segment(process)) {
		kp_disable_recording();
		return nullptr;
	}
	*is_unforked = true;
	process->is_unforked = is_unforked;
	fill_identity(&process->recorder.segment->process, process, &origin);
	fill_header(process, options);
	kp_record_objects(process);

	const enum kp_run_state run_state =
		kp_get_run_state(kp_runtime.settings.segment_directory, process->name.run);

	if (run_state == KP_RUN_SAMPLING)
		delegate_sampling(process);
	kp_recorder_publish(&process->recorder);
	atomic_store(&kp_active_process, process);
	atomic_store(&kp_entry_state, &process->recorder.segment->state.word);
	kp_log_debug("process ", KP_DECIMAL(process->name.pid), " records to ",
		     process->file.path[0] ? process->file.path : "memory");
	if (process->file.path[0] && run_state == KP_RUN_ENDED)
		maybe_collect_garbage(kp_runtime.settings.segment_directory, options->is_forked);
	return process;
}
