#include "ctl/target/control.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "ctl/base/clock.h"
#include "ctl/perf/diagnostics.h"
#include "kernelprof/core/control.h"
#include "lib/shm/sampling_control.h"

/*
 * A lease from mode MODE is a shared OFD lock on byte LEASE_OFFSET + MODE of a segment, so the
 * kernel releases it if the reader is killed.
 */
static constexpr int LEASE_OFFSET = 16;
/* If no holder renews a lease for this long, the process or its collector ends it. */
static constexpr uint64_t LEASE_TIMEOUT_NS = KP_NS_PER_SECOND;

static struct flock make_lease_lock(enum kp_mode mode, short type)
{
	return (struct flock){ .l_type = type, .l_start = LEASE_OFFSET + mode, .l_len = 1 };
}

static bool has_other_lease(const struct kp_target_segment *segment, enum kp_mode mode)
{
	struct flock lock = make_lease_lock(mode, F_WRLCK);

	return fcntl(segment->reader.fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

static void set_lease_lock(const struct kp_target_segment *segment, enum kp_mode mode, short type)
{
	struct flock lock = make_lease_lock(mode, type);

	fcntl(segment->reader.fd, F_OFD_SETLK, &lock);
}

/* The mode that the segment will have once all leases are released. */
static enum kp_mode get_base_mode(const struct kp_target_segment *segment)
{
	const uint32_t lease = segment->reader.segment->leased_from_mode;
	const uint32_t mode = lease ? lease - 1 : segment->reader.segment->state.mode;

	if (mode != KP_MODE_ON)
		return mode == KP_MODE_PARKED ? KP_MODE_PARKED : KP_MODE_OFF;
	if (has_other_lease(segment, KP_MODE_PARKED))
		return KP_MODE_PARKED;
	return has_other_lease(segment, KP_MODE_OFF) ? KP_MODE_OFF : KP_MODE_ON;
}

struct kp_event kp_target_get_event(const struct kp_target *target)
{
	const struct kp_target_segment *segment = kp_target_get_newest_segment(target);
	struct kp_settings defaults;
	struct kp_event event;
	uint32_t serial;

	if (segment && kp_get_requested_event(segment->reader.segment, &event, &serial))
		return event;
	kp_settings_load(&defaults, environ, nullptr);
	return defaults.event;
}

/* A collector must use the directory of the target's other segments, which depends on its UID. */
static void select_collector_directory(const struct kp_target *target, struct kp_settings *settings)
{
	const struct kp_segment_directories directories = kp_get_segment_directories(settings);
	const struct kp_target_segment *segment = kp_target_get_newest_segment(target);
	char path[KP_PATH_BYTES];

	kp_update_segment_directory(settings);
	for (size_t i = 0; segment && i < directories.count; i++)
		if (kp_format_segment_path(path, directories.paths[i], &segment->name) &&
		    strcmp(path, segment->path) == 0)
			settings->segment_directory = directories.paths[i];
}

static bool start_collector(struct kp_target *target, const struct kp_event *event,
			    struct kp_error *error)
{
	const struct kp_target_segment *writer = kp_target_get_writer(target);
	const bool is_delegated = writer && kp_is_delegated(writer->reader.segment);
	struct kp_settings settings;
	bool started;

	kp_settings_load(&settings, environ, nullptr);
	settings.event = event ? *event : kp_target_get_event(target);
	settings.run = 0;
	select_collector_directory(target, &settings);
	if (!writer && target->is_kernel)
		started = kp_collect_kernel(&settings, error);
	else if (!writer || (is_delegated && !kp_has_collector(writer->reader.segment)))
		started = kp_collect_process(target->pid, &settings, error);
	else if (writer->writer == KP_WRITER_RUNTIME && !is_delegated &&
		 settings.event.kind == KP_EVENT_WALL)
		started = kp_collect_off_cpu(target->pid, &settings, error);
	else
		return true;
	kp_target_refresh(target);
	return started;
}

static void request_segment_mode(const struct kp_target_segment *segment, enum kp_mode mode,
				 const struct kp_event *event)
{
	struct kp_segment *header = segment->reader.segment;

	if (event)
		kp_request_event(header, event);
	/* Tells lease holders that this mode is now explicit, so they must not restore theirs. */
	if (mode == KP_MODE_ON && header->state.mode == mode && get_base_mode(segment) != mode)
		header->switches++;
	kp_switch_mode(header, mode);
}

static bool has_running_collector(const struct kp_target_segment *segment)
{
	return segment->is_alive && kp_has_collector(segment->reader.segment);
}

static bool wait_for_collectors(struct kp_target *target, struct kp_error *error)
{
	for (size_t i = 0; i < target->segment_count; i++) {
		struct kp_target_segment *segment = &target->segments[i];

		if (!has_running_collector(segment))
			continue;
		if (!kp_wait_for_collector(segment->reader.segment, segment->reader.fd))
			return kp_error_set(
				error,
				"collector PID %u for %s did not acknowledge the request; if it is stopped, `kill -CONT %u` resumes it",
				segment->reader.segment->writer_pid, kp_format_target(target).text,
				segment->reader.segment->writer_pid);
		segment->is_alive = kp_is_alive(segment->reader.fd);
	}
	return true;
}

static void request_mode(const struct kp_target *target, enum kp_mode mode,
			 const struct kp_event *event)
{
	for (size_t i = 0; i < target->segment_count; i++)
		if (target->segments[i].is_alive)
			request_segment_mode(&target->segments[i], mode, event);
}

static bool set_mode(struct kp_target *target, enum kp_mode mode, const struct kp_event *event,
		     struct kp_error *error)
{
	request_mode(target, mode, event);
	return wait_for_collectors(target, error);
}

/* A collector that cannot sample the event reverts to its previous one. */
static bool check_event_applied(const struct kp_target *target, const struct kp_event *event,
				struct kp_error *error)
{
	const struct kp_target_segment *writer = kp_target_get_writer(target);
	const struct kp_event applied = kp_target_get_event(target);

	if (!writer || !has_running_collector(writer) ||
	    (strcmp(applied.name, event->name) == 0 && applied.rate == event->rate &&
	     applied.period == event->period))
		return true;

	const int perf_errno = writer->reader.segment->perf_error;

	return event->kind == KP_EVENT_WALL && !target->is_kernel
		       ? kp_explain_off_cpu_error(perf_errno, target->pid, error)
		       : kp_explain_perf_error(perf_errno, target->pid, event, error);
}

static bool set_control_error(const struct kp_target *target, const char *operation, int result,
			      struct kp_error *error)
{
	const char *reason =
		result == -EBUSY
			? "another command holds its control lock; stop that command, or try again"
		: result == -EBADMSG ? "its segment is corrupt; restart the program"
				     : strerror(-result);

	return kp_error_set(error, "cannot %s %s: %s", operation, kp_format_target(target).text,
			    reason);
}

bool kp_target_switch(struct kp_target *target, enum kp_mode mode, const struct kp_event *event,
		      struct kp_error *error)
{
	if (mode == KP_MODE_ON && !start_collector(target, event, error))
		return false;
	if (!event)
		return set_mode(target, mode, nullptr, error);
	if (!kp_target_lock(target, "switch", error))
		return false;

	const bool switched = set_mode(target, mode, event, error);

	kp_target_unlock(target);
	return switched && check_event_applied(target, event, error);
}

static void extend_lease(const struct kp_target_segment *segment)
{
	struct kp_sampling_record *sampling = kp_get_sampling_record(segment->reader.segment);

	if (sampling)
		sampling->lease_deadline_ns = kp_read_clock(CLOCK_MONOTONIC) + LEASE_TIMEOUT_NS;
}

/* The caller holds the control lock. A failure restores lease->previous_mode. */
static bool begin_lease(struct kp_target *target, struct kp_lease *lease, struct kp_error *error)
{
	const struct kp_target_segment *writer = kp_target_get_writer(target);

	if (!writer) {
		lease->previous_mode = KP_MODE_ON;
		return !target->is_running ||
		       kp_error_set(error, "cannot switch %s on: its collector has exited",
				    kp_format_target(target).text);
	}
	const bool was_on = writer->reader.segment->state.mode == KP_MODE_ON;

	set_lease_lock(writer, lease->previous_mode, F_RDLCK);
	if (!was_on)
		request_mode(target, KP_MODE_ON, nullptr);
	extend_lease(writer);
	writer->reader.segment->leased_from_mode = lease->previous_mode + 1;
	lease->segment_index = (size_t)(writer - target->segments);
	lease->switch_count = writer->reader.segment->switches;
	if (wait_for_collectors(target, error))
		return true;
	set_lease_lock(writer, lease->previous_mode, F_UNLCK);
	if (!was_on)
		request_mode(target, lease->previous_mode, nullptr);
	return false;
}

bool kp_target_renew_lease(const struct kp_target *target, const struct kp_lease *lease)
{
	if (lease->previous_mode == KP_MODE_ON)
		return true;

	const struct kp_target_segment *segment = &target->segments[lease->segment_index];
	const struct kp_sampling_record *sampling = kp_get_sampling_record(segment->reader.segment);

	if (sampling && !sampling->lease_deadline_ns)
		return false;
	extend_lease(segment);
	return true;
}

void kp_target_restore_full_rate(const struct kp_target *target)
{
	for (size_t i = 0; i < target->segment_count; i++)
		if (target->segments[i].is_alive)
			kp_restore_full_rate(target->segments[i].reader.segment);
}

bool kp_target_acquire_lease(struct kp_target *target, struct kp_lease *lease,
			     struct kp_error *error)
{
	const struct kp_target_segment *writer = kp_target_get_writer(target);

	*lease = (struct kp_lease){ .previous_mode = writer ? get_base_mode(writer) : KP_MODE_OFF };
	if (lease->previous_mode == KP_MODE_ON)
		return start_collector(target, nullptr, error) &&
		       wait_for_collectors(target, error);
	if (!start_collector(target, nullptr, error) || !kp_target_lock(target, "switch", error))
		return false;

	const bool is_on = begin_lease(target, lease, error);

	kp_target_unlock(target);
	return is_on;
}

void kp_target_release_lease(struct kp_target *target, const struct kp_lease *lease)
{
	struct kp_error ignored;

	if (lease->previous_mode == KP_MODE_ON)
		return;

	const struct kp_target_segment *segment = &target->segments[lease->segment_index];

	/* Without the lock, the only risk is ending a lease that is acquired concurrently. */
	(void)kp_target_lock(target, "switch", &ignored);
	set_lease_lock(segment, lease->previous_mode, F_UNLCK);
	if (!has_other_lease(segment, lease->previous_mode) &&
	    segment->reader.segment->switches == lease->switch_count)
		set_mode(target, lease->previous_mode, nullptr, &ignored);
	kp_target_unlock(target);
}

bool kp_target_lock(const struct kp_target *target, const char *operation, struct kp_error *error)
{
	for (size_t i = 0; i < target->segment_count; i++) {
		const int result = kp_lock_control(target->segments[i].reader.fd);

		if (result != 0) {
			kp_target_unlock(target);
			return set_control_error(target, operation, result, error);
		}
	}
	return true;
}

void kp_target_unlock(const struct kp_target *target)
{
	for (size_t i = 0; i < target->segment_count; i++)
		kp_unlock_control(target->segments[i].reader.fd);
}

static void update_observed_cpu_time(const struct kp_target *target)
{
	const struct kp_target_segment *writer = kp_target_get_writer(target);
	clockid_t clock;

	if (!writer || writer->writer != KP_WRITER_RUNTIME || has_running_collector(writer) ||
	    !kp_target_is_visible(target) || clock_getcpuclockid(target->pid, &clock) != 0)
		return;

	_Atomic uint64_t *observed = &writer->reader.segment->cpu_observed_ns.value;
	const uint64_t now = kp_read_clock(clock);
	uint64_t previous = *observed;

	/* The exchange fails only if the process's own tick has just stored a value as recent. */
	if (now > previous)
		atomic_compare_exchange_strong(observed, &previous, now);
}

void kp_target_synchronize(const struct kp_target *target)
{
	for (size_t i = 0; i < target->segment_count; i++)
		if (has_running_collector(&target->segments[i]))
			kp_wait_for_collector(target->segments[i].reader.segment,
					      target->segments[i].reader.fd);
	update_observed_cpu_time(target);
}

bool kp_target_reset(struct kp_target *target, struct kp_error *error)
{
	const char *reason;
	int result = 0;

	if (!kp_target_lock(target, "reset", error))
		return false;
	kp_target_restore_full_rate(target);
	kp_target_synchronize(target);
	for (size_t i = 0; result == 0 && i < target->segment_count; i++)
		result = kp_segment_reset(&target->segments[i].reader, &reason);
	kp_target_unlock(target);
	return result == 0 || set_control_error(target, "reset", result, error);
}
