#include "tests/support/synthetic_segment.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gmon/model/schema.h"
#include "kernelprof/core/records.h"

static void *allocate_zeroed(void *context, size_t size)
{
	void *block = calloc(1, size);

	(void)context;
	if (!block)
		abort();
	return block;
}

static struct kp_segment *map_segment(void *context, uint32_t size)
{
	const struct synthetic_segment *synthetic = context;

	return size <= synthetic->view.size ? synthetic->view.segment : nullptr;
}

uint64_t synthetic_segment_random(struct synthetic_segment *synthetic, uint64_t bound)
{
	synthetic->random = synthetic->random * 6364136223846793005ULL + 1442695040888963407ULL;
	return (synthetic->random >> 24) % bound;
}

static void add_objects(struct synthetic_segment *synthetic, uint32_t seed)
{
	static const char *const paths[] = { "/opt/an app", "/lib/libone.so", "/lib/libtwo.so" };

	for (uint32_t step = 0; step < SYNTHETIC_SEGMENT_OBJECTS; step++) {
		const uint32_t i = (step + seed) % SYNTHETIC_SEGMENT_OBJECTS;
		const struct kp_object_identity identity = {
			.start = i ? 0 : 0x400000,
			.text_start = i ? 0x1000 : 0x401000,
			.text_end = i ? 0x2000 : 0x402000,
			.file_size = 1000 + i,
			.kind = i ? KP_OBJECT_LIBRARY : KP_OBJECT_EXECUTABLE,
			.build_id_size = i < 2 ? 20 : 0,
			.build_id = { (uint8_t)(i < 2 ? i + 1 : 0) },
		};

		synthetic->objects[i] = kp_add_object(&synthetic->recorder, &identity, paths[i]);
	}
}

static void *add_record(struct synthetic_segment *synthetic, enum kp_record_kind kind, size_t size)
{
	kp_ref ref;
	struct kp_record *record = kp_claim_record(&synthetic->recorder, kind, size, &ref);

	if (!record)
		abort();
	kp_publish_record(record, kind);
	return record;
}

struct synthetic_segment *synthetic_segment_create(uint32_t seed, uint32_t limit)
{
	static const struct kp_event cpu = { .kind = KP_EVENT_CPU, .name = "cpu" };
	static const struct kp_event faults = { KP_EVENT_PERF, 1, { 2 }, .name = "page-faults" };
	struct synthetic_segment *synthetic = allocate_zeroed(nullptr, sizeof *synthetic);
	struct kp_recorder *recorder = &synthetic->recorder;
	struct kp_segment *segment = allocate_zeroed(nullptr, limit);

	synthetic->view = (struct kp_segment_view){ segment, limit };
	synthetic->random = seed;
	if (!kp_recorder_init(recorder,
			      &(struct kp_port){ map_segment, allocate_zeroed, synthetic }, limit))
		abort();
	segment->process = (struct kp_process_identity){
		.pid = seed, .rank = -1, .start_ticks = 7, .name = "app", .host = "node"
	};
	add_objects(synthetic, seed);
	for (uint32_t i = 0; i < SYNTHETIC_SEGMENT_THREADS; i++)
		synthetic->threads[i] = kp_add_thread(recorder, seed + i, i ? "worker" : "app");
	synthetic->metrics[1] = kp_add_metric(recorder, &faults);
	segment->metric = synthetic->metrics[0] = kp_add_metric(recorder, &cpu);
	segment->executable = synthetic->objects[0];
	for (size_t i = 0; i < KP_COUNT_OF(synthetic->rows); i++)
		synthetic->rows[i] = add_record(synthetic, KP_RECORD_ROW,
						sizeof(struct kp_row_record) +
							SYNTHETIC_SEGMENT_SLOTS * sizeof(uint64_t));
	kp_recorder_publish(recorder);
	return synthetic;
}

static kp_location get_random_location(struct synthetic_segment *synthetic)
{
	const kp_ref object =
		synthetic->objects[synthetic_segment_random(synthetic, SYNTHETIC_SEGMENT_OBJECTS)];

	return kp_location_of(object, 0x1000 + 24 * synthetic_segment_random(synthetic, 4));
}

static kp_ref record_random_call(struct synthetic_segment *synthetic)
{
	const kp_location caller = get_random_location(synthetic);
	const kp_ref ref =
		kp_record_call(&synthetic->recorder, caller, get_random_location(synthetic));
	struct kp_arc_record *arc = (void *)((char *)synthetic->view.segment + ref);

	if (!ref)
		return 0;
	synthetic->calls++;
	if (!arc->slot && synthetic->slots_used < SYNTHETIC_SEGMENT_SLOTS - 1)
		arc->slot = ++synthetic->slots_used;
	if (arc->slot) {
		const uint64_t extra_calls = synthetic_segment_random(synthetic, 1ULL << 33);

		synthetic->rows[synthetic_segment_random(synthetic, 2)]->counts[arc->slot] +=
			extra_calls;
		synthetic->calls += extra_calls;
	}
	return ref;
}

