/* A map from PID or TID to a pointer, stored as a sorted array. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

struct kp_id_map_entry {
	pid_t id;
	void *value;
};

/* The zero value is empty. Iterate backwards to remove entries in a loop. */
struct kp_id_map {
	struct kp_id_map_entry *entries;
	size_t count;
};

/* Declares `type *name` for each value. The body must not remove entries or use `break`. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `type` and `name` form a declaration */
#define KP_ID_MAP_FOR_EACH(type, name, map)                                       \
	for (size_t name##_index = 0; name##_index < (map).count; name##_index++) \
		for (type *name = (map).entries[name##_index].value; name; name = nullptr)
/* NOLINTEND(bugprone-macro-parentheses) */

void *kp_id_map_find(const struct kp_id_map *map, pid_t id);

/* `id` must be absent. */
void kp_id_map_insert(struct kp_id_map *map, pid_t id, void *value);

/* `id` must be present. Removing the last entry frees the array. */
void kp_id_map_remove(struct kp_id_map *map, pid_t id);
