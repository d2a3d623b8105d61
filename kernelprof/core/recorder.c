/* Records samples and calls. The records that they reference are in names.c and threads.c. */
#include "kernelprof/core/recorder.h"

#include "kernelprof/core/generations.h"
#include "kernelprof/core/index.h"
#include "kernelprof/core/records.h"
#include "kernelprof/core/threads.h"

/* Arcs, bins, frames, stacks and CPUs all begin like this. */
struct key {
	uint64_t words[2];
};

struct keyed_record {
	struct kp_record record;
	struct key key;
};

static const uint16_t record_size[KP_RECORD_KINDS] = {
	[KP_RECORD_ARC] = sizeof(struct kp_arc_record),
	[KP_RECORD_BIN] = sizeof(struct kp_bin_record),
	[KP_RECORD_FRAME] = sizeof(struct kp_frame_record),
	[KP_RECORD_STACK] = sizeof(struct kp_stack_record),
	[KP_RECORD_CPU] = sizeof(struct kp_cpu_record),
};

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "keys pack small fields low end first");

static bool attach_port(struct kp_recorder *recorder, const struct kp_port *port, uint32_t limit)
{
	*recorder =
		(struct kp_recorder){ .port = *port, .limit = KP_MIN(limit, KP_SEGMENT_MAX_BYTES) };
	if (limit < KP_FIRST_RECORD)
		return false;
	recorder->segment = port->reach(port->context, KP_FIRST_RECORD);
	return recorder->segment && kp_index_reserve(recorder);
}

bool kp_recorder_init(struct kp_recorder *recorder, const struct kp_port *port, uint32_t limit)
{
	if (!attach_port(recorder, port, limit))
		return false;
	recorder->segment->version = KP_SEGMENT_VERSION;
	recorder->segment->limit = recorder->limit;
	recorder->segment->process.rank = -1;
	atomic_store(&recorder->segment->used, KP_FIRST_RECORD);
	return true;
}

void kp_recorder_publish(struct kp_recorder *recorder)
{
	atomic_store(&recorder->segment->magic, KP_SEGMENT_MAGIC);
}

static uint32_t hash_key(enum kp_record_kind kind, struct key key)
{
	return (uint32_t)kp_hash_mix(kp_hash_mix(kp_hash_mix(0, kind), key.words[0]), key.words[1]);
}

static void reindex_record(struct kp_recorder *recorder, kp_ref ref, const struct kp_record *record)
{
	const uint32_t kind = atomic_load(&record->kind);
	const uint32_t size = atomic_load(&record->size);

	if (kind >= KP_RECORD_KINDS || !kp_index_reserve(recorder))
		return;
	atomic_fetch_add(&recorder->bytes_of_kind[kind], size);
	if (size == record_size[kind])
		kp_index_add(recorder, hash_key(kind, ((const struct keyed_record *)record)->key),
			     ref);
	else
		kp_index_named_record(recorder, ref, record);
}

bool kp_recorder_resume(struct kp_recorder *recorder, const struct kp_port *port, uint32_t limit)
{
	if (!attach_port(recorder, port, limit))
		return false;
	const uint32_t used = atomic_load(&recorder->segment->used);
	const char *base = used <= limit ? (const char *)port->reach(port->context, used) : NULL;
	kp_ref ref = KP_FIRST_RECORD;

	while (base && ref + sizeof(struct kp_record) <= used) {
		const struct kp_record *record = (const struct kp_record *)(base + ref);
		const uint32_t size = atomic_load(&record->size);

		if (size == 0 || size % 8 || size > used - ref)
			break;
		reindex_record(recorder, ref, record);
		ref += size;
	}
	return base && ref == used;
}

/* Finds or adds the record with this key. */
static kp_ref intern_record(struct kp_recorder *recorder, enum kp_record_kind kind, struct key key,
			    uint64_t *extra_probes)
{
	struct kp_index_search search = { .hash = hash_key(kind, key) };
	struct keyed_record *record;
	kp_ref ref;

	while ((ref = kp_index_next(recorder, &search))) {
		record = kp_record_at(recorder, ref, sizeof *record);
		if (atomic_load(&record->record.kind) == kind &&
		    record->key.words[0] == key.words[0] && record->key.words[1] == key.words[1])
			break;
	}
	if (extra_probes)
		*extra_probes += search.probes - 1;
	if (ref || !kp_index_reserve(recorder))
		return ref;
	record = kp_claim_record(recorder, kind, record_size[kind], &ref);
	if (!record)
		return 0;
	record->key = key;
	kp_publish_record(&record->record, kind);
	kp_index_add(recorder, search.hash, ref);
	return ref;
}

static struct kp_counter *get_statistics(struct kp_recorder *recorder, uint16_t cpu)
{
	const kp_ref ref = cpu == KP_NO_CPU ? 0
					    : intern_record(recorder, KP_RECORD_CPU,
							    (struct key){ { cpu } }, NULL);

