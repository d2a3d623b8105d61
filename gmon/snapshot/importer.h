/* Converts a segment's refs and locations to a profile's IDs on first use. Private to gmon/. */
#pragma once

#include "gmon/snapshot/records.h"

struct kp_importer_scratch;

struct kp_importer {
	struct kp_profile *profile;
	struct kp_segment_view view;
	kp_id process; /* set it before importing a thread */
	bool is_corrupt;
	struct kp_table cached; /* maps refs to IDs */
	struct kp_importer_scratch *scratch;
};

void kp_importer_init(struct kp_importer *importer, struct kp_profile *profile,
		      struct kp_segment_view view);
void kp_importer_release(struct kp_importer *importer);

/* Whether nothing has failed. If something has, the ids below may be KP_NONE. */
bool kp_importer_is_valid(const struct kp_importer *importer);

kp_id kp_import_object(struct kp_importer *importer, kp_ref ref);
kp_id kp_import_location(struct kp_importer *importer, kp_location location);
kp_id kp_import_metric(struct kp_importer *importer, kp_ref ref);
kp_id kp_import_thread(struct kp_importer *importer, kp_ref ref);
kp_id kp_import_frame(struct kp_importer *importer, uint64_t ref);

/* Copies a name that may lack its NUL. Valid for the lifetime of the profile. */
const char *kp_import_name(struct kp_importer *importer, const char *name, size_t max_size);
