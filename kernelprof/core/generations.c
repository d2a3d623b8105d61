/*
 * A writer pins the current generation with a private count, and one writer at a time rotates the
 * ring, under a try-lock. It recycles only a generation whose count is zero. Rotation starts before
 * the current generation is full, so that other writers can continue meanwhile.
 *
 * Another process may overwrite the segment, so array sizes come from the recorder's own limit, and
 * every index that is read from the segment is checked.
 */
#include "kernelprof/core/generations.h"

#include "kernelprof/core/index.h"
#include "kernelprof/core/records.h"
#include "kernelprof/core/threads.h"

#define MIN_GENERATIONS 4
#define PREFERRED_BYTES (4U << 20) /* bounds the time to allocate or clear one */
#define MIN_CAPACITY 8
#define MAX_PROBES 64
#define MAX_ATTEMPTS 3
#define IS_RECYCLING (1U << 31) /* in a writer count */
#define IS_ENTRY (1U << 31)     /* in an index slot, which otherwise holds a node ID */

struct generation {
	struct kp_generation_record *record;
	struct kp_generation_node *nodes;
	_Atomic uint32_t *index;
	uint32_t capacity;
};

static uint32_t get_ring_bytes(const struct kp_recorder *recorder)
{
	return kp_get_quota(recorder, KP_RECORD_GENERATION);
}

static uint32_t get_ring_length(const struct kp_recorder *recorder)
{
	const uint32_t length = get_ring_bytes(recorder) / PREFERRED_BYTES;

	return length < MIN_GENERATIONS ? MIN_GENERATIONS : KP_MIN(length, KP_MAX_GENERATIONS);
}

/* In entries; 0 if the segment is too small for generations. */
static uint32_t get_capacity(const struct kp_recorder *recorder)
{
	const uint32_t size = get_ring_bytes(recorder) / get_ring_length(recorder);

	return size < kp_get_generation_size(MIN_CAPACITY) ? 0 : kp_get_generation_capacity(size);
}

bool kp_fits_generation(const struct kp_recorder *recorder, size_t depth)
{
	return depth + KP_NODES_PER_THREAD <= get_capacity(recorder) * KP_NODES_PER_ENTRY;
}

static struct generation get_generation(const struct kp_recorder *recorder, uint32_t position)
{
	const uint32_t capacity = get_capacity(recorder);
	struct kp_generation_record *record = kp_record_at(
		recorder, recorder->generations.refs[position], kp_get_generation_size(capacity));
	struct kp_generation_node *nodes = kp_get_generation_nodes(record, capacity);

	return (struct generation){ record, nodes,
				    (_Atomic uint32_t *)(nodes + capacity * KP_NODES_PER_ENTRY),
				    capacity };
}

static _Atomic uint32_t *get_slot(const struct generation *generation, uint64_t hash,
				  uint32_t probe)
{
	const uint64_t slot_count = (uint64_t)generation->capacity * KP_INDEX_SLOTS_PER_ENTRY;

	/* Multiplying and shifting maps 32 bits to that range without a division. */
	return &generation->index[(kp_hash_mix(hash, probe) >> 32) * slot_count >> 32];
}

/* Returns the ID of a new array element, which is its index plus 1; or 0 if the array is full. */
static uint32_t claim_element(_Atomic uint32_t *count, uint32_t capacity)
{
	const uint32_t index =
		atomic_load(count) < capacity ? atomic_fetch_add(count, 1) : capacity;

	return index < capacity ? index + 1 : 0;
}

/* Two writers may store to one index slot. That only results in a duplicate node or entry. */
static uint32_t intern_node(const struct generation *generation, uint64_t word, uint32_t parent)
{
	const uint32_t capacity = generation->capacity * KP_NODES_PER_ENTRY;
	const uint64_t hash = kp_hash_mix(kp_hash_mix(0, word), parent);
	_Atomic uint32_t *slot = NULL;
	uint32_t id = 1;

	for (uint32_t probe = 0; id && probe < MAX_PROBES; probe++) {
		slot = get_slot(generation, hash, probe);
		id = atomic_load(slot);
		if (id && id <= capacity && generation->nodes[id - 1].word == word &&
		    generation->nodes[id - 1].parent == parent)
			return id;
	}
	id = claim_element(&generation->record->node_count, capacity);
	if (id) {
		generation->nodes[id - 1] = (struct kp_generation_node){ word, parent };
		atomic_store(slot, id);
	}
	return id;
}

/* Returns the node of words[0], whose ancestors hold the other words; or 0. */
static uint32_t intern_path(const struct generation *generation, const uint64_t *words,
			    size_t count)
{
	uint32_t node = 0;

	do
		node = intern_node(generation, words[--count], node);
	while (node && count > 0);
	return node;
}

