#include "ctl/analysis/view_internal.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Map profile ids to view indexes. */
struct index_maps {
	uint32_t *object;
	uint32_t *function;
	uint32_t *unresolved; /* by object: the pseudo-function for addresses outside any symbol */
};

static uint32_t intern_object(struct kp_view *view, const struct index_maps *index_maps, kp_id id)
{
	if (index_maps->object[id] != KP_NONE)
		return index_maps->object[id];

	const struct kp_object *object = &view->profile->objects.at[id];
	const char *slash = strrchr(object->path, '/');

	view->objects[view->object_count] = (struct kp_view_object){
		.name = slash ? slash + 1 : object->path,
		.path = id < KP_PSEUDO_OBJECTS ? "" : object->path,
		.build_id = object->identity.build_id_size != 0 ? object->key : "",
		.kind = id < KP_PSEUDO_OBJECTS ? KP_OBJECT_LIBRARY : object->identity.kind,
	};
	return index_maps->object[id] = (uint32_t)view->object_count++;
}

/* Both expect `entry` to be zeroed except for entry->object. */
static void init_unresolved_function(struct kp_view *view, struct kp_view_function *entry, kp_id id)
{
	const char *name = view->objects[entry->object].name;

	if (name[0] != '[')
		name = kp_view_own_string(view, kp_xasprintf("[%s]", name));
	entry->name = entry->symbol = name;
	entry->file = "";
	entry->kind = id == KP_ID_PROFILER    ? KP_FUNCTION_PROFILER
		      : id == KP_ID_UNSAMPLED ? KP_FUNCTION_UNSAMPLED
					      : KP_FUNCTION_UNNAMED;
}

static void init_resolved_function(struct kp_view *view, struct kp_view_function *entry,
				   const struct kp_function *function)
{
	const bool is_named = function->name[0] != '\0';

	entry->symbol =
		is_named ? function->name
			 : kp_view_own_string(view, kp_xasprintf("%s+0x%" PRIx64,
								 view->objects[entry->object].name,
								 function->start));
	entry->name = kp_view_demangle(view, entry->symbol);
	entry->file = function->file;
	entry->line = function->line;
	entry->address = function->start;
	entry->kind = is_named ? KP_FUNCTION_NAMED : KP_FUNCTION_UNNAMED;
	entry->has_calls = function->flags & KP_FUNCTION_INSTRUMENTED &&
			   !(view->profile->omissions & KP_OMITS_CALLS);
}

static struct kp_view_function *
intern_function(struct kp_view *view, const struct index_maps *index_maps, kp_id location_id)
{
	const struct kp_profile_location *location = &view->profile->locations.at[location_id];
	const struct kp_function *function =
		location->function == KP_NONE ? nullptr
					      : &view->profile->functions.at[location->function];
	const bool is_resolved = function && (function->name[0] != '\0' || function->start != 0);
	uint32_t *index = is_resolved ? &index_maps->function[location->function]
				      : &index_maps->unresolved[location->object];

	if (*index == KP_NONE) {
		struct kp_view_function *entry = &view->functions[view->function_count];

		*index = (uint32_t)view->function_count++;
		entry->object = intern_object(view, index_maps, location->object);
		if (is_resolved)
			init_resolved_function(view, entry, function);
		else
			init_unresolved_function(view, entry, location->object);
	}
	view->function_by_location[location_id] = *index;
	return &view->functions[*index];
}

static void add_bin(struct kp_view *view, const struct index_maps *index_maps,
		    const struct kp_bin *bin)
{
	struct kp_view_function *function = intern_function(view, index_maps, bin->location);
	const struct kp_weight weight = bin->weight;

	kp_add_weight(&function->self, weight);
	kp_add_weight(&view->objects[function->object].self, weight);
	kp_add_weight(&view->total, weight);
	if (bin->activity == KP_ACTIVITY_SYSTEM)
		function->system += weight.value;
	if (bin->activity == KP_ACTIVITY_OFF_CPU)
		function->waiting += weight.value;
	if (function->kind == KP_FUNCTION_PROFILER)
		view->profiler += weight.value;
	if (function->kind == KP_FUNCTION_UNSAMPLED)
		view->unsampled += weight.value;
}

static void add_arc(struct kp_view *view, const struct index_maps *index_maps,
		    const struct kp_arc *arc)
{
	struct kp_view_function *callee = intern_function(view, index_maps, arc->callee);

	intern_function(view, index_maps, arc->caller);
	callee->has_calls = true;
	callee->calls += arc->calls;
	view->calls += arc->calls;
}

/* Frames are shared between metrics, so visit only those reachable from this metric's stacks. */
static void add_frames(struct kp_view *view, const struct index_maps *index_maps)
{
	const struct kp_profile *profile = view->profile;
	bool *is_seen = kp_xcalloc(profile->frames.count, sizeof(bool));

	KP_FOR_EACH_ROW (stack, view, stacks) {
		for (kp_id id = stack->leaf; id != KP_NONE && !is_seen[id];
		     id = profile->frames.at[id].caller) {
			is_seen[id] = true;
			intern_function(view, index_maps, profile->frames.at[id].location);
		}
	}
	free(is_seen);
}

