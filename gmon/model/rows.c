/* Adding a row to any table of a profile, by its schema. */
#include "gmon/model/schema.h"

void kp_intern_row_strings(struct kp_profile *profile, enum kp_table_id table, void *row)
{
	const struct kp_schema *schema = &kp_schemas[table];

	for (size_t i = 0; i < schema->column_count; i++) {
		const struct kp_column *column = &schema->columns[i];

		if (column->type != KP_COLUMN_STRING)
			continue;

		const char *text = (const char *)(uintptr_t)kp_get_field(row, column);

		kp_set_field(row, column, (uintptr_t)kp_profile_string(profile, text));
	}
}

static bool is_missing(const struct kp_column *column, uint64_t value)
{
	if (column->type == KP_COLUMN_STRING)
		return *(const char *)(uintptr_t)value == '\0';
	return column->type == KP_COLUMN_OPTIONAL_ID && value == KP_NONE;
}

static uint64_t merge_values(const struct kp_column *column, uint64_t existing, uint64_t added)
{
	switch (column->rule) {
	case KP_RULE_WEIGHT:
	case KP_RULE_SUM:
		return kp_add_saturating(existing, added);
	case KP_RULE_OR:
		return existing | added;
	case KP_RULE_MIN:
		return KP_MIN(existing, added);
	case KP_RULE_MAX:
		return KP_MAX(existing, added);
	default:
		return is_missing(column, existing) ? added : existing;
	}
}

static kp_id insert_row(struct kp_profile *profile, enum kp_table_id table, const void *row,
			typeof(kp_table_intern) *insert)
{
	if (profile->out_of_memory)
		return KP_NONE;
	const kp_id id = insert(kp_get_table(profile, table), kp_schemas[table].layout, row);

	profile->out_of_memory = id == KP_NONE;
	return id;
}

kp_id kp_intern_row(struct kp_profile *profile, enum kp_table_id table, const void *row)
{
	return insert_row(profile, table, row, kp_table_intern);
}

kp_id kp_append_row(struct kp_profile *profile, enum kp_table_id table, const void *row)
{
	return insert_row(profile, table, row, kp_table_append);
}

kp_id kp_add_row(struct kp_profile *profile, enum kp_table_id table, const void *row)
{
	const struct kp_schema *schema = &kp_schemas[table];
	const uint32_t count = kp_get_table(profile, table)->count;
	const kp_id id = kp_intern_row(profile, table, row);

	if (id >= count)
		return id;

	void *existing = kp_get_row(profile, table, id);

	for (size_t i = 0; i < schema->column_count; i++) {
		const struct kp_column *column = &schema->columns[i];

		if (column->offset >= schema->layout.key_size)
			kp_set_field(existing, column,
				     merge_values(column, kp_get_field(existing, column),
						  kp_get_field(row, column)));
	}
	return id;
}

bool kp_row_is_valid(enum kp_table_id table, const void *row)
{
	const struct kp_schema *schema = &kp_schemas[table];

	for (size_t i = 0; i < schema->column_count; i++) {
		const struct kp_column *column = &schema->columns[i];

		if (column->maximum && kp_get_field(row, column) > column->maximum)
			return false;
	}
	return true;
}
