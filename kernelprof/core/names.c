/* The records that give names to samples and calls: objects and metrics. */
#include "kernelprof/core/index.h"
#include "kernelprof/core/recorder.h"
#include "kernelprof/core/records.h"

static size_t get_string_length(const char *text, size_t max_length)
{
	size_t length = 0;

	while (length < max_length && text[length])
		length++;
	return length;
}

static uint32_t hash_text(const char *text, size_t length)
{
	uint64_t hash = 0;

	for (size_t i = 0; i < length; i++)
		hash = kp_hash_mix(hash, (uint8_t)text[i]);
	return (uint32_t)hash;
}

/* A record's body: some fields, and then a text. */
struct named_key {
	enum kp_record_kind kind;
	const void *fields;
	size_t fields_size;
	const char *text;
	size_t text_length;
	size_t text_capacity;
	bool (*are_fields_equal)(const void *, const void *);
};

static kp_ref intern_named(struct kp_recorder *recorder, const struct named_key *key)
{
	const size_t text_offset = sizeof(struct kp_record) + key->fields_size;
	const size_t size = KP_ROUND_UP(text_offset + key->text_capacity, 8);
	struct kp_index_search search = { .hash = hash_text(key->text, key->text_length) };
	struct kp_record *record;
	kp_ref ref;

	while ((ref = kp_index_next(recorder, &search))) {
		record = kp_record_at(recorder, ref, sizeof *record);
		if (atomic_load(&record->kind) != key->kind || atomic_load(&record->size) != size)
			continue;
		/* Another process may have changed the size since the record was indexed. */
		if (ref + size > recorder->limit ||
		    !recorder->port.reach(recorder->port.context, ref + (uint32_t)size))
			continue;
		record = kp_record_at(recorder, ref, size);
		const char *text = (const char *)record + text_offset;
		if (key->are_fields_equal(record + 1, key->fields) && !text[key->text_length] &&
		    __builtin_memcmp(text, key->text, key->text_length) == 0)
			return ref;
	}
	if (!kp_index_reserve(recorder))
		return 0;
	record = kp_claim_record(recorder, key->kind, size, &ref);
	if (!record)
		return 0;
	__builtin_memcpy(record + 1, key->fields, key->fields_size);
	__builtin_memcpy((char *)record + text_offset, key->text, key->text_length);
	kp_publish_record(record, key->kind);
	kp_index_add(recorder, search.hash, ref);
	return ref;
}

static bool is_same_build(const void *left, const void *right)
{
	struct kp_object_identity relocated = *(const struct kp_object_identity *)left;

	relocated.load_bias = ((const struct kp_object_identity *)right)->load_bias;
	return __builtin_memcmp(&relocated, right, sizeof relocated) == 0;
}

kp_ref kp_add_object(struct kp_recorder *recorder, const struct kp_object_identity *identity,
		     const char *path)
{
	const size_t length = get_string_length(path, SIZE_MAX);
	const struct named_key object = { KP_RECORD_OBJECT, identity,   sizeof *identity, path,
					  length,           length + 1, is_same_build };

	return intern_named(recorder, &object);
}

static bool is_same_unit(const void *left, const void *right)
{
	return *(const uint64_t *)left == *(const uint64_t *)right;
}

kp_ref kp_add_metric(struct kp_recorder *recorder, const struct kp_event *event)
{
	const uint64_t unit = event->kind == KP_EVENT_PERF ? KP_UNIT_EVENTS : KP_UNIT_NANOSECONDS;
	const char *name = event->kind == KP_EVENT_PERF   ? event->name
			   : event->kind == KP_EVENT_WALL ? "wall"
							  : "cpu";
	const struct named_key metric = { KP_RECORD_METRIC,
					  &unit,
					  sizeof unit,
					  name,
					  get_string_length(name, KP_NAME_BYTES - 1),
					  KP_NAME_BYTES,
					  is_same_unit };

	return intern_named(recorder, &metric);
}

void kp_index_named_record(struct kp_recorder *recorder, kp_ref ref, const struct kp_record *record)
{
	const uint32_t kind = atomic_load(&record->kind);
	const size_t size = atomic_load(&record->size);
	const size_t offset = kind == KP_RECORD_OBJECT   ? offsetof(struct kp_object_record, path)
			      : kind == KP_RECORD_METRIC ? offsetof(struct kp_metric_record, name)
							 : size;
	const char *text = (const char *)record + offset;

	if (offset < size)
		kp_index_add(recorder, hash_text(text, get_string_length(text, size - offset)),
			     ref);
}