static bool have_same_name(const struct kp_view_function *a, const struct kp_view_function *b)
{
	return a->object == b->object && strcmp(a->name, b->name) == 0;
}

/*
 * Uses a preallocated hash set: kp_table would copy keys and rehash, at three times the cost.
 * Hashing in a separate pass lets the cache misses of consecutive probes overlap.
 */
static void mark_ambiguous(struct kp_view *view)
{
	struct kp_view_function *functions = view->functions;
	const size_t size = 3 * view->function_count;
	uint32_t *slots = kp_alloc_index_map(size);
	uint32_t *hashes = kp_xcalloc(view->function_count, sizeof(*hashes));

	for (uint32_t i = 0; i < view->function_count; i++)
		hashes[i] = (uint32_t)kp_hash_bytes(functions[i].name, strlen(functions[i].name),
						    (uintptr_t)slots + functions[i].object);
	for (uint32_t i = 0; i < view->function_count; i++) {
		size_t slot = hashes[i] * size >> 32;
		uint32_t first;

		while ((first = slots[slot]) != KP_NONE &&
		       (hashes[first] != hashes[i] ||
			!have_same_name(&functions[i], &functions[first])))
			slot = slot + 1 < size ? slot + 1 : 0;
		if (first == KP_NONE)
			slots[slot] = i;
		else
			functions[i].is_ambiguous = functions[first].is_ambiguous = true;
	}
	free(hashes);
	free(slots);
}

void kp_view_add_functions(struct kp_view *view)
{
	const struct kp_profile *profile = view->profile;
	const struct index_maps index_maps = { kp_alloc_index_map(profile->objects.count),
					       kp_alloc_index_map(profile->functions.count),
					       kp_alloc_index_map(profile->objects.count) };

	view->function_by_location = kp_alloc_index_map(profile->locations.count);
	view->objects = kp_xcalloc(profile->objects.count, sizeof(*view->objects));
	view->functions = kp_xcalloc((size_t)profile->functions.count + profile->objects.count,
				     sizeof(*view->functions));
	if (kp_profile_get_main_object(profile) >= KP_PSEUDO_OBJECTS)
		intern_object(view, &index_maps, kp_profile_get_main_object(profile));
	KP_FOR_EACH_ROW (bin, view, bins)
		add_bin(view, &index_maps, bin);
	for (kp_id id = 0; id < profile->arcs.count; id++)
		add_arc(view, &index_maps, &profile->arcs.at[id]);
	add_frames(view, &index_maps);
	mark_ambiguous(view);
	for (size_t i = 0; i < view->function_count; i++)
		view->has_calls |= view->functions[i].has_calls;
	free(index_maps.object);
	free(index_maps.function);
	free(index_maps.unresolved);
}

static void merge_duplicate_edges(struct kp_view *view)
{
	struct kp_view_edge *last = view->edges;

	KP_SORT(view->edges, view->edge_count, KP_ASCENDING(view->edges, caller),
		KP_ASCENDING(view->edges, callee));
	for (size_t i = 1; i < view->edge_count; i++) {
		const struct kp_view_edge *edge = &view->edges[i];

		if (edge->caller != last->caller || edge->callee != last->callee) {
			*++last = *edge;
			continue;
		}
		last->calls += edge->calls;
		kp_add_weight(&last->sampled, edge->sampled);
	}
	if (view->edge_count != 0)
		view->edge_count = (size_t)(last - view->edges) + 1;
}

void kp_view_sort_functions(struct kp_view *view)
{
	struct kp_view_function *functions = view->functions;
	uint32_t *order = KP_SORT_INDEXES(
		functions, view->function_count, KP_DESCENDING(functions, self.value),
		KP_DESCENDING(functions, calls), KP_DESCENDING(functions, total.value));
	uint32_t *new_index = kp_xcalloc(view->function_count, sizeof(*new_index));

	for (uint32_t i = 0; i < view->function_count; i++)
		new_index[order[i]] = i;
	kp_permute(functions, view->function_count, sizeof(*functions), order);
	for (kp_id id = 0; id < view->profile->locations.count; id++)
		if (view->function_by_location[id] != KP_NONE)
			view->function_by_location[id] = new_index[view->function_by_location[id]];
	for (size_t i = 0; i < view->node_count; i++)
		view->nodes[i].function = new_index[view->nodes[i].function];
	for (size_t i = 0; i < view->edge_count; i++) {
		view->edges[i].caller = new_index[view->edges[i].caller];
		view->edges[i].callee = new_index[view->edges[i].callee];
	}
	merge_duplicate_edges(view);
	free(new_index);
}
