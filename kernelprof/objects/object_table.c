#include "kernelprof/objects/object_table.h"

#include <string.h>

#include "kernelprof/counting/call_cache.h"
#include "kernelprof/patching/trampolines.h"
#include "kernelprof/support/log.h"
#include "kernelprof/support/real_functions.h"

/* An entry's `generation` only increases. Modulo STAGE_COUNT, it is one of these. */
enum stage {
	EMPTY,
	INITIALIZING,
	LOADED,
	CLOSING,
	STAGE_COUNT
};

static struct kp_loaded_object *executable;
static struct kp_loaded_object **permanent;
static size_t permanent_count;
static _Atomic(struct kp_loaded_object *) transient;

static enum stage get_stage(uint32_t generation)
{
	return generation % STAGE_COUNT;
}

static bool contains_address(const struct kp_loaded_object *object, uintptr_t address)
{
	return address - object->text_start < object->text_end - object->text_start;
}

static void record_object(struct kp_process_state *process, struct kp_loaded_object *object)
{
	object->ref = kp_add_object(&process->recorder, &object->layout.identity, object->path);
}

static bool init_object(struct kp_loaded_object *object, const struct kp_object_layout *layout)
{
	char path[KP_PATH_BYTES];

	object->layout = *layout;
	kp_identify_file(&object->layout, path);
	const size_t size = strlen(path) + 1;
	if (size > object->path_capacity) {
		char *buffer = kp_arena_allocate(&kp_runtime.memory, size);
		if (!buffer)
			return false;
		object->path = buffer;
		object->path_capacity = size;
	}
	memcpy(object->path, path, size);
	object->text_start = layout->identity.load_bias + layout->identity.text_start;
	object->text_end = layout->identity.load_bias + layout->identity.text_end;
	object->closed_by = nullptr;
	atomic_store(&object->has_cached_calls, false);
	return true;
}

/* ---- Permanent objects ---- */

static struct kp_loaded_object *add_permanent(const struct kp_object_layout *layout)
{
	struct kp_loaded_object *object = kp_arena_allocate(&kp_runtime.memory, sizeof *object);

	if (!object || !init_object(object, layout))
		return nullptr;
	object->is_permanent = true;
	atomic_store(&object->generation, LOADED);

	/* Sorted by descending address, which approximates load order. */
	size_t position = permanent_count++;
	for (; position && permanent[position - 1]->text_start < object->text_start; position--)
		permanent[position] = permanent[position - 1];
	return permanent[position] = object;
}

bool kp_objects_init(const struct kp_object_layout *program, bool is_complete)
{
	const struct link_map *first = is_complete ? program->link_map->l_next : nullptr;
	struct kp_object_layout layout;
	size_t count = 1;

	for (const struct link_map *map = first; map; map = map->l_next)
		count++;
	permanent = kp_arena_allocate(&kp_runtime.memory, count * sizeof(void *));
	if (!permanent || !(executable = add_permanent(program)))
		return false;
	for (const struct link_map *map = first; map; map = map->l_next)
		if (kp_read_object_layout((uintptr_t)map->l_ld, &layout))
			add_permanent(&layout);
	return true;
}

static struct kp_loaded_object *find_permanent(uintptr_t address)
{
	size_t low = 0, high = permanent_count;

	while (low < high) {
		const size_t middle = (low + high) / 2;

		if (contains_address(permanent[middle], address))
			return permanent[middle];
		if (address < permanent[middle]->text_start)
			low = middle + 1;
		else
			high = middle;
	}
	return nullptr;
}

struct kp_loaded_object *kp_get_executable(void)
{
	return executable;
}

bool kp_has_instrumented_object(void)
{
	for (size_t i = 0; i < permanent_count; i++)
		if (kp_imports_entry_stub(&permanent[i]->layout))
			return true;
	return false;
}

void kp_record_objects(struct kp_process_state *process)
{
	record_object(process, executable);
	atomic_store(&process->recorder.segment->executable, executable->ref);
	for (size_t i = 0; i < permanent_count; i++)
		if (permanent[i] != executable)
			record_object(process, permanent[i]);
	for (auto object = atomic_load(&transient); object; object = object->next)
		if (get_stage(atomic_load(&object->generation)) >= LOADED)
			record_object(process, object);
}

/* ---- Transient objects ---- */

/* Returns the first entry from `object` on that contains `address`, and its generation. */
static struct kp_loaded_object *find_transient(struct kp_loaded_object *object, uintptr_t address,
					       uint32_t *generation)
{
	for (; object; object = object->next) {
		*generation = atomic_load(&object->generation);
		const bool matches =
			get_stage(*generation) >= LOADED && contains_address(object, address);

		atomic_thread_fence(memory_order_acquire);
		if (matches && atomic_load(&object->generation) == *generation)
			return object;
	}
	return nullptr;
}