	if (!ref)
		return recorder->segment->statistics;
	struct kp_cpu_record *record = kp_record_at(recorder, ref, sizeof *record);
	return record->statistics;
}

void kp_record_statistic(struct kp_recorder *recorder, uint16_t cpu, enum kp_statistic statistic,
			 uint64_t increment)
{
	kp_count(&get_statistics(recorder, cpu)[statistic], increment);
}

kp_ref kp_record_call(struct kp_recorder *recorder, kp_location caller, kp_location callee)
{
	const kp_ref ref =
		intern_record(recorder, KP_RECORD_ARC, (struct key){ { caller, callee } }, NULL);

	if (!ref) {
		kp_record_statistic(recorder, KP_NO_CPU, KP_STAT_LOST_CALLS, 1);
		return 0;
	}
	struct kp_arc_record *arc = kp_record_at(recorder, ref, sizeof *arc);
	kp_count(&arc->calls, 1);
	return ref;
}

static void add_weight(struct kp_weight_counters *weight, const struct kp_sample *sample)
{
	kp_count(&weight->value, sample->amount);
	kp_count(&weight->samples, sample->samples);
}

static bool add_to_histogram(struct kp_recorder *recorder, const struct kp_sample *sample,
			     uint64_t *probes)
{
	const struct key key = { { sample->stack[0], sample->metric | (uint64_t)sample->cpu << 32 |
							     (uint64_t)sample->activity << 48 } };
	const kp_ref ref = intern_record(recorder, KP_RECORD_BIN, key, probes);

	if (!ref)
		return false;
	struct kp_bin_record *bin = kp_record_at(recorder, ref, sizeof *bin);
	add_weight(&bin->weight, sample);
	return true;
}

static bool add_to_stacks(struct kp_recorder *recorder, const struct kp_sample *sample,
			  uint64_t *probes)
{
	kp_ref frame = 0;

	if (kp_is_transient_thread(sample->thread))
		return false;
	for (size_t i = sample->depth; i-- > 0;) {
		frame = intern_record(recorder, KP_RECORD_FRAME,
				      (struct key){ { sample->stack[i], frame } }, probes);
		if (!frame)
			return false;
	}
	const struct key key = { { frame, sample->metric | (uint64_t)sample->thread << 32 } };
	const kp_ref ref = intern_record(recorder, KP_RECORD_STACK, key, probes);
	if (!ref)
		return false;
	struct kp_stack_record *stack = kp_record_at(recorder, ref, sizeof *stack);
	add_weight(&stack->weight, sample);
	return true;
}

enum outcome {
	SAMPLE_STORED,
	STACK_LOST,
	SAMPLE_LOST,
};

/* The permanent tables come first, so that what they hold is never evicted. */
static enum outcome store_sample(struct kp_recorder *recorder, const struct kp_sample *sample,
				 uint64_t *probes)
{
	if (!sample->metric)
		return SAMPLE_LOST;
	if (add_to_histogram(recorder, sample, probes))
		return add_to_stacks(recorder, sample, probes) ||
				       kp_add_to_generation(recorder, sample, false)
			       ? SAMPLE_STORED
			       : STACK_LOST;

	struct kp_sample stored = *sample;
	if (!kp_fits_generation(recorder, sample->depth))
		stored.depth = 1;
	if (!kp_add_to_generation(recorder, &stored, true))
		return SAMPLE_LOST;
	return stored.depth == sample->depth ? SAMPLE_STORED : STACK_LOST;
}

bool kp_record_sample(struct kp_recorder *recorder, const struct kp_sample *sample)
{
	struct kp_counter *statistics = get_statistics(recorder, sample->cpu);
	uint64_t probes = 0;
	const enum outcome outcome = store_sample(recorder, sample, &probes);

	if (outcome == SAMPLE_LOST) {
		kp_count(&statistics[KP_STAT_LOST_SAMPLES], sample->samples);
		return false;
	}
	if (outcome == STACK_LOST)
		kp_count(&statistics[KP_STAT_LOST_STACKS], sample->samples);
	else if (!sample->stack_is_whole)
		kp_count(&statistics[KP_STAT_SHORT_STACKS], sample->samples);
	if (kp_location_object(sample->stack[0]) == KP_OBJECT_UNKNOWN)
		kp_count(&statistics[KP_STAT_OUT_OF_RANGE], sample->samples);
	kp_count(&statistics[sample->activity == KP_ACTIVITY_USER ? KP_STAT_USER_SAMPLES
								  : KP_STAT_SYSTEM_SAMPLES],
		 sample->samples);
	kp_count(&statistics[KP_STAT_HASH_PROBES], probes);
	return true;
}
