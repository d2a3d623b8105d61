/*
 * The profile's tables, described once. Adding, subtracting, selecting, saving and loading all work
 * from this description, so a new field needs one line in schema.c. Private to gmon/.
 */
#pragma once

#include <string.h>

#include "gmon/model/profile.h"

/* A table refers only to itself and to those before it. */
enum kp_table_id {
	KP_OBJECTS,
	KP_FUNCTIONS,
	KP_LINES,
	KP_LOCATIONS,
	KP_METRICS,
	KP_PROCESSES,
	KP_THREADS,
	KP_BINS,
	KP_ARCS,
	KP_FRAMES,
	KP_STACKS,
	KP_CPUS,
	KP_TRACE,
	KP_TABLES,
};

enum kp_column_type : uint8_t {
	KP_COLUMN_NUMBER,
	KP_COLUMN_SERIES, /* a number that is usually near the one in the row before */
	KP_COLUMN_STRING,
	KP_COLUMN_ID,
	KP_COLUMN_OPTIONAL_ID,
};

/* How a column is merged when two rows have the same key. */
enum kp_column_rule : uint8_t {
	KP_RULE_FIRST,  /* the first value stays, unless it is KP_NONE or "" */
	KP_RULE_WEIGHT, /* added, and subtracted for a window */
	KP_RULE_SUM,
	KP_RULE_OR,
	KP_RULE_MIN,
	KP_RULE_MAX,
};

struct kp_column {
	uint16_t offset;
	uint8_t size; /* 4 or 8 */
	enum kp_column_type type;
	enum kp_column_rule rule;
	uint8_t table;    /* that an id refers to */
	uint16_t maximum; /* of a number; 0 for any */
};

#define KP_MAX_COLUMNS 32

struct kp_schema {
	size_t offset; /* of the table in struct kp_profile */
	struct kp_row_layout layout;
	const struct kp_column *columns;
	size_t column_count;
};

extern const struct kp_schema kp_schemas[KP_TABLES];

union kp_any_row {
	struct kp_object object;
	struct kp_function function;
	struct kp_line line;
	struct kp_profile_location location;
	struct kp_metric metric;
	struct kp_process process;
	struct kp_thread thread;
	struct kp_bin bin;
	struct kp_arc arc;
	struct kp_frame frame;
	struct kp_stack stack;
	struct kp_cpu cpu;
	struct kp_traced_call call;
};

static inline struct kp_table *kp_get_table(const struct kp_profile *profile,
					    enum kp_table_id table)
{
	return (struct kp_table *)((const char *)profile + kp_schemas[table].offset);
}

static inline void *kp_get_row(const struct kp_profile *profile, enum kp_table_id table, kp_id id)
{
	return (char *)kp_get_table(profile, table)->at +
	       (size_t)id * kp_schemas[table].layout.size;
}

static inline bool kp_is_id(const struct kp_column *column)
{
	return column->type == KP_COLUMN_ID || column->type == KP_COLUMN_OPTIONAL_ID;
}

/* A string column's value is its address. */
static inline uint64_t kp_get_field(const void *row, const struct kp_column *column)
{
	const char *field = (const char *)row + column->offset;
	uint32_t narrow;
	uint64_t wide;

	if (column->size == sizeof narrow) {
		memcpy(&narrow, field, sizeof narrow);
		return narrow;
	}
	memcpy(&wide, field, sizeof wide);
	return wide;
}

static inline void kp_set_field(void *row, const struct kp_column *column, uint64_t value)
{
	char *field = (char *)row + column->offset;
	const uint32_t narrow = (uint32_t)value;

	if (column->size == sizeof narrow)
		memcpy(field, &narrow, sizeof narrow);
	else
		memcpy(field, &value, sizeof value);
}

/* Replaces the row's strings with the profile's own copies. */
void kp_intern_row_strings(struct kp_profile *profile, enum kp_table_id table, void *row);

/* Finds or adds `row`, whose strings and IDs are the profile's. Never modifies a row. */
kp_id kp_intern_row(struct kp_profile *profile, enum kp_table_id table, const void *row);

/* For a row that is known to be new, which skips the lookup. */
kp_id kp_append_row(struct kp_profile *profile, enum kp_table_id table, const void *row);

/* Like kp_intern_row(), but merges the row into an existing one by the columns' rules. */
kp_id kp_add_row(struct kp_profile *profile, enum kp_table_id table, const void *row);

/* Whether every number in the row is within its column's maximum. */
bool kp_row_is_valid(enum kp_table_id table, const void *row);
