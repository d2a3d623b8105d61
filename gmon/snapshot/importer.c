#include "gmon/snapshot/importer.h"

#include <limits.h>
#include <string.h>

#include "lib/base/allocator.h"

struct cached_ref {
	kp_ref ref;
	uint32_t kind; /* enum kp_record_kind */
	kp_id id;
	uint64_t detail; /* an object's start; a frame's depth */
};

#define CACHE_LAYOUT KP_ROW_LAYOUT(struct cached_ref, id)

/* Buffers that are too large for a small thread stack. */
struct kp_importer_scratch {
	struct cached_ref last_object;
	char name[PATH_MAX];
	kp_ref frames[KP_MAX_STACK_DEPTH];
};

void kp_importer_init(struct kp_importer *importer, struct kp_profile *profile,
		      struct kp_segment_view view)
{
	*importer =
		(struct kp_importer){ .profile = profile,
				      .view = view,
				      .scratch = kp_memory_allocate(sizeof *importer->scratch) };
	profile->out_of_memory |= !importer->scratch;
}

void kp_importer_release(struct kp_importer *importer)
{
	kp_table_release(&importer->cached, CACHE_LAYOUT);
	kp_memory_free(importer->scratch, sizeof *importer->scratch);
}

bool kp_importer_is_valid(const struct kp_importer *importer)
{
	return !importer->is_corrupt && !importer->profile->out_of_memory;
}

static kp_id mark_corrupt(struct kp_importer *importer)
{
	importer->is_corrupt = true;
	return KP_NONE;
}

/* Fills in the rest of *known from its key. */
static bool find_cached(struct kp_importer *importer, struct cached_ref *cached)
{
	const kp_id row = kp_table_find(&importer->cached, CACHE_LAYOUT, cached);

	if (row != KP_NONE)
		*cached = ((struct cached_ref *)importer->cached.at)[row];
	return row != KP_NONE;
}

static kp_id add_cached(struct kp_importer *importer, const struct cached_ref *cached)
{
	if (kp_table_intern(&importer->cached, CACHE_LAYOUT, cached) == KP_NONE)
		importer->profile->out_of_memory = true;
	return cached->id;
}

const char *kp_import_name(struct kp_importer *importer, const char *name, size_t max_size)
{
	char *copy = importer->scratch->name;
	const size_t length = strnlen(name, KP_MIN(max_size, PATH_MAX - 1));

	memcpy(copy, name, length);
	copy[length] = '\0';
	return kp_profile_string(importer->profile, copy);
}

static struct cached_ref import_object(struct kp_importer *importer, kp_ref ref)
{
	struct cached_ref cached = { .ref = ref, .kind = KP_RECORD_OBJECT, .id = KP_NONE };

	if (ref == KP_OBJECT_UNKNOWN || ref == KP_OBJECT_PROFILER) {
		cached.id = ref == KP_OBJECT_UNKNOWN ? KP_ID_UNKNOWN : KP_ID_PROFILER;
		return cached;
	}
	if (importer->scratch->last_object.ref == ref)
		return importer->scratch->last_object;
	if (find_cached(importer, &cached))
		return importer->scratch->last_object = cached;

	const struct kp_object_record *record =
		kp_get_record(importer->view, ref, KP_RECORD_OBJECT);

	if (!record) {
		mark_corrupt(importer);
		return cached;
	}

	const struct kp_object_identity identity = record->identity;
	const size_t max_size = importer->view.size - ref - sizeof *record;

	importer->is_corrupt |= identity.kind > KP_OBJECT_MODULE;
	cached.id = kp_profile_add_object(importer->profile, &identity,
					  kp_import_name(importer, record->path, max_size));
	cached.detail = identity.start;
	add_cached(importer, &cached);
	return cached;
}

kp_id kp_import_object(struct kp_importer *importer, kp_ref ref)
{
	return import_object(importer, ref).id;
}

kp_id kp_import_location(struct kp_importer *importer, kp_location location)
{
	const struct cached_ref object = import_object(importer, kp_location_object(location));

	return kp_profile_add_location(importer->profile, object.id,
				       object.detail + kp_location_offset(location));
}

kp_id kp_import_metric(struct kp_importer *importer, kp_ref ref)
{
	struct cached_ref cached = { .ref = ref, .kind = KP_RECORD_METRIC };

	if (find_cached(importer, &cached))
		return cached.id;

	const struct kp_metric_record *record =
		kp_get_record(importer->view, ref, KP_RECORD_METRIC);

	if (!record)
		return mark_corrupt(importer);
	cached.id = kp_profile_add_metric(
		importer->profile, kp_import_name(importer, record->name, sizeof record->name),
		record->unit == KP_UNIT_NANOSECONDS ? KP_UNIT_NANOSECONDS : KP_UNIT_EVENTS);
	return add_cached(importer, &cached);
}

kp_id kp_import_thread(struct kp_importer *importer, kp_ref ref)
{
	struct cached_ref cached = { .ref = ref, .kind = KP_RECORD_THREAD };

	if (find_cached(importer, &cached))
		return cached.id;

	const struct kp_thread_record *record =
		kp_get_record(importer->view, ref, KP_RECORD_THREAD);

	if (!record && ref != 0)
		return mark_corrupt(importer);
	cached.id = kp_profile_add_thread(
		importer->profile, importer->process, record ? record->tid : 0,
		record ? kp_import_name(importer, record->name, sizeof record->name) : "");
	return add_cached(importer, &cached);
}

/* Follows callers up to the first imported frame, then imports the rest outermost first. */
kp_id kp_import_frame(struct kp_importer *importer, uint64_t ref)
{
	struct cached_ref cached = { .kind = KP_RECORD_FRAME, .id = KP_NONE };
	kp_ref *const frames = importer->scratch->frames;
	size_t count = 0;

	do {
		const struct kp_frame_record *record =
			kp_get_record(importer->view, ref, KP_RECORD_FRAME);

		cached.ref = (kp_ref)ref;
		if (record && find_cached(importer, &cached))
			break;
		if (!record || count == KP_MAX_STACK_DEPTH)
			return mark_corrupt(importer);
		frames[count++] = cached.ref;
		ref = KP_READ_ONCE(record->caller);
	} while (ref != 0);
	if (cached.detail + count > KP_MAX_STACK_DEPTH)
		return mark_corrupt(importer);
	while (count > 0) {
		cached.ref = frames[--count];

		const struct kp_frame_record *record =
			(const void *)((const char *)importer->view.segment + cached.ref);

		cached.id = kp_profile_add_frame(importer->profile, cached.id,
						 kp_import_location(importer, record->location));
		cached.detail++;
		add_cached(importer, &cached);
	}
	return cached.id;
}
