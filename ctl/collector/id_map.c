#include "ctl/collector/id_map.h"

#include <stdlib.h>
#include <string.h>

#include "ctl/base/memory.h"

static size_t find_lower_bound(const struct kp_id_map *map, pid_t id)
{
	size_t low = 0;

	for (size_t high = map->count; low < high;) {
		const size_t middle = low + (high - low) / 2;

		if (map->entries[middle].id < id)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

void *kp_id_map_find(const struct kp_id_map *map, pid_t id)
{
	const size_t index = find_lower_bound(map, id);

	return index < map->count && map->entries[index].id == id ? map->entries[index].value
								  : nullptr;
}

void kp_id_map_insert(struct kp_id_map *map, pid_t id, void *value)
{
	const size_t index = find_lower_bound(map, id);

	map->entries = kp_xgrow(map->entries, map->count, sizeof *map->entries);
	memmove(map->entries + index + 1, map->entries + index,
		(map->count++ - index) * sizeof *map->entries);
	map->entries[index] = (struct kp_id_map_entry){ id, value };
}

void kp_id_map_remove(struct kp_id_map *map, pid_t id)
{
	const size_t index = find_lower_bound(map, id);

	memmove(map->entries + index, map->entries + index + 1,
		(--map->count - index) * sizeof *map->entries);
	if (map->count == 0) {
		free(map->entries);
		map->entries = nullptr;
	}
}
