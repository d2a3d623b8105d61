#include "lib/shm/sampling_control.h"

#include "kernelprof/core/control.h"
#include "kernelprof/core/records.h"
#include "lib/base/syscall.h"

/* A process that has switched itself off often switches on again soon. */
constexpr uint64_t SELF_SWITCH_GRACE_NS = KP_NS_PER_SECOND;
constexpr uint64_t COLLECTOR_TIMEOUT_NS = KP_NS_PER_SECOND;

bool kp_add_sampling_record(struct kp_recorder *recorder)
{
	kp_ref ref;
	struct kp_sampling_record *sampling =
		kp_claim_record(recorder, KP_RECORD_SAMPLING, sizeof *sampling, &ref);

	if (sampling)
		kp_publish_record(&sampling->record, KP_RECORD_SAMPLING);
	return sampling;
}

struct kp_sampling_record *kp_get_sampling_record(const struct kp_segment *segment)
{
	struct kp_sampling_record *sampling = (void *)((char *)segment + KP_FIRST_RECORD);

	return segment->used >= KP_FIRST_RECORD + sizeof *sampling &&
			       sampling->record.kind == KP_RECORD_SAMPLING
		       ? sampling
		       : nullptr;
}

bool kp_is_delegated(const struct kp_segment *segment)
{
	const struct kp_sampling_record *sampling = kp_get_sampling_record(segment);

	return sampling && sampling->is_delegated;
}

static kp_switch encode_switch(uint64_t time_ns, bool was_recording)
{
	return time_ns << 1 | was_recording;
}

static uint64_t get_switch_time(kp_switch entry)
{
	return entry >> 1;
}

void kp_restore_full_rate(struct kp_segment *segment)
{
	struct kp_sampling_record *sampling = kp_get_sampling_record(segment);

	if (sampling && segment->state.mode == KP_MODE_ON)
		sampling->full_rate_until_ns = kp_read_clock_ns(CLOCK_MONOTONIC) + KP_FULL_RATE_NS;
}

void kp_switch_mode(struct kp_segment *segment, enum kp_mode mode)
{
	struct kp_sampling_record *sampling = kp_get_sampling_record(segment);
	const bool was_recording = kp_is_recording(segment);

	if (sampling) {
		const uint64_t now = kp_read_clock_ns(CLOCK_MONOTONIC);

		if (segment->magic && segment->state.mode != mode)
			sampling->controller_switch = encode_switch(now, was_recording);
		sampling->full_rate_until_ns = mode == KP_MODE_ON ? now + KP_FULL_RATE_NS : 0;
	}
	kp_set_mode(segment, mode);
}

/* The ref is validated, because a collector shares the segment with the process. */
static struct kp_switch_log_record *get_switch_log(const struct kp_recorder *recorder)
{
	const struct kp_sampling_record *sampling = kp_get_sampling_record(recorder->segment);
	const uint64_t ref = sampling ? sampling->switch_log : 0;
	const uint64_t end = ref + sizeof(struct kp_switch_log_record);
	char *base = ref && ref % 8 == 0 && end <= KP_MIN(recorder->segment->used, recorder->limit)
			     ? (char *)recorder->port.reach(recorder->port.context, (uint32_t)end)
			     : nullptr;

	return base ? (struct kp_switch_log_record *)(base + ref) : nullptr;
}

/* If two threads race to create the log, the first one's is used. */
static void create_switch_log(struct kp_recorder *recorder, struct kp_sampling_record *sampling)
{
	kp_ref ref, none = 0;
	struct kp_switch_log_record *log =
		kp_claim_record(recorder, KP_RECORD_SWITCH_LOG, sizeof *log, &ref);

	if (!log)
		return;
	kp_publish_record(&log->record, KP_RECORD_SWITCH_LOG);
	atomic_compare_exchange_strong(&sampling->switch_log, &none, ref);
}

void kp_log_own_switch(struct kp_recorder *recorder, bool was_recording)
{
	struct kp_sampling_record *sampling = kp_get_sampling_record(recorder->segment);

	if (!kp_is_delegated(recorder->segment))
		return;
	if (!sampling->switch_log)
		create_switch_log(recorder, sampling);

	struct kp_switch_log_record *log = get_switch_log(recorder);
	const kp_switch entry = encode_switch(kp_read_clock_ns(CLOCK_MONOTONIC), was_recording);

	if (log)
		log->entries[log->count++ % KP_SWITCH_LOG_ENTRIES] = entry;
	else
		sampling->controller_switch = entry;
}

