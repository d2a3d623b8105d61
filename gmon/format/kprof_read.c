#include "gmon/format/kprof.h"

#include "gmon/format/kprof_format.h"
#include "lib/base/allocator.h"
#include "lib/base/error.h"

#define STRING_LAYOUT ((struct kp_row_layout){ .size = sizeof(const char *) })

struct kprof_decoder {
	struct kp_profile *profile;
	const uint8_t *next;
	const uint8_t *end;
	bool is_corrupt;
	KP_TABLE(const char *) strings;
	/* The profile's id for each of the file's rows, of which `done` have been read. */
	struct {
		kp_id *at;
		size_t count;
		size_t done;
	} ids[KP_TABLES];
};

static uint64_t mark_corrupt(struct kprof_decoder *decoder)
{
	decoder->is_corrupt = true;
	return 0;
}

static size_t count_remaining_bytes(const struct kprof_decoder *decoder)
{
	return (size_t)(decoder->end - decoder->next);
}

static uint64_t read_varint(struct kprof_decoder *decoder)
{
	uint64_t number = 0;

	for (unsigned shift = 0; shift < 64 && decoder->next < decoder->end; shift += 7) {
		const uint8_t byte = *decoder->next++;

		number |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			return number;
	}
	return mark_corrupt(decoder);
}

static uint64_t read_delta(struct kprof_decoder *decoder)
{
	const uint64_t number = read_varint(decoder);

	return number >> 1 ^ (0 - (number & 1));
}

static uint64_t read_new_string(struct kprof_decoder *decoder, uint64_t length)
{
	struct kp_string_set *strings = &decoder->profile->strings;

	if (length > count_remaining_bytes(decoder) || memchr(decoder->next, '\0', length))
		return mark_corrupt(decoder);

	const kp_id id = kp_string_set_add(strings, (const char *)decoder->next, length);

	decoder->next += length;
	if (id != KP_NONE && kp_table_append(&decoder->strings.rows, STRING_LAYOUT,
					     &strings->index.at[id].text) != KP_NONE)
		return (uintptr_t)strings->index.at[id].text;
	decoder->profile->out_of_memory = true;
	return 0;
}

static uint64_t read_string(struct kprof_decoder *decoder)
{
	const uint64_t code = read_varint(decoder);

	if (code & 1)
		return read_new_string(decoder, code >> 1);
	if (code >> 1 >= decoder->strings.count)
		return mark_corrupt(decoder);
	return (uintptr_t)decoder->strings.at[code >> 1];
}

static uint64_t translate_id(struct kprof_decoder *decoder, const struct kp_column *column,
			     uint64_t code)
{
	if (code == 0 && column->type == KP_COLUMN_OPTIONAL_ID)
		return KP_NONE;
	if (code - 1 >= decoder->ids[column->table].done)
		return mark_corrupt(decoder);
	return decoder->ids[column->table].at[code - 1];
}

static uint64_t read_value(struct kprof_decoder *decoder, const struct kp_column *column,
			   uint64_t *previous)
{
	if (column->type == KP_COLUMN_NUMBER)
		return read_varint(decoder);
	if (column->type == KP_COLUMN_STRING)
		return read_string(decoder);
	*previous += read_delta(decoder);
	return kp_is_id(column) ? translate_id(decoder, column, *previous) : *previous;
}

static bool is_decoder_valid(const struct kprof_decoder *decoder)
{
	return !decoder->is_corrupt && !decoder->profile->out_of_memory;
}

/* A file's rows are distinct, so a table that was empty need not be searched. */
static kp_id add_row(struct kp_profile *profile, enum kp_table_id table,
		     const union kp_any_row *row, bool was_empty)
{
	if (!was_empty || (table == KP_LOCATIONS && row->location.object < KP_PSEUDO_OBJECTS))
		return kp_add_row(profile, table, row);
	return kp_append_row(profile, table, row);
}

static void read_rows(struct kprof_decoder *decoder, enum kp_table_id table)
{
	const struct kp_schema *schema = &kp_schemas[table];
	const bool was_empty = kp_get_table(decoder->profile, table)->count ==
			       (table == KP_LOCATIONS ? KP_PSEUDO_OBJECTS : 0);
	uint64_t previous[KP_MAX_COLUMNS] = { 0 };
	union kp_any_row row;

	memset(&row, 0, sizeof row);
	while (decoder->ids[table].done < decoder->ids[table].count && is_decoder_valid(decoder)) {
		for (size_t i = 0; i < schema->column_count; i++)
			kp_set_field(&row, &schema->columns[i],
				     read_value(decoder, &schema->columns[i], &previous[i]));
		if (!kp_row_is_valid(table, &row))
			mark_corrupt(decoder);
		if (is_decoder_valid(decoder))
			decoder->ids[table].at[decoder->ids[table].done++] =
				add_row(decoder->profile, table, &row, was_empty);
	}
}

