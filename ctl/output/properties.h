/* Key-value output: aligned lines of text, or one JSON object. */
#pragma once

#include "ctl/base/attributes.h"
#include "ctl/output/json.h"

/*
 * Only one of the two outputs is active, and the other discards what it is given. Where they
 * differ, call both kp_property_printf and kp_json_put_*.
 */
struct kp_properties {
	FILE *text_out; /* nullptr in JSON mode */
	struct kp_json_writer json;
};

struct kp_properties kp_properties_open(FILE *out, bool is_json);
void kp_properties_close(struct kp_properties *properties);

/* Text mode only. The label is `key` with underscores replaced by spaces. */
KP_PRINTF(3)
void kp_property_printf(struct kp_properties *properties, const char *key, const char *format, ...);

/* Both modes. `suffix` is appended in text mode only. */
void kp_property_string(struct kp_properties *properties, const char *key, const char *text,
			const char *suffix);
void kp_property_count(struct kp_properties *properties, const char *key, uint64_t count,
		       const char *suffix);
void kp_property_bool(struct kp_properties *properties, const char *key, bool is_on);