void kp_switch_own_mode(struct kp_recorder *recorder, enum kp_mode mode)
{
	struct kp_segment *segment = recorder->segment;
	struct kp_sampling_record *sampling = kp_get_sampling_record(segment);
	const bool was_recording = kp_is_recording(segment);
	const uint64_t now = kp_read_clock_ns(CLOCK_MONOTONIC);
	const bool was_decayed = now >= sampling->full_rate_until_ns;

	if (segment->state.mode != mode)
		kp_log_own_switch(recorder, was_recording);
	kp_set_mode(segment, mode);
	if (mode == KP_MODE_ON)
		sampling->full_rate_until_ns = now + KP_FULL_RATE_NS;
	else if (was_recording)
		sampling->full_rate_until_ns = now + SELF_SWITCH_GRACE_NS;
	if (mode == KP_MODE_ON && was_decayed)
		kp_wake_collector(segment);
}

/*
 * The state at `time_ns` is the one that the first later switch ended. Switches are logged before
 * they take effect, so the current state is read before the log.
 */
enum kp_past_state kp_get_state_at(const struct kp_recorder *recorder, uint64_t time_ns)
{
	const struct kp_sampling_record *sampling = kp_get_sampling_record(recorder->segment);
	kp_switch next = encode_switch(UINT64_MAX >> 1, kp_is_recording(recorder->segment));
	const struct kp_switch_log_record *log = get_switch_log(recorder);
	const uint64_t count = log ? log->count : 0;

	for (uint64_t age = 1; age <= count; age++) {
		if (age > KP_SWITCH_LOG_ENTRIES)
			return KP_WAS_UNKNOWN;

		const kp_switch entry = log->entries[(count - age) % KP_SWITCH_LOG_ENTRIES];

		/* The newest entry may be counted but not yet stored. */
		if (get_switch_time(entry) > time_ns)
			next = entry;
		else if (age > 1)
			break;
	}

	const kp_switch external = sampling ? sampling->controller_switch : 0;

	if (get_switch_time(external) > time_ns && external < next)
		next = external;
	return next & 1 ? KP_WAS_RECORDING : KP_WAS_OFF;
}

uint64_t kp_get_last_switch_ns(const struct kp_recorder *recorder)
{
	const struct kp_sampling_record *sampling = kp_get_sampling_record(recorder->segment);
	const struct kp_switch_log_record *log = get_switch_log(recorder);
	const kp_switch own = log ? log->entries[(log->count - 1) % KP_SWITCH_LOG_ENTRIES] : 0;
	const kp_switch external = sampling ? sampling->controller_switch : 0;

	return get_switch_time(KP_MAX(own, external));
}

bool kp_needs_full_rate(const struct kp_segment *segment, const struct kp_event *event,
			uint64_t now_ns)
{
	const struct kp_sampling_record *sampling = kp_get_sampling_record(segment);

	return !sampling || now_ns < sampling->full_rate_until_ns ||
	       (segment->state.mode == KP_MODE_ON && !kp_event_rate_decays(event));
}

void kp_expire_lease(struct kp_segment *segment, uint64_t now_ns)
{
	struct kp_sampling_record *sampling = kp_get_sampling_record(segment);
	uint32_t lease = segment->leased_from_mode;

	/* The holder, a controller or another thread may end the lease at the same time. */
	if (sampling && lease && now_ns > sampling->lease_deadline_ns &&
	    atomic_compare_exchange_strong(&segment->leased_from_mode, &lease, 0)) {
		sampling->lease_deadline_ns = 0;
		kp_switch_mode(segment, lease - 1 == KP_MODE_PARKED ? KP_MODE_PARKED : KP_MODE_OFF);
	}
}

bool kp_is_collector_responsive(const struct kp_sampling_record *sampling)
{
	const uint64_t acknowledged_ns = sampling->acknowledged_ns;

	return kp_read_clock_ns(CLOCK_MONOTONIC) < acknowledged_ns + COLLECTOR_TIMEOUT_NS;
}

void kp_wake_collector(const struct kp_segment *segment)
{
	const struct kp_sampling_record *sampling = kp_get_sampling_record(segment);
	const int32_t pid = sampling ? sampling->collector_pid : 0;

	/* An unresponsive collector may have exited, and its PID may have been reused. */
	if (pid > 0 && kp_is_collector_responsive(sampling))
		kp_syscall(kill, pid, KP_COLLECTOR_WAKE_SIGNAL);
}

void kp_flush_collector(const struct kp_segment *segment)
{
	const struct kp_sampling_record *sampling = kp_get_sampling_record(segment);

	if (!kp_is_delegated(segment))
		return;

	const uint64_t request_ns = kp_read_clock_ns(CLOCK_MONOTONIC);

	kp_wake_collector(segment);
	while (sampling->acknowledged_ns < request_ns && kp_is_collector_responsive(sampling))
		kp_syscall(nanosleep, &(struct timespec){ .tv_nsec = 100'000 }, 0);
}
