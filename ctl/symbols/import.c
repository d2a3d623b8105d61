#include "ctl/symbols/import.h"

#include <stdlib.h>
#include <string.h>

#include "ctl/base/memory.h"
#include "gmon/format/kprof.h"

static kp_id map_id(const kp_id *ids, kp_id id)
{
	return id == KP_NONE ? KP_NONE : ids[id];
}

static bool has_same_objects(const struct kp_profile *profile, const struct kp_profile *copy)
{
	if (copy->objects.count != profile->objects.count)
		return false;
	for (kp_id id = 0; id < copy->objects.count; id++)
		if (strcmp(copy->objects.at[id].key, profile->objects.at[id].key) != 0)
			return false;
	return true;
}

/* These two return the id in `profile` of each row of `copy`, in an array to be freed. */
static kp_id *import_lines(struct kp_profile *profile, const struct kp_profile *copy)
{
	kp_id *ids = kp_xcalloc(copy->lines.count, sizeof(*ids));

	for (kp_id id = 0; id < copy->lines.count; id++) {
		struct kp_line line = copy->lines.at[id];

		line.inlined_at = map_id(ids, line.inlined_at);
		ids[id] = kp_profile_add_line(profile, &line);
	}
	return ids;
}

static kp_id *import_functions(struct kp_profile *profile, const struct kp_profile *copy,
			       const bool *is_selected)
{
	kp_id *ids = kp_xcalloc(copy->functions.count, sizeof(*ids));

	for (kp_id id = 0; id < copy->functions.count; id++) {
		const struct kp_function *function = &copy->functions.at[id];

		ids[id] = is_selected[function->object] ? kp_profile_add_function(profile, function)
							: KP_NONE;
		if (ids[id] != KP_NONE)
			profile->functions.at[ids[id]].file =
				kp_profile_string(profile, function->file);
	}
	return ids;
}

static void import_rows(struct kp_profile *profile, const struct kp_profile *copy,
			const bool *is_selected)
{
	kp_id *line_ids = import_lines(profile, copy);
	kp_id *function_ids = import_functions(profile, copy, is_selected);

	for (kp_id id = 0; id < copy->locations.count; id++) {
		const struct kp_profile_location *source = &copy->locations.at[id];
		const kp_id index =
			is_selected[source->object]
				? kp_profile_add_location(profile, source->object, source->address)
				: KP_NONE;

		if (index == KP_NONE)
			continue;
		profile->locations.at[index].function = map_id(function_ids, source->function);
		profile->locations.at[index].line = map_id(line_ids, source->line);
	}
	for (kp_id id = 0; id < copy->objects.count; id++)
		if (is_selected[id])
			profile->objects.at[id].flags |=
				copy->objects.at[id].flags &
				(KP_OBJECT_HAS_NAMES | KP_OBJECT_HAS_LINES);
	free(function_ids);
	free(line_ids);
}

bool kp_import_symbols(struct kp_profile *profile, const struct kp_buffer *encoded,
		       const bool *is_selected)
{
	struct kp_profile copy;
	const char *error_message;

	kp_profile_init(&copy);

	const bool is_valid =
		kp_kprof_decode(&copy, encoded->bytes, encoded->size, &error_message) == 0 &&
		has_same_objects(profile, &copy);

	if (is_valid)
		import_rows(profile, &copy, is_selected);
	kp_profile_release(&copy);
	return is_valid;
}