struct kp_loaded_object *kp_find_cached_object(uintptr_t address)
{
	struct kp_loaded_object *object = find_permanent(address);
	uint32_t generation = LOADED;

	if (!object)
		object = find_transient(atomic_load(&transient), address, &generation);
	return get_stage(generation) == LOADED ? object : nullptr;
}

static void invalidate_calls(struct kp_loaded_object *object)
{
	/* A return address may lie just past the text. */
	if (atomic_exchange(&object->has_cached_calls, false))
		kp_call_cache_invalidate(object->text_start, object->text_end + 1);
	kp_invalidate_site_caches(object->text_start, object->text_end + 1);
}

static void release_entry(struct kp_loaded_object *object, uint32_t generation)
{
	invalidate_calls(object);
	/* Fails if another thread has already released the entry. */
	atomic_compare_exchange_strong(&object->generation, &generation,
				       generation - get_stage(generation) + STAGE_COUNT);
}

static struct kp_loaded_object *claim_entry(void)
{
	struct kp_loaded_object *object;

	for (object = atomic_load(&transient); object; object = object->next) {
		uint32_t generation = atomic_load(&object->generation);

		if (get_stage(generation) == EMPTY &&
		    atomic_compare_exchange_strong(&object->generation, &generation,
						   generation + 1))
			return object;
	}
	if (!(object = kp_arena_allocate(&kp_runtime.memory, sizeof *object)))
		return nullptr;
	atomic_store(&object->generation, INITIALIZING);
	object->next = atomic_load(&transient);
	while (!atomic_compare_exchange_weak(&transient, &object->next, object))
		;
	return object;
}

static struct kp_loaded_object *add_transient(const struct kp_object_layout *layout)
{
	struct kp_process_state *process = kp_get_process();
	struct kp_loaded_object *object = process ? claim_entry() : nullptr;

	if (!object)
		return nullptr;
	if (!init_object(object, layout)) {
		atomic_fetch_add(&object->generation, STAGE_COUNT - INITIALIZING);
		return nullptr;
	}
	record_object(process, object);
	atomic_fetch_add(&object->generation, 1);
	kp_log_debug("found ", object->path);
	return object;
}

struct kp_loaded_object *kp_resolve_object(uintptr_t address)
{
	struct kp_loaded_object *object = find_permanent(address);
	struct kp_object_layout layout;
	uint32_t generation;

	if (object)
		return object;
	const bool is_loaded = kp_read_object_layout(address, &layout);
	for (object = atomic_load(&transient);
	     (object = find_transient(object, address, &generation)); object = object->next) {
		if (is_loaded && object->layout.fingerprint == layout.fingerprint)
			return object;
		release_entry(object, generation);
	}
	if (!is_loaded)
		return nullptr;
	const uint64_t link_address = address - layout.identity.load_bias;
	return link_address >= layout.identity.text_start && link_address < layout.identity.text_end
		       ? add_transient(&layout)
		       : nullptr;
}

bool kp_may_cache_calls(struct kp_loaded_object *object)
{
	if (!atomic_load(&object->has_cached_calls))
		atomic_store(&object->has_cached_calls, true);
	return get_stage(atomic_load(&object->generation)) == LOADED;
}

bool kp_is_object_unloaded(const struct kp_loaded_object *object, uint32_t generation)
{
	return atomic_load(&object->generation) / STAGE_COUNT != generation / STAGE_COUNT;
}

bool kp_mark_object_closing(uintptr_t address)
{
	bool is_known = false;

	for (auto object = atomic_load(&transient); object; object = object->next) {
		uint32_t generation = atomic_load(&object->generation);

		if (get_stage(generation) != LOADED || address < object->layout.map_start ||
		    address >= object->layout.map_end ||
		    !atomic_compare_exchange_strong(&object->generation, &generation,
						    generation + 1))
			continue;
		object->closed_by = &kp_thread;
		invalidate_calls(object);
		is_known = true;
	}
	return is_known;
}

/* Does not access the object's memory, which another thread may be unmapping. */
static bool is_still_mapped(const struct kp_loaded_object *object)
{
	struct dl_find_object found;

	return kp_real_functions.find_object((void *)object->text_start, &found) == 0 &&
	       found.dlfo_link_map == object->layout.link_map;
}

void kp_remove_closed_objects(void)
{
	for (auto object = atomic_load(&transient); object; object = object->next) {
		const uint32_t generation = atomic_load(&object->generation);

		/* An object that this thread closed is unloaded, even if another reloaded it. */
		if (get_stage(generation) >= LOADED &&
		    (object->closed_by == &kp_thread || !is_still_mapped(object)))
			release_entry(object, generation);
	}
}
