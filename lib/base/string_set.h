/* A set of strings, each stored once at an address that never changes. */
#pragma once

#include "lib/base/table.h"

struct kp_string {
	uint64_t hash;
	uint32_t collision_index; /* how many other strings had this hash first */
	/* End of key. */
	uint32_t length;
	const char *text;
};

struct kp_string_chunk;

/* All zeros is an empty set. */
struct kp_string_set {
	KP_TABLE(struct kp_string) index;
	struct kp_string_chunk *current;
};

/* Returns the string's row in `index`, whose text ends with NUL; KP_NONE: no memory. */
kp_id kp_string_set_add(struct kp_string_set *strings, const char *text, size_t length);

/* A hint that this string will soon be added. */
void kp_string_set_prefetch(const struct kp_string_set *strings, const char *text);

/* A hint that avoids repeated reallocation. */
void kp_string_set_reserve(struct kp_string_set *strings, size_t extra_count);

void kp_string_set_release(struct kp_string_set *strings);