static struct kp_generation_entry *intern_entry(const struct generation *generation,
						const struct kp_generation_key *key)
{
	struct kp_generation_entry *entries = generation->record->entries;
	const uint64_t hash = kp_hash_mix(kp_hash_mix(0, (uint64_t)key->thread << 32 | key->leaf),
					  (uint64_t)key->cpu << 32 | key->metric);
	_Atomic uint32_t *slot = NULL;
	uint32_t value = 1;

	for (uint32_t probe = 0; value && probe < MAX_PROBES; probe++) {
		slot = get_slot(generation, hash, probe);
		value = atomic_load(slot);

		const uint32_t index = (value ^ IS_ENTRY) - 1;
		if (index < generation->capacity &&
		    __builtin_memcmp(&entries[index].key, key, sizeof *key) == 0)
			return &entries[index];
	}
	const uint32_t id = claim_element(&generation->record->entry_count, generation->capacity);
	if (!id)
		return NULL;
	entries[id - 1].key = *key;
	atomic_store(slot, id | IS_ENTRY);
	return &entries[id - 1];
}

static void add_to_totals(const struct kp_recorder *recorder, _Atomic uint64_t *totals,
			  const struct kp_sample *sample, bool includes_bin)
{
	const struct kp_metric_record *metric =
		kp_record_at(recorder, sample->metric, sizeof *metric);

	atomic_fetch_add(&totals[includes_bin ? KP_TOTAL_BIN_SAMPLES : KP_TOTAL_STACK_SAMPLES],
			 sample->samples);
	if (includes_bin && metric->unit == KP_UNIT_NANOSECONDS)
		atomic_fetch_add(&totals[KP_TOTAL_BIN_NS], sample->amount);
}

static bool add_sample(struct kp_recorder *recorder, const struct generation *generation,
		       const struct kp_sample *sample, bool includes_bin)
{
	struct kp_generation_key key = {
		.leaf = intern_path(generation, sample->stack, sample->depth),
		.metric = sample->metric,
		.thread = sample->thread,
		.cpu = includes_bin ? sample->cpu : KP_NO_CPU,
		.activity = includes_bin ? (uint8_t)sample->activity : 0,
		.flags = includes_bin ? KP_ENTRY_INCLUDES_BIN : 0,
	};
	uint64_t thread_words[KP_NODES_PER_THREAD];

	if (kp_read_transient_thread(recorder, &key.thread, thread_words)) {
		key.flags |= KP_ENTRY_THREAD_IS_NODE;
		key.thread = intern_path(generation, thread_words, KP_NODES_PER_THREAD);
		if (!key.thread)
			return false;
	}
	struct kp_generation_entry *entry = key.leaf ? intern_entry(generation, &key) : NULL;
	if (!entry)
		return false;
	/* A nonzero weight publishes the entry and its nodes to readers. */
	atomic_fetch_add(&entry->weight.value.value, sample->amount);
	atomic_fetch_add(&entry->weight.samples.value, sample->samples);
	add_to_totals(recorder, generation->record->written, sample, includes_bin);
	return true;
}

static bool is_nearly_full(const struct kp_recorder *recorder, uint32_t position)
{
	const struct generation generation = get_generation(recorder, position);
	const uint32_t threshold = generation.capacity - generation.capacity / 8;

	return atomic_load(&generation.record->entry_count) > threshold ||
	       atomic_load(&generation.record->node_count) > threshold * KP_NODES_PER_ENTRY;
}

/* Finds the generations that another recorder has added to the segment. */
static void adopt_generations(struct kp_recorder *recorder, uint32_t generation_size)
{
	struct kp_generation_ring *ring = &recorder->generations;
	const uint32_t used = KP_MIN(atomic_load(&recorder->segment->used), recorder->limit);
	const char *base = (const char *)recorder->port.reach(recorder->port.context,
							      KP_MAX(used, KP_FIRST_RECORD));
	kp_ref ref = KP_MAX(ring->scanned_bytes, KP_FIRST_RECORD);

	while (base && ref + sizeof(struct kp_record) <= used &&
	       ring->count < get_ring_length(recorder)) {
		const struct kp_record *record = (const struct kp_record *)(base + ref);
		const uint32_t size = atomic_load(&record->size);

		if (size == 0 || size % 8 || size > used - ref)
			break;
		if (size == generation_size && atomic_load(&record->kind) == KP_RECORD_GENERATION)
			ring->refs[ring->count++] = ref;
		ref += size;
	}
	ring->scanned_bytes = ref;
}

static uint64_t get_number(const struct kp_recorder *recorder, uint32_t position)
{
	return atomic_load(&get_generation(recorder, position).record->number);
}

/* Returns the position of the generation with the highest number. The ring must not be empty. */
static uint32_t find_newest(const struct kp_recorder *recorder)
{
	uint32_t newest = 0;

	for (uint32_t position = 1; position < recorder->generations.count; position++)
		if (get_number(recorder, position) > get_number(recorder, newest))
			newest = position;
	return newest;
}