static void record_random_sample(struct synthetic_segment *synthetic)
{
	kp_location stack[4];
	struct kp_sample sample = { .stack = stack, .stack_is_whole = true, .samples = 1 };

	for (size_t i = 0; i < KP_COUNT_OF(stack); i++)
		stack[i] = get_random_location(synthetic);
	sample.depth = 1 + synthetic_segment_random(synthetic, KP_COUNT_OF(stack));
	sample.activity = (enum kp_activity)synthetic_segment_random(synthetic, 2);
	sample.cpu = (uint16_t)synthetic_segment_random(synthetic, SYNTHETIC_SEGMENT_CPUS);
	sample.metric = synthetic->metrics[synthetic_segment_random(synthetic, 4) == 0];
	sample.thread =
		synthetic->threads[synthetic_segment_random(synthetic, SYNTHETIC_SEGMENT_THREADS)];
	sample.amount = 1 + synthetic_segment_random(synthetic, 4000000);
	if (kp_record_sample(&synthetic->recorder, &sample) &&
	    sample.metric == synthetic->metrics[0])
		synthetic->cpu_ns += sample.amount;
}

void synthetic_segment_record(struct synthetic_segment *synthetic, unsigned steps)
{
	for (; steps > 0; steps--) {
		record_random_call(synthetic);
		record_random_sample(synthetic);
	}
}

void synthetic_segment_add_ring(struct synthetic_segment *synthetic)
{
	struct kp_ring_record *ring = add_record(
		synthetic, KP_RECORD_RING,
		sizeof *ring + SYNTHETIC_SEGMENT_RING_ENTRIES * sizeof(struct kp_trace_entry));

	ring->mask = SYNTHETIC_SEGMENT_RING_ENTRIES - 1;
	ring->tid = synthetic->view.segment->process.pid;
	for (uint32_t n = 0; n < SYNTHETIC_SEGMENT_RING_ENTRIES + 2; n++) {
		struct kp_trace_entry *entry = &ring->entries[n & ring->mask];

		*entry = (struct kp_trace_entry){ .arc = record_random_call(synthetic),
						  .cycles = 1000 + n,
						  .stack_pointer = 0x7ffc0000 - 32 * n,
						  .arguments = { n, UINT64_MAX, 0 } };
		entry->sequence = 2 * n + 1;
		ring->head = n + 1;
	}
}

void synthetic_segment_add_names(struct kp_profile *profile)
{
	for (kp_id id = KP_PSEUDO_OBJECTS; id < profile->locations.count; id++) {
		struct kp_profile_location *location = &profile->locations.at[id];
		const uint64_t start = location->address / 32 * 32;
		char name[32];

		snprintf(name, sizeof name, "f%u\"</\xff", (unsigned)(start % 4096));

		const struct kp_function function = { start, name, location->object, 0, start + 32,
						      "a.c", 3 };
		const struct kp_line outer = { "a.c", name, (uint32_t)(location->address % 4096),
					       KP_NONE };
		const struct kp_line inner = { "a.h", "helper", 9,
					       kp_profile_add_line(profile, &outer) };

		location->function = kp_profile_add_function(profile, &function);
		location->line = kp_profile_add_line(profile, &inner);
		profile->objects.at[location->object].flags |=
			KP_OBJECT_HAS_NAMES | KP_OBJECT_HAS_LINES;
	}
}

/* The digests of the rows' keys, by table. */
struct digests {
	uint64_t *of[KP_TABLES];
};

static uint64_t digest_field(const struct digests *digests, const struct kp_column *column,
			     uint64_t value, uint64_t seed)
{
	if (column->type == KP_COLUMN_STRING)
		return kp_hash_bytes((const char *)value, strlen((const char *)value), seed);
	if (kp_is_id(column) && value != KP_NONE)
		value = digests->of[column->table][value];
	return kp_hash_bytes(&value, sizeof value, seed);
}

/* Stores the digest of the row's key, and returns its share of the profile's. */
static uint64_t digest_row(const struct digests *digests, const struct kp_profile *profile,
			   enum kp_table_id table, kp_id id)
{
	const struct kp_schema *schema = &kp_schemas[table];
	const void *row = kp_get_row(profile, table, id);
	const bool hash_all_columns =
		table == KP_FUNCTIONS || table == KP_LOCATIONS || table == KP_TRACE;
	uint64_t key = table;
	uint64_t weight = table == KP_TRACE;

	for (size_t i = 0; i < schema->column_count; i++) {
		const struct kp_column *column = &schema->columns[i];

		if (column->rule == KP_RULE_WEIGHT)
			weight += kp_get_field(row, column) * (2 * i + 1);
		else if (column->offset < schema->layout.key_size || hash_all_columns)
			key = digest_field(digests, column, kp_get_field(row, column), key);
	}
	digests->of[table][id] = key;
	return (key | 1) * weight;
}

uint64_t compute_profile_digest(const struct kp_profile *profile)
{
	struct digests digests;
	uint64_t sum = 0;

	for (enum kp_table_id table = 0; table < KP_TABLES; table++) {
		const uint32_t count = kp_get_table(profile, table)->count;

		digests.of[table] = allocate_zeroed(nullptr, (count + 1) * sizeof(uint64_t));
		for (kp_id id = 0; id < count; id++)
			sum += digest_row(&digests, profile, table, id);
	}
	for (enum kp_table_id table = 0; table < KP_TABLES; table++)
		free(digests.of[table]);
	return sum;
}