static void read_table(struct kprof_decoder *decoder, enum kp_table_id table)
{
	const uint64_t rows = read_varint(decoder);
	const uint64_t columns = read_varint(decoder);

	if (columns == 0 || columns != kp_schemas[table].column_count ||
	    rows > count_remaining_bytes(decoder) / columns) {
		mark_corrupt(decoder);
		return;
	}
	decoder->ids[table].count = rows;
	decoder->ids[table].at = kp_memory_allocate(rows * sizeof(kp_id));
	if ((rows > 0 && !decoder->ids[table].at) ||
	    !kp_table_reserve(kp_get_table(decoder->profile, table), kp_schemas[table].layout,
			      rows))
		decoder->profile->out_of_memory = true;
	read_rows(decoder, table);
}

/* Views keep a stack in an array of KP_MAX_STACK_DEPTH. */
static void check_depths(struct kprof_decoder *decoder, kp_id first_new_frame)
{
	const struct kp_profile *profile = decoder->profile;
	const size_t bytes = profile->frames.count * sizeof(uint16_t);

	if (!is_decoder_valid(decoder) || profile->frames.count == first_new_frame)
		return;

	uint16_t *depths = kp_memory_allocate(bytes);

	decoder->profile->out_of_memory = !depths;
	for (kp_id id = 0; depths && id < profile->frames.count && !decoder->is_corrupt; id++) {
		const kp_id caller = profile->frames.at[id].caller;

		depths[id] = caller == KP_NONE ? 1 : (uint16_t)(depths[caller] + 1);
		decoder->is_corrupt = depths[id] > KP_MAX_STACK_DEPTH;
	}
	kp_memory_free(depths, bytes);
}

int kp_kprof_check_header(const void *start, size_t start_size, uint64_t size,
			  const char **error_message)
{
	struct kp_kprof_header header = { 0 };

	if (start_size == 0 ||
	    memcmp(start, KP_KPROF_MAGIC, KP_MIN(start_size, sizeof header.magic)) != 0)
		return kp_return_error(error_message, ENOMSG, "not a .kprof file");
	memcpy(&header, start, KP_MIN(start_size, sizeof header));
	if (start_size < sizeof header || size < header.size)
		return kp_return_error(error_message, EBADMSG,
				       "the file is truncated; copy or dump it again");
	if (header.version > KP_KPROF_VERSION)
		return kp_return_error(error_message, EPROTO,
				       "written by a later kernelprof; read it with that release");
	if (size > header.size)
		return kp_return_error(
			error_message, EBADMSG,
			"other data follows the profile; join profiles with `kgmonctl merge`");
	return 0;
}

static int fail_corrupt(const char **error_message)
{
	return kp_return_error(error_message, EBADMSG,
			       "the file is corrupt; copy or dump it again");
}

int kp_kprof_decode(struct kp_profile *profile, const void *bytes, size_t size,
		    const char **error_message)
{
	const int result = kp_kprof_check_header(bytes, size, size, error_message);
	const kp_id first_new_frame = profile->frames.count;
	struct kp_kprof_header header;

	if (result < 0)
		return result;
	memcpy(&header, bytes, sizeof header);
	if (header.checksum != kp_kprof_checksum(bytes, size))
		return fail_corrupt(error_message);

	struct kprof_decoder decoder = { .profile = profile,
					 .next = (const uint8_t *)bytes + sizeof header,
					 .end = (const uint8_t *)bytes + size };

	profile->omissions |= header.omissions;
	for (enum kp_table_id table = 0; table < KP_TABLES && is_decoder_valid(&decoder); table++)
		read_table(&decoder, table);
	check_depths(&decoder, first_new_frame);
	for (enum kp_table_id table = 0; table < KP_TABLES; table++)
		kp_memory_free(decoder.ids[table].at, decoder.ids[table].count * sizeof(kp_id));
	kp_table_release(&decoder.strings.rows, STRING_LAYOUT);
	if (profile->out_of_memory)
		return kp_return_errno(error_message, ENOMEM);
	return decoder.is_corrupt || count_remaining_bytes(&decoder) > 0
		       ? fail_corrupt(error_message)
		       : 0;
}