static bool append_generation(struct kp_recorder *recorder, uint32_t size, uint64_t number)
{
	struct kp_generation_ring *ring = &recorder->generations;
	struct kp_generation_record *record;
	kp_ref ref;

	if (ring->count == get_ring_length(recorder))
		return false;
	record = kp_claim_record(recorder, KP_RECORD_GENERATION, size, &ref);
	if (!record)
		return false;
	atomic_store(&record->number, number);
	kp_publish_record(&record->record, KP_RECORD_GENERATION);
	ring->refs[ring->count++] = ref;
	ring->scanned_bytes = ref + size;
	atomic_store(&ring->current, ring->count);
	return true;
}

/* Every step can be repeated, so a writer that is killed here leaves a valid generation. */
static void clear_generation(const struct generation *generation, uint64_t number)
{
	struct kp_generation_record *record = generation->record;

	atomic_store(&record->number, atomic_load(&record->number) | 1);
	atomic_thread_fence(memory_order_release);
	for (size_t i = 0; i < KP_GENERATION_TOTALS; i++)
		atomic_store(&record->evicted[i].value, atomic_load(&record->written[i]));
	for (uint32_t i = 0; i < generation->capacity; i++) {
		struct kp_weight_counters *weight = &record->entries[i].weight;

		atomic_store_explicit(&weight->value.value, 0, memory_order_relaxed);
		atomic_store_explicit(&weight->samples.value, 0, memory_order_relaxed);
	}
	for (uint32_t i = 0; i < generation->capacity * KP_INDEX_SLOTS_PER_ENTRY; i++)
		atomic_store_explicit(&generation->index[i], 0, memory_order_relaxed);
	atomic_store(&record->entry_count, 0);
	atomic_store(&record->node_count, 0);
	atomic_store(&record->number, number);
}

static bool recycle_oldest(struct kp_recorder *recorder, uint64_t number)
{
	struct kp_generation_ring *ring = &recorder->generations;
	uint32_t oldest = ring->count, writer_count = 0;

	for (uint32_t position = 0; position < ring->count; position++)
		if (!atomic_load(&ring->writer_counts[position]) &&
		    (position + 1 != atomic_load(&ring->current) || ring->count == 1) &&
		    (oldest == ring->count ||
		     get_number(recorder, position) < get_number(recorder, oldest)))
			oldest = position;
	/* Races with a writer that read `current` before an earlier rotation. */
	if (oldest == ring->count || !atomic_compare_exchange_strong(&ring->writer_counts[oldest],
								     &writer_count, IS_RECYCLING))
		return false;

	const struct generation generation = get_generation(recorder, oldest);
	clear_generation(&generation, number);
	atomic_fetch_sub(&ring->writer_counts[oldest], IS_RECYCLING);
	atomic_store(&ring->current, oldest + 1);
	return true;
}

static bool advance_current(struct kp_recorder *recorder)
{
	struct kp_generation_ring *ring = &recorder->generations;
	const uint32_t size = kp_get_generation_size(get_capacity(recorder));
	uint64_t number = 0;

	adopt_generations(recorder, size);
	if (ring->count > 0) {
		const uint32_t newest = find_newest(recorder);

		number = get_number(recorder, newest);
		/* Another recorder has rotated the ring. */
		if (number % 2 == 0 && newest + 1 != atomic_load(&ring->current)) {
			atomic_store(&ring->current, newest + 1);
			return true;
		}
	}
	number = (number | 1) + 1;
	return append_generation(recorder, size, number) || recycle_oldest(recorder, number);
}

/* `current` is the value that the caller found to be full. Returns whether to try again. */
static bool rotate_ring(struct kp_recorder *recorder, uint32_t current)
{
	struct kp_generation_ring *ring = &recorder->generations;

	if (atomic_exchange(&ring->is_rotating, 1))
		return atomic_load(&ring->current) != current;

	const bool has_rotated =
		atomic_load(&ring->current) != current || advance_current(recorder);
	atomic_store(&ring->is_rotating, 0);
	return has_rotated;
}

static bool add_to_position(struct kp_recorder *recorder, uint32_t position,
			    const struct kp_sample *sample, bool includes_bin)
{
	const struct generation generation = get_generation(recorder, position);
	_Atomic uint32_t *writer_count = &recorder->generations.writer_counts[position];
	const bool is_added = !(atomic_fetch_add(writer_count, 1) & IS_RECYCLING) &&
			      add_sample(recorder, &generation, sample, includes_bin);

	atomic_fetch_sub(writer_count, 1);
	return is_added;
}

bool kp_add_to_generation(struct kp_recorder *recorder, const struct kp_sample *sample,
			  bool includes_bin)
{
	if (!kp_fits_generation(recorder, sample->depth))
		return false;

	uint32_t current = atomic_load(&recorder->generations.current);
	if (!current || is_nearly_full(recorder, current - 1))
		rotate_ring(recorder, current);
	for (unsigned attempt = 1;; attempt++) {
		current = atomic_load(&recorder->generations.current);
		if (current && add_to_position(recorder, current - 1, sample, includes_bin))
			return true;
		if (attempt == MAX_ATTEMPTS || !rotate_ring(recorder, current))
			return false;
	}
}
