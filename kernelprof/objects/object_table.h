/*
 * The table of loaded objects. Those loaded at start-up are permanent, and kept sorted. The others
 * are added on the first lookup of one of their addresses, and removed on dlclose.
 *
 * Callers only look up addresses from their own call stack, so the result stays loaded.
 */
#pragma once

#include "kernelprof/objects/object_layout.h"
#include "kernelprof/runtime/threads.h"

struct kp_loaded_object {
	_Atomic uint32_t generation; /* incremented at each change of stage */
	kp_ref ref;                  /* in the current segment; 0 if that is full */
	uintptr_t text_start;
	uintptr_t text_end;
	struct kp_loaded_object *next;
	bool is_permanent;
	_Atomic bool has_cached_calls;
	const struct kp_thread_state *closed_by;
	char *path;
	size_t path_capacity;
	struct kp_object_layout layout;
};

/* `is_complete`: nothing has been dlopened yet, so every loaded object is permanent. */
[[nodiscard]] bool kp_objects_init(const struct kp_object_layout *executable, bool is_complete);

/* Adds a record for every object to a new segment. */
void kp_record_objects(struct kp_process_state *process);

struct kp_loaded_object *kp_get_executable(void);

/* Whether an object that was loaded at start-up imports an entry stub. */
bool kp_has_instrumented_object(void);

/* Searches only the table, and skips objects that are being unloaded. May return nullptr. */
struct kp_loaded_object *kp_find_cached_object(uintptr_t address);

/* Also consults the dynamic linker. Requires kp_run_isolated. */
struct kp_loaded_object *kp_resolve_object(uintptr_t address);

/* Whether the object's addresses may be cached. If so, unloading it invalidates them. */
bool kp_may_cache_calls(struct kp_loaded_object *object);

/* Whether the object has been unmapped since it had this `generation`. */
bool kp_is_object_unloaded(const struct kp_loaded_object *object, uint32_t generation);

/* Call it after the destructors of the object at `address`. Returns whether it is in the table. */
bool kp_mark_object_closing(uintptr_t address);

/* Removes the objects that are no longer loaded. Requires kp_run_isolated. */
void kp_remove_closed_objects(void);

static inline kp_location kp_get_object_location(const struct kp_loaded_object *object,
						 uintptr_t address)
{
	return object && object->ref
		       ? kp_location_of(object->ref, address - object->layout.map_start)
		       : kp_location_of(KP_OBJECT_UNKNOWN, 0);
}
